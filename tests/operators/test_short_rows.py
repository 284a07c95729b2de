"""What the row movers and the packed batches share: the body for short runs, the segment search and the division."""


import pytest
import torch
from triton.errors import TritonError

from tests.oracles import ragged
from tests.oracles import roll_forms as rolls
from tests.segments import EXTREMES, FORMS, drawn, offsets_of
from tests.support import check_move, device, each_target, kernel_names, on_ascend, tensor
from tilemove import launch
from tilemove.launch._runtime import variants

# Empty segments that fill several windows of offsets, between others in one tile.
SPARSE = offsets_of([2, *[0] * 4500, 1, 3, *[0] * 9000, 1, *[1] * 150], first=1)


@pytest.fixture
def gathered(explained):
    """Fails a test whose calls did not take a kernel for short rows."""
    yield
    assert any("short" in name for name in kernel_names(explained))


def by_index(index):
    return lambda x, **out: launch.gather_rows(x, tensor(index), **out), lambda x: x[index]


@on_ascend
@pytest.mark.parametrize(("shape", "dtype", "layout"), [
    ((30000, 3), torch.uint8, "offset"), ((900, 67), torch.float32, "contiguous"),
    ((2000, 3, 5), torch.half, "channels_last"),
])
def test_rows_far_apart_and_the_last_row(tiling, gathered, shape, dtype, layout):
    check_move(*by_index([shape[0] - 1, *drawn(200, shape[0] - 1), 0]), shape, dtype, layout)


@pytest.fixture
def short_kernels_refused(monkeypatch):
    """Lists the kernels for short rows that were tried, none of which compiles."""
    refused = []

    def build(backend, function, *others, original=variants.build):
        if "short" in function.__name__:
            refused.append(function)
            raise TritonError("ub overflow")
        return original(backend, function, *others)

    monkeypatch.setattr(variants, "build", build)
    return refused


@on_ascend
@pytest.mark.loses_configs
def test_rows_move_as_runs_if_the_kernel_for_short_rows_does_not_compile(tiling, explained, short_kernels_refused):
    check_move(*by_index(drawn(50, 99)), (100, 3))
    assert short_kernels_refused and kernel_names(explained) == ["gather_rows"]


@on_ascend
@pytest.mark.loses_configs
def test_repeats_move_as_boxes_if_their_short_kernel_does_not_compile(tiling, explained, short_kernels_refused):
    counts = torch.randint(3, (1500,))
    check_move(
        lambda x, **out: launch.feeds_repeat(x, tensor(counts.tolist()), int(counts.sum()), **out),
        lambda x: x.repeat_interleave(counts, 0), (1500, 3),
    )
    assert short_kernels_refused and kernel_names(explained)[-1] == "feeds_repeat"


@on_ascend
def test_a_batch_of_repeats_with_padding(tiling, gathered):
    counts = torch.randint(4, (3, 1500))
    counts[1, 700:] = 0
    size = int(counts.sum(1).max()) + 5

    def oracle(x):
        repeated = [rows.repeat_interleave(each, 0) for rows, each in zip(x, counts, strict=True)]
        return torch.stack([torch.cat([rows, rows.new_zeros(size - len(rows), 3)]) for rows in repeated])

    check_move(lambda x, **out: launch.feeds_repeat(x, tensor(counts.tolist()), size, **out), oracle, (3, 1500, 3))


@on_ascend
@pytest.mark.parametrize("fill", [None, 0])
def test_any_shift_of_short_segments(tiling, gathered, fill):
    shifts = [*EXTREMES, 1000003]
    check_move(*rolls.call(shifts, 2, fill, offsets_of([3, 0, 7, 1, 5], 1)), (len(shifts), 2, 19))


@each_target
def test_a_scatter_between_transposed_tensors(tiling):
    rows, target = torch.randn(300, 20).to(device()).T, torch.zeros(300, 30).to(device()).T
    index = torch.randperm(30)[:20].to(device())
    launch.scatter_rows(target, index, rows)
    assert torch.equal(target, torch.zeros_like(target).index_copy(0, index, rows))


@each_target
def test_transposed_values_beside_plain_keys(tiling):
    keys, values = torch.randn(4, 16, 600).to(device()), torch.randn(4, 70, 16).to(device()).mT
    got = launch.gather_kv_cache(keys, values, tensor([[2, 0, 1]]), tensor([0, 40]))
    for rows, cache in zip(got, (keys, values), strict=True):
        assert torch.equal(rows, cache[[2, 0, 1]].flatten(0, 1)[:40])


@each_target
def test_positions_among_thousands_of_empty_segments(tiling):
    starts, size = [2**32 - 1 + k for k in range(len(SPARSE) - 1)], SPARSE[-1] + 2
    assert ragged.ranges(SPARSE, size, starts) == ragged.ragged_range(SPARSE, size, starts)


@each_target
@pytest.mark.parametrize("block_size", [3, 384, 32767])
def test_positions_on_both_sides_of_each_page_boundary(tiling, block_size):
    width = 30000
    columns = [1, 2, 511, 512, 16385, width - 1, width, *drawn(100, width)]
    positions = [column * block_size + near for column in columns for near in (-1, 0)] + [2**31 - 1]
    table, offsets = [[2**31 - 1 - k for k in range(width)]], [0, len(positions)]
    want = ragged.slot_mapping(table, positions, offsets, block_size)
    assert ragged.slots(table, positions, offsets, block_size, form=FORMS[0]) == want
