"""Every hook. A lever's method may leave out any argument, and may return None to contribute nothing.

Shapes use T for ticks, L for lanes, M for modes and D for width.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pluggy
import torch
from torch import Tensor, nn

from atomcore.data.block import Block, Distribution
from atomcore.data.stream import Batches
from atomcore.data.text import Text
from atomcore.recipe.schema import OptimizerName

if TYPE_CHECKING:
    from atomcore.model.flow import Flow

hook = pluggy.HookimplMarker("atomcore")
_spec = pluggy.HookspecMarker("atomcore")

Role = Literal["embedding", "hidden", "output", "other"]

ONE_OWNER = ("batches", "feed", "injection_table", "surface_input", "targets", "role_groups")
WATCHING = ("metrics", "observe")
TRAINING_ONLY = (
    *WATCHING,
    *("prepare", "after_step", "batches", "feed", "targets", "loss_weights", "aux_losses", "own_group", "role_groups"),
)


@dataclass(frozen=True)
class Group:
    """Parameters that are clipped and stepped together. What is left as None comes from the recipe's `train`."""

    lr: float | None = None
    """The peak rate. The run's schedule applies."""
    optimizer: OptimizerName | Callable[[list[nn.Parameter]], torch.optim.Optimizer] | None = None
    """A name, or a function that makes an optimizer. The trainer sets its rate and decays its matrices."""
    weight_decay: float | None = None
    """Decay of the group's matrices."""
    clip: float | None = None
    """The greatest gradient norm; `math.inf` for no clipping."""
    parameters: Iterable[nn.Parameter] | None = None
    """In `own_group`, which of the lever's parameters belong. All of them by default."""


class Specs:
    @_spec
    def prepare(self, text: Text) -> None:
        """Once, with the training split alone: build tables, or raise `InputError`. Runs in order."""

    @_spec
    def migrate(self, weights: Mapping[str, Tensor]) -> None:
        """Once, when the lever joins weights that were trained without it: edit them in place. Runs in order."""

    @_spec
    def batches(self, text: Text) -> Batches:
        """The source of training blocks, as `Batches`. `Block.at(text, offsets)` makes one. One owner."""

    @_spec
    def feed(self, true_bytes: Tensor, logits: Tensor) -> Tensor:
        """In training, the [L] bytes to read on a tick, given the last tick's [L, 256] logits. One owner.

        The block is rehearsed a tick at a time to choose its bytes. A lane that resets reads the true byte.
        """

    @_spec
    def injection_table(self) -> Tensor:
        """[256, M, D]: what each byte injects, in place of its atom. Kept while weights are frozen. One owner."""

    @_spec
    def injection_gain(self, block: Block, flow: Flow) -> Tensor | float:
        """A gain on the injection that broadcasts to [T, L, M, D]. Multiplied."""

    @_spec
    def extra_injection(self, block: Block, flow: Flow) -> Tensor:
        """More to inject, which broadcasts to [T, L, M, D]. Summed."""

    @_spec
    def retention(self, block: Block, flow: Flow) -> Tensor | float:
        """The share of the field that is kept on a tick, which broadcasts to [T, L, M, D]. Multiplied."""

    @_spec
    def tick(self, field: Tensor, tick: int, block: Block) -> Tensor:
        """A new [L, M, D] field, after it evolves and before the cap. `tick` indexes the block. Chained."""

    @_spec
    def feature(self, name: str, block: Block, flow: Flow) -> Tensor:
        """[T, L, width]: a feature that this lever `provides`. Asked for at most once a block, and only if read."""

    @_spec
    def feature_share(self, name: str, block: Block, flow: Flow) -> Tensor | None:
        """[T, L, width] to add to a feature that this lever `requires`. Summed."""

    @_spec
    def hidden_modes(self) -> Sequence[int]:
        """Modes that the fingerprint reads as zero: see `flow.visible_modes`. Asked for once. United."""

    @_spec
    def surface_input(self, block: Block, flow: Flow) -> Tensor:
        """[T, L, D]: what the surface reads, in place of the feature `state`. One owner."""

    @_spec
    def logits(self, block: Block, flow: Flow) -> Tensor | Mapping[str, Tensor]:
        """A [T, L, 256] term, named as the lever is, or several, named `lever.key`. Summed."""

    @_spec
    def term_gains(self, block: Block, flow: Flow) -> Mapping[str, Tensor | float]:
        """Gains by term that broadcast to [T, L, 256]. A term whose gain is the number 0 is skipped. Multiplied."""

    @_spec
    def targets(self, block: Block, flow: Flow) -> Tensor | Distribution:
        """What to train towards in place of the block's targets: [T, L] bytes, or a `Distribution`. One owner."""

    @_spec
    def loss_weights(self, block: Block, flow: Flow) -> Tensor | float:
        """How much each position counts, which broadcasts to [T, L]. The loss is a weighted mean. Multiplied."""

    @_spec
    def aux_losses(self, block: Block, flow: Flow) -> Mapping[str, Tensor]:
        """Scalar losses by name, already weighted. Summed with the next-byte loss, and logged as `lever.name`."""

    @_spec
    def own_group(self) -> Group:
        """A `Group` of this lever's own parameters. It wins over `role_groups`."""

    @_spec
    def role_groups(self) -> Mapping[Role, Group]:
        """A `Group` by role, for all other parameters: `embedding`, `hidden`, `output` or `other`. One owner."""

    @_spec
    def after_step(self, block: Block, flow: Flow, weights: Mapping[str, Tensor]) -> None:
        """After each step: the one place in training to change parameters and buffers, in place. Runs in order.

        `weights` holds all of the model's, by their names in a checkpoint.
        """

    @_spec
    def metrics(self, block: Block, flow: Flow, losses: Tensor) -> Mapping[str, Tensor | float]:
        """Numbers to log as `lever.name`, given the [T, L] losses. Asked for on logged steps only."""

    @_spec
    def decode(self, logits: Tensor, block: Block) -> Tensor:
        """When sampling, new [L, 256] logits for the byte that follows the block's last. Chained."""

    @_spec
    def observe(self, metrics: Mapping[str, float], folder: Path) -> None:
        """Receives each row of metrics, and the `Path` of the run's folder. It contributes nothing."""


HOOKS = tuple(name for name in vars(Specs) if not name.startswith("_"))
