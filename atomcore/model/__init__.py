"""The field model: what it computes from a block, and how frozen weights are scored and sampled."""
