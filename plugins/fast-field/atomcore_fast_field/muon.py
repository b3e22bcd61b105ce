from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from atomcore import Group, Lever, Role, hook


class Muon(Lever):
    """Step hidden matrices along their orthogonalised momentum. Other weights stay with the recipe's optimizer."""

    class Settings(Lever.Settings):
        lr: float = Field(0.03, ge=0, description="Rate of the hidden matrices.")
        embedding_lr: float = Field(0.03, ge=0, description="Rate of the embeddings. The rest take train.lr.")
        momentum: float = Field(0.9, ge=0, lt=1, description="Nesterov momentum.")
        iterations: int = Field(5, ge=1, le=20, description="Newton-Schulz iterations.")

    example = {"extends": "control"}

    @hook
    def role_groups(self) -> Mapping[Role, Group]:
        optimizer = partial(_Orthogonal, momentum=self.settings.momentum, iterations=self.settings.iterations)
        return {"hidden": Group(self.settings.lr, optimizer), "embedding": Group(self.settings.embedding_lr)}


class _Orthogonal(torch.optim.Optimizer):
    """torch's own Muon works in bfloat16, which is many times slower on most CPUs."""

    def __init__(self, matrices: list[nn.Parameter], momentum: float, iterations: int) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self._momentum, self._iterations = momentum, iterations

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            if not (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            direction = matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - self._momentum), self._momentum)
            rows, columns = matrix.shape
            # A matrix with few columns, such as a projection of flags, would otherwise take outsized steps.
            scale = min(2.0, max(1.0, rows / columns) ** 0.5)
            matrix.add_(orthogonalised(direction, self._iterations), alpha=-group["lr"] * scale)


def orthogonalised(matrix: Tensor, iterations: int) -> Tensor:
    """The matrix with its singular values pushed towards 1, by Keller Jordan's quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, iterations).T
    matrix = matrix / (torch.linalg.vector_norm(matrix) + 1e-12)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
