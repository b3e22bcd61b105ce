"""Running standardisation. Without it the head saturates, since most of the slow state is a constant mean."""

import torch
from torch import Tensor, nn

HORIZON = 2000
VARIANCE_FLOOR = 1e-4


class Standardiser(nn.Module):
    """A plain average over each lane's first 2,000 ticks, and then an exponential one of that horizon."""

    mean: Tensor
    variance: Tensor
    ticks: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self.register_buffer("ticks", torch.tensor(0))

    def forward(self, inputs: Tensor) -> Tensor:
        scale = self.variance.clamp_min(VARIANCE_FLOOR).rsqrt()
        return torch.addcmul(-self.mean * scale, inputs, scale)

    def update(self, inputs: Tensor) -> None:
        """Take in [ticks, lanes, width]. This comes after the step, or a block would see its own future."""
        self.ticks += len(inputs)
        share = (len(inputs) / self.ticks.clamp_max(HORIZON)).clamp_max(1)
        mean = inputs.mean((0, 1))
        variance = (inputs - mean).square_().mean((0, 1))
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
