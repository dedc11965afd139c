"""PyTorch and CuPy, behind one face."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cupy
import torch


@dataclass
class Peer:
    name: str
    # A 2 by 3 array of int32 that holds 0 to 5.
    numbers: Callable[[], Any]
    from_dlpack: Callable[[object], Any]
    address: Callable[[Any], int]
    # The bytes that its live arrays hold.
    held: Callable[[], int]
    # Each makes a stream current for a `with` block.
    side_stream: Callable[[], Any]
    default_stream: Callable[[], Any]
    current_stream: Callable[[], int]
    synchronize: Callable[[], None]


PYTORCH = Peer(
    name="PyTorch",
    numbers=lambda: torch.arange(6, dtype=torch.int32, device="cuda").reshape(2, 3),
    from_dlpack=torch.from_dlpack,
    address=lambda tensor: tensor.data_ptr(),
    held=torch.cuda.memory_allocated,
    side_stream=lambda: torch.cuda.stream(torch.cuda.Stream()),
    default_stream=lambda: torch.cuda.stream(torch.cuda.default_stream()),
    current_stream=lambda: torch.cuda.current_stream().cuda_stream,
    synchronize=torch.cuda.synchronize,
)

CUPY = Peer(
    name="CuPy",
    # Copies alone, so that CuPy has no kernel to compile.
    numbers=lambda: cupy.asarray([[0, 1, 2], [3, 4, 5]], dtype="int32"),
    from_dlpack=cupy.from_dlpack,
    address=lambda array: array.data.ptr,
    held=lambda: cupy.get_default_memory_pool().used_bytes(),
    side_stream=lambda: cupy.cuda.Stream(non_blocking=True),
    default_stream=lambda: cupy.cuda.Stream.null,
    current_stream=lambda: cupy.cuda.get_current_stream().ptr,
    synchronize=cupy.cuda.runtime.deviceSynchronize,
)
