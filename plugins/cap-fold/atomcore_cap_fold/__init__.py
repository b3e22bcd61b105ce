"""Cap folding, and the protocol of its source."""
