"""Replicas of kernels whose times on Ascend are published, to hold the 910B model to.

They are written from descriptions of those kernels, whose sources leave much out: some name neither the chip nor the
kernel's variant. Each replica's result is checked, so that what is priced does the published work.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

from figures.replica import Replica
from tilemove import launch
from tilemove.perf.inspection.ascend import device, model

TOLERANCE, MOST_OUTSIDE = 2.5, 4
BLOCK_SIZE, TABLE_WIDTH = 128, 256  # assumed
TILE, SPAN = tl.constexpr(1024), tl.constexpr(16)


@triton.jit
def slots(
    table_ptr: tl.tensor, positions_ptr: tl.tensor, offsets_ptr: tl.tensor, slots_ptr: tl.tensor,
    tokens: int, padded: int, width: int, block_size: int, NARROW: tl.constexpr,
) -> None:
    """A program for each request, and one more that fills the unused slots."""
    request, lanes = tl.program_id(0), tl.arange(0, TILE)
    if request == tl.num_programs(0) - 1:
        for first in range(tokens, padded, TILE):
            tl.store(slots_ptr + first + lanes, -1, lanes < padded - first)
    else:
        start, end = tl.load(offsets_ptr + request), tl.load(offsets_ptr + request + 1)
        for first in range(start, end, TILE):
            position = tl.load(positions_ptr + first + lanes, lanes < end - first, 0)
            if NARROW:
                narrow, inside = position.to(tl.int32), lanes < end - first
                column = narrow // block_size
                least = tl.min(tl.where(inside, column, width), 0)
                span = tl.load(table_ptr + request * width + least + tl.arange(0, SPAN)).to(tl.float32)
                block = tl.gather(span, tl.where(inside, column - least, 0), 0).to(tl.int32)
                slot = block * block_size + (narrow - column * block_size)
            else:
                block = tl.load(table_ptr + request * width + position // block_size)
                slot = block.to(tl.int64) * block_size + position % block_size
            tl.store(slots_ptr + first + lanes, slot, lanes < end - first)


@triton.jit
def select_rows(
    x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor, tiles: int, ROWS: tl.constexpr, WIDTH: tl.constexpr
) -> None:
    rows, columns = tl.arange(0, ROWS), tl.arange(0, WIDTH)
    for tile in range(tiles):
        first = (tl.program_id(0) * tiles + tile) * ROWS
        picked = tl.load(x_ptr + tl.load(index_ptr + first + rows)[:, None] * WIDTH + columns[None, :])
        tl.store(y_ptr + first * WIDTH + rows[:, None] * WIDTH + columns[None, :], picked)


def _priced(call: Callable[[], Any], right: Callable[[], bool], scale: float = 1, cores: int = model.CORES) -> float:
    runs: list[device.Run] = []
    with device.emulated(runs.append, tunes=False, gathers=True):
        call()
    if not right():
        raise RuntimeError("a replica's result is wrong")
    return sum(model.LAUNCH_US + model.launch(run.work, scale, cores).us for run in runs)


def _slots(requests: int, tokens: int, padded: int, narrow: bool) -> float:
    table = torch.arange(requests * TABLE_WIDTH, dtype=torch.int32).view(requests, -1).flip(1)
    positions, offsets = torch.arange(tokens).repeat(requests), torch.arange(requests + 1, dtype=torch.int32) * tokens
    got = torch.empty(padded, dtype=torch.int32 if narrow else torch.int64)
    want = table[:, torch.arange(tokens) // BLOCK_SIZE].flatten() * BLOCK_SIZE + positions % BLOCK_SIZE
    args = table, positions, offsets, got, len(positions), padded, TABLE_WIDTH, BLOCK_SIZE, narrow
    return _priced(
        lambda: slots[requests + 1,](*args), lambda: got.tolist() == want.tolist() + [-1] * (padded - len(want))
    )


def _select(count: int, source_rows: int, width: int) -> float:
    """Two tiles on each of 48 cores, scaled up. The source is cut short, since the model has no L2."""
    rows, cores, tiles = 64000 // (12 * width + 4), 48, 2
    x, got = torch.randn(min(source_rows, 4096), width), torch.empty(cores * tiles * rows, width)
    index = torch.randint(len(x), (len(got),), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
    return _priced(
        lambda: select_rows[cores,](x, index, got, tiles, rows, width), lambda: torch.equal(got, x[index]),
        count / len(got), cores,
    )


def _loads(side: int, copy_bytes: int) -> float:
    """Ascend C that only loads a float16 matrix, with no barrier. Triton would drop such loads, so these are sums."""
    cores = 48
    share = 2 * side * side // cores
    work = model.CoreWork(loads=share // copy_bytes, free_loads=share // copy_bytes, load_bytes=share, moved=share)
    return model.LAUNCH_US + model.launch([work] * cores, cores=cores).us


def _cache_write(tokens: int, key_groups: int, value_groups: int, block: int) -> float:
    """CANN's kernel is measured and ours is modelled. In the PA_NZ layout each token stores 32 bytes a group."""
    run = min(tokens, 4088)
    blocks = 2 * math.ceil(run / block)
    sources = [torch.randn(run, groups, 16).half() for groups in (key_groups, value_groups)]
    caches = [torch.zeros(blocks, source.shape[1], block, 16).half().transpose(1, 2) for source in sources]
    places = torch.randperm(blocks * block, generator=torch.Generator().manual_seed(0))[:run]
    return _priced(
        lambda: launch.scatter_kv_cache(sources[0], sources[1], caches[0], caches[1], places),
        lambda: all(map(torch.equal, (cache.flatten(0, 1)[places] for cache in caches), sources)), tokens / run,
    )


