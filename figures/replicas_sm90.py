"""Triton replicas of CUDA kernels whose times on an H100 SXM are published, to hold the sm_90 model to.

The copies are from yencal.github.io/gpu-memory-throughput-optimization, read off its plot, and the transposes from
yencal/gpu-matrix-transpose. The replicas move 256 MiB each way, where the published transposes move 4 GiB.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

from figures.replica import Replica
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


def _replica(name: str, gb_s: float, *launch: Any) -> Replica:
    return Replica(name, f"{gb_s:,} GB/s", 2 * BYTES / gb_s / 1e3, functools.partial(_modelled_us, *launch))


def _copy(width: int, gb_s: float) -> Replica:
    dtype, block_bytes = getattr(torch, f"int{8 * min(width, 8)}"), 1024 * width
    launch = copy[BYTES // block_bytes,], dtype, block_bytes // dtype.itemsize, 32
    return _replica(f"Copy, {width} B a thread", gb_s, *launch)


def _tiled(elements: int, gb_s: float) -> Replica:
    launch = tiled_transpose[SIDE // 32, SIDE // 32], torch.int32, SIDE, 32 // elements
    return _replica(f"Transpose, 32 x 32 tiles, {elements} a thread", gb_s, *launch)


REPLICAS = [
    _copy(1, 675), _copy(2, 1175), _copy(4, 2000), _copy(8, 2625), _copy(16, 3050),
    _replica("Transpose, naive", 475.5, naive_transpose[SIDE // 32, SIDE // 32], torch.int32, SIDE, 32),
    _tiled(1, 1693), _tiled(2, 2385), _tiled(4, 2772),
]


@triton.jit
def transpose_bytes(x_ptr: tl.tensor, y_ptr: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> None:
    row = tl.program_id(1) * 64 + tl.arange(0, 64)[:, None]
    column = tl.program_id(0) * 128 + tl.arange(0, 128)[None, :]
    tl.store(y_ptr + column * HEIGHT + row, tl.load(x_ptr + row * WIDTH + column))


@triton.jit
def copy_in_parts(x_ptr: tl.tensor, y_ptr: tl.tensor, blocks: int) -> None:
    for block in range(blocks):
        at = (tl.program_id(0) * blocks + block) * 1024 + tl.arange(0, 1024)
        tl.store(y_ptr + at, tl.load(x_ptr + at))


def _priced(call: Callable[[], object], nbytes: float, longer: float = 1) -> float:
    """Return the time of a launch whose programs would each run `longer` times as long."""
    launches: list[Any] = []
    with offline.gpu("sm90", lambda launched: launches.append(gpu_figures.executed(launched).work)):
        call()
    per_launch = ("programs", "warps", "registers", "shared_bytes")
    works = [w._replace(**{k: v * longer for k, v in w._asdict().items() if k not in per_launch}) for w in launches]
    return model.call(works, [], 2 * nbytes)["modelled_us"]


def _bytes_transposed(height: int, width: int) -> float:
    x, y = torch.empty(2, height * width, dtype=torch.int8)
    launch = transpose_bytes[width // 128, height // 64]
    return _priced(lambda: launch(x, y, height, width, num_warps=8, enable_fp_fusion=False), x.nbytes)


def _states_copied(requests: int, parts: int) -> float:
    """Each request's 49.88 MiB are taken to be 48 states, cut into `parts`. Two blocks of each part are executed."""
    programs, nbytes = requests * 48 * parts, requests * 49.88 * 2**20
    x, y = torch.empty(2, programs * 2 * 1024, dtype=torch.int64)
    return _priced(lambda: copy_in_parts[programs,](x, y, 2, enable_fp_fusion=False), nbytes, nbytes / x.nbytes)


def _as_a_copy(nbytes: int) -> float:
    return model.call([], [], 2 * nbytes)["modelled_us"]


def _unseen(name: str, source: str, us: float, price: Callable[..., float], *args: int) -> Replica:
    return Replica(name, source, us, functools.partial(price, *args), fitted=False)


REPLICAS += [
    _unseen("Transpose, 16,384 x 50,304 bytes", "modded-nanogpt#240", 588, _bytes_transposed, 16384, 50304),
    *(
        _unseen(
            f"State copy, {requests} x 49.88 MiB in {parts} parts", "vllm#49436", us, _states_copied, requests, parts
        )
        for requests, parts, us in ((1, 8, 47.4), (1, 16, 41.6), (16, 16, 584))
    ),
    *(
        _unseen(f"As a copy, 4,096 x {width:,} bfloat16", "Liger, `relu_squared`", us, _as_a_copy, 2 * 4096 * width)
        for width, us in ((128, 7.3), (1024, 11.3), (4096, 27.9), (16384, 94.4))
    ),
]
