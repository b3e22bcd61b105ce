"""The class that every lever extends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from atomcore.data.text import BYTES
from atomcore.recipe.schema import Recipe
from atomcore.seeds import derive_seed
from atomcore.settings import Settings as BaseSettings

Phase = Literal["build", "train", "evaluate", "generate"]

Provided = int | Sequence[int]
"""A feature's width, or a set of modes. The flattened state of those modes is then a feature too."""


@dataclass(frozen=True, eq=False)
class Moment:
    """What the model is doing. Random draws depend on this alone, so there is no generator state to save."""

    phase: Phase = "build"
    step: int = 0
    rehearsal: bool = False


@dataclass
class Clock:
    """Tells all levers of one model the moment."""

    now: Moment = Moment()


class LaneState:
    """Declares a tensor that each lane carries from block to block. It starts at zero, and is saved with the field."""

    key: str

    def __init__(self, *shape: int, dtype: torch.dtype = torch.float32) -> None:
        self.shape, self.dtype = shape, dtype


class Readout(nn.Linear):
    """A Linear to the 256 logits. Its weight has the `output` role."""

    def __init__(self, width: int, bias: bool = True) -> None:
        super().__init__(width, BYTES, bias)


class Lever(nn.Module):
    """One idea that a recipe can switch on. Methods marked `@hook` contribute to the model and its training."""

    class Settings(BaseSettings):
        pass

    neutral: ClassVar[Mapping[str, Any] | None] = None
    """Settings at which the lever does nothing, to the bit."""
    example: ClassVar[Mapping[str, Any] | None] = None
    """The recipe that `atomcore check --lever` uses."""
    exempt: ClassVar[Mapping[str, str]] = {}
    """Checks that cannot apply to this lever, each with the reason."""
    conflicts: ClassVar[Sequence[str]] = ()
    """Levers that cannot be on with this one."""
    after: ClassVar[Sequence[str]] = ()
    """Levers whose hooks run before this one's, if they are on."""
    replayable: ClassVar[bool] = False
    """Lets sampling record one tick and replay it, over twice as fast, if every lever agrees. The hooks must draw
    nothing, keep state only in a `LaneState`, and take no value out of torch, as `item` and `numpy` do. `check` tries
    it. A subclass must say so again."""
    lookback: int = 256
    """The greatest lag that this lever asks of `block.history`: 256, unless it sets another here or in `build`."""

    def __init__(self, name: str, recipe: Recipe, clock: Clock) -> None:
        super().__init__()
        self.name, self.recipe = name, recipe
        self.settings: Any = recipe.levers[name]
        self.modes, self.width = recipe.field.modes, recipe.field.width
        self.required: dict[str, Provided] = {}
        """What was provided for each name in `requires`."""
        self._clock = clock
        self._seeded: tuple[Moment, torch.Generator] | None = None

    def requires(self) -> Iterable[str]:
        """The names of the features and sets of modes that this lever needs from others."""
        return ()

    def provides(self) -> Mapping[str, Provided]:
        """What this lever publishes, by name: a feature's width, or a list of modes, whose state is then a feature."""
        return {}

    def build(self) -> None:
        """Make layers, buffers and lane state. Draws from torch's global generator are private here, and only here."""

    def width_of(self, feature: str) -> int:
        """The width of a feature that this lever requires."""
        provided = self.required[feature]
        return provided if isinstance(provided, int) else len(provided) * self.width

    @property
    def phase(self) -> Phase:
        """`build`, `train`, `evaluate` or `generate`. `self.training` is true in `train` alone."""
        return self._clock.now.phase

    @property
    def step(self) -> int:
        """How many steps the run had taken before this block."""
        return self._clock.now.step

    @property
    def device(self) -> torch.device:
        """Where tensors belong: the CPU in `build` and `prepare`, after which the lever moves to the run's device."""
        return torch.device("cpu" if self.phase == "build" else self.recipe.train.device)

    @property
    def generator(self) -> torch.Generator:
        """This lever's own random stream. It depends on the seed, the lever's name, the phase and the step."""
        now = self._clock.now
        if self._seeded is None or self._seeded[0] is not now:
            seed = derive_seed(self.recipe.seed, self.name, now.phase, now.step, now.rehearsal)
            self._seeded = now, torch.Generator(self.device).manual_seed(seed)
        return self._seeded[1]

    def rand(self, *shape: int) -> Tensor:
        """Uniform draws from `generator`."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, LaneState):
            value.key = f"{self.name}.{name}"
        if type(value) is Tensor and name not in self._buffers and name not in self._parameters:
            # A plain tensor is a constant: it moves to the device, and is neither saved nor hashed.
            self.__dict__.pop(name, None)
            self._buffers[name] = value
            self._non_persistent_buffers_set.add(name)
        else:
            super().__setattr__(name, value)