def _replica(name: str, source: str, us: float, price: Callable[..., float], *args: Any, outside: str = "") -> Replica:
    return Replica(name, source, us, functools.partial(price, *args), outside)


SELECT, CANN = "triton-ascend, `test_index_select.py`", "cann-bench, `ScatterPaKvCache`"
REPLICAS = [
    _replica("Slots in int32, 2 requests x 2 tokens", "vllm-ascend#13048", 3.02, _slots, 2, 2, 8192, True),
    _replica("Slots in int32, 256 x 32", "vllm-ascend#13048", 21.2, _slots, 256, 32, 8192, True),
    _replica("Slots in int32, 1 x 4,096", "vllm-ascend#15397", 6.59, _slots, 1, 4096, 4096, True),
    _replica("Slots in int64, 2 x 2", "vllm-ascend#13048", 173, _slots, 2, 2, 8192, False),
    _replica("Slots in int64, 256 x 32", "vllm-ascend#13048", 1039, _slots, 256, 32, 8192, False),
    _replica("Slots in int64, 4 x 200", "FlagGems-vllm#816", 69, _slots, 4, 200, 8192, False),
    _replica("Gather, 270,244 rows of 128 B", SELECT, 155, _select, 270_244, 2_000_000, 32),
    _replica("Gather, 1,971,940 rows of 64 B", SELECT, 1104, _select, 1_971_940, 3200, 16),
    _replica("Gather, 3,943,880 rows of 128 B", SELECT, 3678, _select, 3_943_880, 480_000, 32),
    _replica(
        "Gather, 375,144 rows of 960 B", SELECT, 1984, _select, 375_144, 500_000, 240,
        outside="it reached a quarter of HBM's rate, and the source does not say why",
    ),
    _replica("Loads of 128 B, 288 MiB in all", "asc-devkit, `data_copy`", 548, _loads, 12288, 128),
    _replica("Cache write, 112 tokens x 32 groups", CANN, 10.1, _cache_write, 112, 16, 16, 128),
    _replica("Cache write, 2,028 x 20", CANN, 28.5, _cache_write, 2028, 12, 8, 128),
    _replica("Cache write, 256 x 272", CANN, 34.4, _cache_write, 256, 136, 136, 257),
    _replica("Cache write, 32,704 x 32", CANN, 710, _cache_write, 32704, 16, 16, 128),
]


@triton.jit
def gather_states(x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor, WIDTH: tl.constexpr) -> None:
    """Three programs for each row."""
    row, lanes = tl.program_id(0) // 3, tl.program_id(0) % 3 * (WIDTH // 3) + tl.arange(0, WIDTH // 3)
    tl.store(y_ptr + row * WIDTH + lanes, tl.load(x_ptr + tl.load(index_ptr + row) * WIDTH + lanes))


