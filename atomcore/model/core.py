"""The core's own weights and constants: the atoms, the field's dynamics and the surface."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atomcore.data.text import BYTES
from atomcore.levers.lever import Readout
from atomcore.recipe.schema import FieldSettings

DT = 0.01
SMOOTHING = 0.1


def ring_angles(modes: int) -> Tensor:
    return torch.arange(modes, dtype=torch.float64) * (2 * math.pi / modes)


def evolution(field: FieldSettings) -> Tensor:
    """[M, M]: one RK4 step of the field's linear dynamics, and then the smoothing.

    Without coupling that matrix is diagonal, and this is its diagonal, as [M, 1].
    """
    eye = torch.eye(field.modes, dtype=torch.float64)
    laplacian = eye.roll(1, 0) + eye.roll(-1, 0) - 2 * eye
    rate = field.coupling * laplacian + torch.diag(ring_angles(field.modes).sin() + field.energy_decay - 1)
    # On a linear system, RK4 is the exponential's series up to the fourth power.
    rk4 = sum(torch.linalg.matrix_power(DT * rate, power) / math.factorial(power) for power in range(5))
    step = ((eye + SMOOTHING * field.coupling * laplacian) @ rk4).float()
    return step if field.coupling else step.diagonal()[:, None].contiguous()


class Atoms(nn.Module):
    """For each byte: a direction, a phase for each dimension, and a deposit for each mode."""

    ring: Tensor

    def __init__(self, field: FieldSettings) -> None:
        super().__init__()
        self.direction = nn.Embedding(BYTES, field.width)
        self.phase = nn.Embedding(BYTES, field.width)
        self.deposit = nn.Embedding(BYTES, field.modes)
        nn.init.uniform_(self.phase.weight, -math.pi, math.pi)
        angles = ring_angles(field.modes)
        self.register_buffer("ring", torch.stack([angles.cos(), -angles.sin()], 1).float(), persistent=False)

    def directions(self) -> Tensor:
        """[256, D]: unit vectors."""
        return F.normalize(self.direction.weight, dim=1)

    def injections(self) -> Tensor:
        """[256, M, D]: what each byte adds to the field, r · (deposit + cos(θ + φ)).

        With the cosine of the sum expanded, that is a product of rank three.
        """
        r, phase = self.directions(), self.phase.weight
        by_mode = torch.cat([F.softplus(self.deposit.weight)[..., None], self.ring.expand(BYTES, -1, -1)], 2)
        return by_mode @ torch.stack([r, r * phase.cos(), r * phase.sin()], 1)


class Surface(nn.Module):
    """The core's one term."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.readout = Readout(width)

    def forward(self, state: Tensor) -> Tensor:
        return self.readout(self.norm(state))
