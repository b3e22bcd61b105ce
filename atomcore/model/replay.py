"""Record the kernels that a function runs, and run them again on the same memory, as a CUDA graph does.

On one tick of one lane, hooks, views and allocations take longer than the kernels do.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

Tensors = Mapping[str, Tensor]
Step = Callable[[], object]

_IN_PLACE = re.compile(r"[a-z]\w*_|__(setitem|i(add|sub|mul|(true|floor)?div|mod|pow|and|x?or|[lr]shift))__")
_LEAVING_TORCH = ("item", "tolist", "numpy", "__array__", "__float__", "__index__", "__int__")
_RESHAPING = ("squeeze_", "unsqueeze_", "t_", "transpose_", "resize_")
_SELECTING = ("__getitem__", "select", "narrow")
_TAKING_OUT: dict[Any, Callable[..., Any]] = {
    **{getattr(Tensor, name): getattr(torch, name) for name in ("add", "sub", "mul", "div", "lt", "index_select")},
    **{function: function for function in (torch.addcmul, torch.baddbmm, torch.cat, torch.hardshrink)},
    **{function: function for function in (torch.linalg.vector_norm, torch.nn.functional.gelu)},
}
"""Common calls that give the same bits with `out`, which spares a copy."""


class Replay:
    """Gives what `function` gives, to the bit, for inputs with the names and shapes of the first.

    Each call overwrites the outputs of the last. What depends on no input is worked out once: freeze the weights.
    """

    def __init__(self, function: Callable[[Tensors], Tensors]) -> None:
        self._function = function
        self._inputs: Tensors = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        if not self._inputs:
            self._inputs = {name: tensor.clone() for name, tensor in inputs.items()}
            with _Recorder(self._inputs) as recorder:
                self._outputs, self._steps = self._function(self._inputs), recorder.steps
            return self._outputs
        for name, tensor in self._inputs.items():
            tensor.copy_(inputs[name])
        try:
            for step in self._steps:
                step()
        except _Diverged:
            return self._function(self._inputs)
        return self._outputs


class _Diverged(Exception):
    """A condition or a shape is not what it was in the recording."""


class _Recorder(TorchFunctionMode):
    """Follows memory, by its address. The steps hold on to what they use, so no such address is used twice."""

    def __init__(self, inputs: Tensors) -> None:
        self.steps: list[Step] = []
        self._varying = _memory(list(inputs.values()))
        """What depends on an input."""
        self._read: dict[int, Step] = {}
        """What has been read beside varying memory, with a call that holds on to it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        if getattr(func, "__module__", None) == "torch.nn.functional":  # Python, around the call that matters
            with self:
                return redispatch_function(func, types, args, kwargs)
        again, read = partial(func, *args, **kwargs), _memory([*args, *kwargs.values()])
        written = args[0] if _IN_PLACE.fullmatch(name) else kwargs.get("out")
        _refuse(kwargs.get("generator") is not None, f"`{name}` draws at random")
        constants = self._read.keys() - self._varying
        _refuse(not constants.isdisjoint(_memory(written)), f"`{name}` changes a constant that was read")
        if read.isdisjoint(self._varying):
            return again()
        _refuse(name in _LEAVING_TORCH, f"`{name}` takes values out of torch")
        _refuse(name in _RESHAPING, f"`{name}` reshapes in place")
        self._read |= dict.fromkeys(read, again)
        if written is not None:
            self._will_write(written)
            self.steps.append(again)
            return again()
        result = again()
        if isinstance(result, bool):
            self.steps.append(partial(_require, again, result))
        elif made := _memory(result) - read:
            self._varying |= made
            self.steps.append(_filling(result, again))
        else:  # a view or a shape, which needs no step if it stays where it is
            _refuse(name in _SELECTING and bool(_memory(args[1:]) & self._varying), "a tensor serves as a number")
        return result

    def _will_write(self, target: Any) -> None:
        """A constant that is written into, such as fresh zeros, must be put back first."""
        for tensor in _tensors(target):
            if (storage := tensor.untyped_storage()).data_ptr() not in self._varying:
                self._varying.add(storage.data_ptr())
                self.steps.append(partial(storage.copy_, storage.clone()))


def _refuse(found: bool, problem: str) -> None:
    if found:
        raise RuntimeError(f"{problem}, so this cannot be `replayable`")  # an operator would swallow a TypeError


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, slice):
        return _tensors([value.start, value.stop, value.step])
    return [tensor for part in value for tensor in _tensors(part)] if isinstance(value, list | tuple) else []


def _memory(value: Any) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in _tensors(value)}


def _require(condition: Callable[[], bool], outcome: bool) -> None:
    if condition() != outcome:
        raise _Diverged


def _filling(result: Any, again: partial[Any]) -> Step:
    """A step that makes a call again, and leaves what it gives where `result` is."""
    if again.func in _TAKING_OUT:
        return partial(_TAKING_OUT[again.func], *again.args, **again.keywords | {"out": result})
    if isinstance(result, Tensor):
        return lambda: _fill(result, again())
    return lambda: list(map(_fill, _tensors(result), _tensors(again())))


def _fill(target: Tensor, value: Tensor) -> None:
    if not target.is_same_size(value):
        raise _Diverged
    target.copy_(value)
