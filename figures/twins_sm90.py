"""Triton twins of CUDA kernels whose times on an H100 SXM are published, to hold the sm_90 model to.

The copies are from yencal.github.io/gpu-memory-throughput-optimization, read off its plot, and the transposes from
yencal/gpu-matrix-transpose. The twins move 256 MiB each way, where the published transposes move 4 GiB.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

from figures.twin import Twin
from tilemove.perf.inspection import gpu_figures, offline
from tilemove.perf.inspection.gpu import model

SIDE = 8192
BYTES = 4 * SIDE * SIDE
TOLERANCE = 1.25


@triton.jit
def copy(x_ptr: tl.tensor, y_ptr: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, tl.load(x_ptr + at))


@triton.jit
def naive_transpose(x_ptr: tl.tensor, y_ptr: tl.tensor, N: tl.constexpr) -> None:
    """A flat tile, so that the compiler does not pass it through shared memory."""
    thread = tl.arange(0, 1024)
    row, column = tl.program_id(1) * 32 + thread // 32, tl.program_id(0) * 32 + thread % 32
    tl.store(y_ptr + column * N + row, tl.load(x_ptr + row * N + column))


@triton.jit
def tiled_transpose(x_ptr: tl.tensor, y_ptr: tl.tensor, N: tl.constexpr) -> None:
    row, column = tl.program_id(1) * 32 + tl.arange(0, 32)[:, None], tl.program_id(0) * 32 + tl.arange(0, 32)[None, :]
    tl.store(y_ptr + column * N + row, tl.load(x_ptr + row * N + column))


def _modelled_us(kernel: Callable[..., Any], dtype: torch.dtype, constant: int, warps: int) -> float:
    launches: list[Any] = []
    x, y = torch.empty(2, BYTES // dtype.itemsize, dtype=dtype)
    with offline.gpu("sm90", lambda launched: launches.append(gpu_figures.executed(launched).work)):
        kernel(x, y, constant, num_warps=warps, enable_fp_fusion=False)
    return model.call(launches, [], 2 * BYTES)["modelled_us"]


def _twin(name: str, gb_s: float, *launch: Any) -> Twin:
    return Twin(name, f"{gb_s:,} GB/s", 2 * BYTES / gb_s / 1e3, functools.partial(_modelled_us, *launch))


def _copy(width: int, gb_s: float) -> Twin:
    dtype, block_bytes = getattr(torch, f"int{8 * min(width, 8)}"), 1024 * width
    launch = copy[BYTES // block_bytes,], dtype, block_bytes // dtype.itemsize, 32
    return _twin(f"Copy, {width} B a thread", gb_s, *launch)


def _tiled(elements: int, gb_s: float) -> Twin:
    launch = tiled_transpose[SIDE // 32, SIDE // 32], torch.int32, SIDE, 32 // elements
    return _twin(f"Transpose, 32 x 32 tiles, {elements} a thread", gb_s, *launch)


TWINS = [
    _copy(1, 675), _copy(2, 1175), _copy(4, 2000), _copy(8, 2625), _copy(16, 3050),
    _twin("Transpose, naive", 475.5, naive_transpose[SIDE // 32, SIDE // 32], torch.int32, SIDE, 32),
    _tiled(1, 1693), _tiled(2, 2385), _tiled(4, 2772),
]
