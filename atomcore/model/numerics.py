"""The torch settings that a run's bits depend on."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

import torch
import torch.utils.deterministic

from atomcore.errors import InputError
from atomcore.recipe.schema import TrainSettings


@contextmanager
def exact(train: TrainSettings) -> Iterator[None]:
    """Fix those settings, whatever the process did before, and put them back afterwards."""
    device = torch.device(train.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"train.device is {device}, which this torch cannot reach. Add --set train.device=cpu")
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # some versions of cuBLAS repeat only with this
    switches: list[tuple[Any, Any, Any]] = [
        (torch.get_num_threads, torch.set_num_threads, train.threads),
        # `use_deterministic_algorithms` does the same, after more than a second of imports.
        (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode, "error"),
        (torch.get_default_dtype, torch.set_default_dtype, torch.float32),
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
        # Deterministic mode would otherwise fill every new tensor with NaN, at a cost.
        (*_attribute(torch.utils.deterministic, "fill_uninitialized_memory"), False),
        (*_attribute(torch.backends.mkldnn, "enabled"), True),
        (*_attribute(torch.backends.cudnn, "benchmark"), False),
        (*_attribute(torch.backends.cudnn, "allow_tf32"), False),
    ]
    with ExitStack() as stack:
        for read, write, value in switches:
            stack.callback(write, read())
            write(value)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        yield


@contextmanager
def one_tick_at_a_time() -> Iterator[None]:
    """On tensors of one tick, oneDNN and autograd's bookkeeping cost more than the sums do."""
    read, write = _attribute(torch.backends.mkldnn, "enabled")
    with ExitStack() as stack, torch.inference_mode():
        stack.callback(write, read())
        write(False)
        yield


def _attribute(owner: Any, name: str) -> tuple[Any, Any]:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


def environment(train: TrainSettings) -> dict[str, str]:
    """What, besides the recipe and the corpus, can change a run's bits."""
    on_cpu = train.device == "cpu"
    return {
        "atomcore": version("atomcore"),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": f"{torch.cpu.get_capabilities().get('cpu_name')} {torch.backends.cpu.get_cpu_capability()}",
        "device": "cpu" if on_cpu else torch.cuda.get_device_name(train.device),
        "threads": str(train.threads),
    }


def differences(then: dict[str, str], now: dict[str, str]) -> list[str]:
    """What changed between two environments, in words."""
    return [f"{key} was {old} and is now {now.get(key)}" for key, old in then.items() if now.get(key) != old]