@triton.jit
def transpose_tiles(x_ptr: tl.tensor, y_ptr: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> None:
    """The programs take tiles of 32 x 32 in turn."""
    across, down = WIDTH // 32, HEIGHT // 32
    for tile in range(tl.program_id(0), across * down, tl.num_programs(0)):
        rows, columns = tile // across * 32 + tl.arange(0, 32), tile % across * 32 + tl.arange(0, 32)
        words = tl.load(x_ptr + rows[:, None] * WIDTH + columns[None, :])
        tl.store(y_ptr + columns[:, None] * HEIGHT + rows[None, :], tl.trans(words))


@triton.jit
def gather_turned(x_ptr: tl.tensor, index_ptr: tl.tensor, y_ptr: tl.tensor) -> None:
    """Eight programs for each state, of which each turns half a matrix."""
    state, matrix, half = tl.program_id(0) // 8, tl.program_id(0) // 2 % 4, tl.program_id(0) % 2
    rows, columns = half * 64 + tl.arange(0, 64), tl.arange(0, 128)
    words = tl.load(x_ptr + (tl.load(index_ptr + state) * 4 + matrix) * 16384 + rows[:, None] * 128 + columns[None, :])
    tl.store(y_ptr + (state * 4 + matrix) * 16384 + columns[:, None] * 128 + rows[None, :], tl.trans(words))


def _turned_states(states: int) -> float:
    (x, got), index = torch.randn(2, states, 4, 128, 128), torch.arange(states).flip(0)
    return _priced(lambda: gather_turned[8 * states,](x, index, got), lambda: torch.equal(got, x[index].mT), cores=48)


def _states(rows: int) -> float:
    x, got, index = torch.randn(rows, 9216).half(), torch.empty(rows, 9216).half(), torch.arange(rows).flip(0)
    return _priced(lambda: gather_states[3 * rows,](x, index, got, 9216), lambda: torch.equal(got, x[index]), cores=48)


def _transposed(height: int, width: int) -> float:
    x, got = torch.randn(height, width).half(), torch.empty(width, height).half()
    programs = min(height * width // 1024, model.CORES)
    return _priced(lambda: transpose_tiles[programs,](x, got, height, width), lambda: torch.equal(got, x.T))


@triton.jit
def tiled_slots(
    table_ptr: tl.tensor, positions_ptr: tl.tensor, offsets_ptr: tl.tensor, slots_ptr: tl.tensor,
    requests: int, tokens: int, padded: int, width: int, BLOCK_SIZE: tl.constexpr, TOKENS: tl.constexpr,
) -> None:
    """SPAN programs for each request, and as many more that fill the unused slots."""
    request, lanes = tl.program_id(0) // SPAN, tl.program_id(0) % SPAN * TOKENS + tl.arange(0, TOKENS)
    if request == requests:
        tl.store(slots_ptr + tokens + lanes, -1, lanes < padded - tokens)
    else:
        start, end = tl.load(offsets_ptr + request), tl.load(offsets_ptr + request + 1)
        position = tl.load(positions_ptr + start + lanes, lanes < end - start, 0).to(tl.int32)
        block = tl.load(table_ptr + request * width + position // BLOCK_SIZE)
        tl.store(slots_ptr + start + lanes, block * BLOCK_SIZE + position % BLOCK_SIZE, lanes < end - start)


def _tiled_slots(requests: int, tokens: int = 200, padded: int = 8192) -> float:
    tokens = min(tokens, padded // requests)  # assumed
    table = torch.arange(requests * TABLE_WIDTH, dtype=torch.int32).view(requests, -1).flip(1)
    positions, offsets = torch.arange(tokens).repeat(requests), torch.arange(requests + 1, dtype=torch.int32) * tokens
    got = torch.empty(padded, dtype=torch.int32)
    want = table[:, torch.arange(tokens) // BLOCK_SIZE].flatten() * BLOCK_SIZE + positions % BLOCK_SIZE
    args = table, positions, offsets, got, requests, len(want), padded, TABLE_WIDTH, BLOCK_SIZE, padded // SPAN.value
    return _priced(
        lambda: tiled_slots[(requests + 1) * SPAN.value,](*args),
        lambda: got.tolist() == want.tolist() + [-1] * (padded - len(want)),
    )


def _unseen(name: str, source: str, us: float, price: Callable[..., float], *args: int) -> Replica:
    return Replica(name, source, us, functools.partial(price, *args), fitted=False)


REPLICAS += [
    *(
        _unseen(f"Gather of {rows} x 18 KiB, on a 910C", "FlagGems-vllm#812", us, _states, rows)
        for rows, us in ((1, 1), (4, 2), (16, 5), (32, 8), (64, 15))
    ),
    *(
        _unseen(f"Transpose of {name}, 32 x 32 tiles", "FlagGems#5741", us, _transposed, *shape)
        for name, shape, us in (
            ("16 KiB", (64, 128), 2.35), ("256 KiB", (256, 512), 5.43), ("4 MiB", (1024, 2048), 17.1),
        )
    ),
    *(
        _unseen(f"Slots in tiles, {requests} x 16 programs", "FlagGems-vllm#816", us, _tiled_slots, requests)
        for requests, us in ((1, 8), (16, 25), (128, 154))
    ),
    _unseen("Transposing gather of 64 x [4, 128, 128], taken as float32", "FlagGems-vllm#810", 40, _turned_states, 64),
]
