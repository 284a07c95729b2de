"""What the row movers and the packed batches share: the body for short runs, the segment search and the division."""

from unittest import mock

import pytest
import torch
from triton.errors import TritonError

from tests.operators import test_ragged as ragged
from tests.operators import test_roll_forms as rolls
from tests.segments import EXTREMES, FORMS, drawn, offsets_of
from tests.support import check_move, device, each_target, on_tilings, tensor
from tilemove import launch
from tilemove.launch._runtime import first_call
from tilemove.triton_kernels import ragged as ragged_kernels
from tilemove.triton_kernels.common import row_tiles

on_chip = on_tilings(row_tiles.CONFIGS[:1])
# Empty segments that fill several windows of offsets, between others in one tile.
SPARSE = offsets_of([2, *[0] * 4500, 1, 3, *[0] * 9000, 1, *[1] * 150], first=1)


@pytest.fixture
def gathered():
    """Fails a test whose calls did not take the body for short runs."""
    with mock.patch.object(row_tiles, "_gathered", side_effect=row_tiles._gathered) as spy:
        yield
    assert spy.called


def by_index(index):
    return lambda x, **out: launch.gather_rows(x, tensor(index), **out), lambda x: x[index]


@on_chip
@pytest.mark.parametrize(("shape", "dtype", "layout"), [
    ((30000, 3), torch.uint8, "offset"), ((900, 67), torch.float32, "contiguous"),
    ((2000, 3, 5), torch.half, "channels_last"),
])
def test_rows_far_apart_and_the_last_row(tiling, gathered, shape, dtype, layout):
    check_move(*by_index([shape[0] - 1, *drawn(200, shape[0] - 1), 0]), shape, dtype, layout)


@on_chip
def test_rows_move_as_runs_if_the_body_does_not_compile(tiling, gathered, monkeypatch):
    def build(backend, function, args, original=first_call.build):
        if args["TILE"]["ON_CHIP"]:
            raise TritonError("ub overflow")
        return original(backend, function, args)

    monkeypatch.setattr(first_call, "build", build)
    check_move(*by_index(drawn(50, 99)), (100, 3))


@on_chip
def test_a_batch_of_repeats_with_padding(tiling, gathered):
    counts = torch.randint(4, (3, 1500))
    counts[1, 700:] = 0
    size = int(counts.sum(1).max()) + 5

    def oracle(x):
        repeated = [rows.repeat_interleave(each, 0) for rows, each in zip(x, counts, strict=True)]
        return torch.stack([torch.cat([rows, rows.new_zeros(size - len(rows), 3)]) for rows in repeated])

    check_move(lambda x, **out: launch.feeds_repeat(x, tensor(counts.tolist()), size, **out), oracle, (3, 1500, 3))


@on_chip
@pytest.mark.parametrize("fill", [None, 0])
def test_any_shift_of_short_segments(tiling, gathered, fill):
    shifts = [*EXTREMES, 1000003]
    check_move(*rolls.call(shifts, 2, fill, offsets_of([3, 0, 7, 1, 5], 1)), (len(shifts), 2, 19))


@each_target(row_tiles)
def test_a_scatter_between_transposed_tensors(tiling):
    rows, target = torch.randn(300, 20).to(device()).T, torch.zeros(300, 30).to(device()).T
    index = torch.randperm(30)[:20].to(device())
    launch.scatter_rows(target, index, rows)
    assert torch.equal(target, torch.zeros_like(target).index_copy(0, index, rows))


@each_target(row_tiles)
def test_transposed_values_beside_plain_keys(tiling):
    keys, values = torch.randn(4, 16, 600).to(device()), torch.randn(4, 70, 16).to(device()).mT
    got = launch.gather_kv_cache(keys, values, tensor([[2, 0, 1]]), tensor([0, 40]))
    for rows, cache in zip(got, (keys, values), strict=True):
        assert torch.equal(rows, cache[[2, 0, 1]].flatten(0, 1)[:40])


@each_target(ragged_kernels)
def test_positions_among_thousands_of_empty_segments(tiling):
    starts, size = [2**32 - 1 + k for k in range(len(SPARSE) - 1)], SPARSE[-1] + 2
    assert ragged.ranges(SPARSE, size, starts) == ragged.ragged_range(SPARSE, size, starts)


@each_target(ragged_kernels)
@pytest.mark.parametrize("block_size", [3, 384, 32767])
def test_positions_on_both_sides_of_each_page_boundary(tiling, block_size):
    width = 30000
    columns = [1, 2, 511, 512, 16385, width - 1, width, *drawn(100, width)]
    positions = [column * block_size + near for column in columns for near in (-1, 0)] + [2**31 - 1]
    table, offsets = [[2**31 - 1 - k for k in range(width)]], [0, len(positions)]
    want = ragged.slot_mapping(table, positions, offsets, block_size)
    assert ragged.slots(table, positions, offsets, block_size, form=FORMS[0]) == want
