"""pluggy registers and validates hooks. The core calls them itself, in the levers' order and by their names."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pluggy
import torch
from torch import Tensor

from atomcore.errors import AtomcoreError, InputError, LeverError, describe, unknown
from atomcore.levers.lever import Lever
from atomcore.levers.specs import HOOKS, ONE_OWNER, Specs

_CORE_FRAMES = ("__call__", "__init__", "blaming", "assemble", "_spy", "spy")


@dataclass
class Call:
    """One lever's implementation of one hook."""

    lever: Lever
    hook: str
    function: Callable[..., Any]
    arguments: Sequence[str]

    def __call__(self, **offered: Any) -> Any:
        try:
            return self.function(*[offered[name] for name in self.arguments])
        except AtomcoreError:
            raise
        except Exception as error:
            raise self.error(_located(error)) from error

    def error(self, problem: str) -> LeverError:
        return LeverError(self.lever.name, self.hook, problem)

    def shaped(self, value: Any, *shape: int) -> Tensor:
        """`value`, which must have exactly this shape."""
        if not isinstance(value, Tensor) or value.shape != shape:
            raise self.error(f"it returned {_kind(value)}; expected a tensor of shape {list(shape)}")
        return value

    def broadcast(self, value: Any, *shape: int) -> Tensor:
        """`value` as a float32 tensor on the device, which must broadcast to this shape."""
        if isinstance(value, int | float):
            return torch.scalar_tensor(value, dtype=torch.float32, device=self.lever.device)
        if isinstance(value, Tensor) and value.ndim <= len(shape):
            sizes = zip(reversed(value.shape), reversed(shape), strict=False)
            if all(size in (1, wanted) for size, wanted in sizes):
                return value.to(self.lever.device, torch.float32)
        raise self.error(f"it returned {_kind(value)}; expected something that broadcasts to {list(shape)}")

    def named(self, value: Any) -> dict[str, Any]:
        """`value`, which must be a mapping."""
        if value is not None and not hasattr(value, "items"):
            raise self.error(f"it returned {_kind(value)}; expected a dict by name")
        return dict(value or {})


class Hooks(dict[str, list[Call]]):
    """The calls of each hook, in the levers' order."""

    def __init__(self, levers: Sequence[Lever]) -> None:
        manager = pluggy.PluginManager("atomcore")
        manager.add_hookspecs(Specs)
        for lever in levers:
            # Given the lever itself, pluggy would read every attribute, and so run its properties.
            methods = SimpleNamespace(**{name: getattr(lever, name) for name in hooks_of(type(lever), lever.name)})
            manager.register(methods, lever.name)
        by_name = {lever.name: lever for lever in levers}
        for name in HOOKS:
            impls = getattr(manager.hook, name).get_hookimpls()
            self[name] = [Call(by_name[impl.plugin_name], name, impl.function, impl.argnames) for impl in impls]
            if name in ONE_OWNER and len(impls) > 1:
                owners = " and ".join(impl.plugin_name for impl in impls)
                raise InputError(f"the levers {owners} each claim the hook {name}, which has one owner. Keep one on")

    def results(self, hook: str, **offered: Any) -> Iterator[tuple[Call, Any]]:
        """Each contribution to a hook, with the call that made it."""
        for call in self[hook]:
            if (value := call(**offered)) is not None:
                yield call, value

    def notify(self, hook: str, **offered: Any) -> None:
        for call in self[hook]:
            call(**offered)


def hooks_of(lever: type[Lever], name: str) -> list[str]:
    """The hooks that a lever implements. Refuses everything that pluggy would ignore in silence."""
    found = []
    for method, function in inspect.getmembers_static(lever, inspect.isfunction):
        options = getattr(function, "atomcore_impl", None)
        if options is not None or method in HOOKS:
            if problem := _problem(method, function, options):
                raise InputError(f"lever {name}, method {method}: {problem}")
            found.append(method)
    return sorted(found, key=HOOKS.index)


def _problem(method: str, function: Callable[..., Any], options: Any) -> str | None:
    if options is None:
        return "it is named as a hook, so mark it with @hook, or rename it"
    if method not in HOOKS:
        return unknown("hook", method, HOOKS)
    if any(options.values()):
        return "@hook takes no options. Order levers with `after`"
    _, *allowed = inspect.signature(getattr(Specs, method)).parameters
    for argument in list(inspect.signature(function).parameters.values())[1:]:
        if argument.kind is not argument.POSITIONAL_OR_KEYWORD or argument.default is not argument.empty:
            return f"`{argument}` is not a plain argument. Hooks take no defaults, *args, **kwargs or keyword-only ones"
        if argument.name not in allowed:
            return unknown("argument", argument.name, allowed)
    return None


@contextmanager
def blaming(lever: str, method: str) -> Iterator[None]:
    """Name the lever in whatever its code raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"lever {lever}: {error}") from error
    except AtomcoreError:
        raise
    except Exception as error:
        raise LeverError(lever, method, _located(error)) from error


def _located(error: Exception) -> str:
    """An error with the line of the lever's method that led to it: the frame below the core's own."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name not in _CORE_FRAMES]
    return f"{describe(error)} ({Path(frames[0].filename).name}:{frames[0].lineno})" if frames else describe(error)


def _kind(value: Any) -> str:
    return f"shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
