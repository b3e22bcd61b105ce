"""CUDA graphs. A loop over ticks launches dozens of tiny kernels, and a replay launches them all at once."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

Layout = tuple[torch.Size, torch.dtype] | None


def replayed(loop: Callable[..., None], *tensors: Tensor | None) -> Tensor:
    """What `loop`, which works in place, would make of its first argument. The arguments are left as they are."""
    assert tensors[0] is not None
    layouts = tuple(None if tensor is None else (tensor.shape, tensor.dtype) for tensor in tensors)
    graph, buffers = _captured(loop, tensors[0].device, layouts)
    for buffer, tensor in zip(buffers, tensors, strict=True):
        if buffer is not None and tensor is not None:
            buffer.copy_(tensor)
    graph.replay()
    assert buffers[0] is not None
    return buffers[0].clone()


@lru_cache(maxsize=32)
def _captured(
    loop: Callable[..., None], device: torch.device, layouts: tuple[Layout, ...]
) -> tuple[torch.cuda.CUDAGraph, list[Tensor | None]]:
    buffers = [None if layout is None else torch.zeros(layout[0], dtype=layout[1], device=device) for layout in layouts]
    graph, stream = torch.cuda.CUDAGraph(), _side_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        loop(*buffers)  # libraries set themselves up on first use, which cannot be captured
        graph.capture_begin(capture_error_mode="thread_local")
        loop(*buffers)
        graph.capture_end()
    torch.cuda.current_stream(device).wait_stream(stream)
    return graph, buffers


@lru_cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
