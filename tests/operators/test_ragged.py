import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.ragged import (
    OUTS,
    counted,
    ragged_range,
    ranges,
    slot_for,
    slot_mapping,
    slots,
)
from tests.segments import (
    EXTREMES,
    FORMS,
    any_index,
    any_offsets,
    assert_one_holder,
    drawn,
    each_form,
    offsets_of,
)
from tests.strategies import tilings
from tests.support import Fenced, each_target, each_tiling, forced_tiling, on_both_paths, tensor
from tilemove import launch

pytestmark = on_both_paths


def test_worked_examples():
    table, positions, offsets = [[5, 2], [7, 3]], [3, 4, 0, 1, 9], [0, 2, 4]
    assert slots(table, positions, offsets, 4, check=True) == [23, 8, 28, 29, -1]
    assert slots(table, positions, offsets, 4, check=True, cp_size=2, cp_rank=1) == [21, -1, -1, 28, -1]
    assert launch.ragged_range(tensor([1, 3, 3, 4], dtype=torch.int32)).tolist() == [0, 0, 1, 0]


@each_tiling
@pytest.mark.parametrize("lengths", [[1500, 0, 0, 2, 70], [1, 0, 2] * 90], ids=["long", "short"])
def test_every_tiling(tiling, lengths):
    offsets, starts = offsets_of(lengths, 2), [start + 2**32 - 9 for start in drawn(len(lengths), 9)]
    size, rows = offsets[-1] + 40, [row - 1 for row in drawn(len(lengths), 4)]
    assert ranges(offsets, size, starts, check=True) == ragged_range(offsets, size, starts)
    call = torch.randint(2**30, (4, 2500)).tolist(), drawn(size, 2500 * 16 - 1), offsets, 16, rows
    assert slots(*call, form=FORMS[0], check=True) == slot_mapping(*call)


@each_target
@each_form
@pytest.mark.parametrize(("block_size", "cp_size", "cp_interleave", "out"), [
    (4, 2, 1, OUTS[1]), (4, 4, 8, OUTS[0]), (3, 3, 2, OUTS[2]), (2**40, 2**40, 2**40, OUTS[3]),
])
def test_unchecked_values_follow_the_formulas(tiling, form, block_size, cp_size, cp_interleave, out):
    table = [[3, 2**24 + 1, 2**31 - 1, -1], EXTREMES[-4:] if form[0] is torch.int64 else [0, 1, 2, 3]]
    positions = [*range(70), *(EXTREMES if form[0] is torch.int64 else [-1]), 2**40 + 1][:80] * 4
    call = table, positions, offsets_of([len(positions) // 4] * 4, -1), block_size, [1, 0, 2, -1]
    options = {"cp_size": cp_size, "cp_rank": 1, "cp_interleave": cp_interleave}
    assert slots(*call, form=form, out=out, **options) == slot_mapping(*call, bits=8 * out[0].itemsize, **options)
    offsets = offsets_of([3] * len(EXTREMES))
    assert ranges(offsets, 30, EXTREMES, form, out) == ragged_range(offsets, 30, EXTREMES, 8 * out[0].itemsize)


@each_target
def test_bit_31_of_an_int64_is_no_sign(tiling):
    assert slots([[5, 7]], [1, 2**32 - 100], [0, 2], 48) == [241, -1]
    assert slots([[2**31 + 1]], [1], [0, 1], 48) == [(2**31 + 1) * 48 + 1]


@each_target
def test_an_int64_table_wider_than_a_span(tiling):
    call = torch.randint(2**40, (1, 2500)).tolist(), drawn(300, 4999), [0, 300], 2
    assert slots(*call, check=True) == slot_mapping(*call)


@pytest.mark.parametrize(("table", "positions", "offsets", "rows"), [
    ([[1]], [], [0, 0], None), ([], [3], [0], None), ([[]], [3], [0, 1], None), ([], [3], [0, 1], [0]),
])
def test_empty_tensors(table, positions, offsets, rows):
    assert slots(table, positions, offsets, 4, rows) == [-1] * len(positions)
    assert ranges(offsets, len(positions), rows) == [0] * len(positions)


@pytest.mark.parametrize(("change", "error", "message"), [
    ({"positions": [0, -1, 0]}, ValueError, r"positions\[1\] is -1; it must not be negative"),
    ({"positions": [8, 0, 0]}, ValueError, r"positions\[0\] is 8, beyond the 2 columns"),
    ({"positions": [0, 4, 0]}, ValueError, r"block_tables\[1, 1\], which is -1 and names no block"),
    ({"positions": [4, 0, 0]}, ValueError, "gives a slot that torch.int32 cannot hold"),
    ({"positions": [[0, 0, 0]]}, ValueError, r"positions must have shape \[T\]"),
    ({"rows": [0, 2]}, ValueError, r"rows\[1\] is 2, but there are only 2 rows"),
    ({"rows": [0]}, ValueError, "rows must have one entry for each"),
    ({"query_start_loc": [0, 2, 1]}, ValueError, "query_start_loc decreases"),
    ({"query_start_loc": [0, 1, 2, 3]}, ValueError, "too few for 3 requests"),
    ({"query_start_loc": None}, TypeError, "query_start_loc must be a tensor"),
    ({"block_tables": ((1,),)}, TypeError, "block_tables must be a tensor, got tuple"),
    ({"block_size": 0}, ValueError, "block_size must be in"), ({"block_size": 4.0}, TypeError, "must be an integer"),
    ({"cp_size": 0}, ValueError, "cp_size must be in"), ({"cp_interleave": 2**63}, ValueError, "cp_interleave must"),
    ({"cp_rank": 1}, ValueError, r"cp_rank must be in \[0, cp_size = 1\)"),
    ({"out": [0.0] * 3}, TypeError, "out must have the result's dtype"),
])
def test_refusals_of_slot_mapping_write_nothing(change, error, message):
    out = Fenced((3,), torch.int32)
    arguments = {"block_tables": [[5, 2**29], [7, -1]], "positions": [0, 0, -9], "query_start_loc": [0, 1, 2]}
    arguments |= {"block_size": 4, "out": out.tensor} | change
    with pytest.raises(error, match=message):
        launch.slot_mapping(**{k: tensor(v) if isinstance(v, list) else v for k, v in arguments.items()}, check=True)
    assert out.unchanged()


@pytest.mark.parametrize(("offsets", "size", "starts", "message"), [
    ([0, 2], 2, [2**31 - 1], "segment 0 counts 2 tokens from 2147483647, which torch.int32 cannot hold"),
    ([0, 3], 2, None, "runs from 0 to 3"), ([], 2, None, "offsets is empty"), ([0, 2], 2, [1, 2], "one entry for each"),
])
def test_refusals_of_ragged_range(offsets, size, starts, message):
    with pytest.raises(ValueError, match=message):
        ranges(offsets, size, starts, out=OUTS[1], check=True)


@given(st.data(), st.integers(0, 300), st.sampled_from(FORMS), st.sampled_from(OUTS))
def test_random_ranges_with_any_values(data, size, form, out):
    offsets, bits = data.draw(any_offsets(size, 20)), 8 * out[0].itemsize
    starts = data.draw(st.none() | st.lists(any_index(9), min_size=len(offsets) - 1, max_size=len(offsets) - 1))
    with forced_tiling(data.draw(tilings())):
        assert ranges(sorted(offsets), size, starts, form, out) == ragged_range(sorted(offsets), size, starts, bits)
        got = ranges(offsets, size, starts, form, out)
    assert_one_holder(got, offsets, size, lambda place, owner: counted(place, owner, starts, bits))


@given(st.data(), st.sampled_from(FORMS), st.sampled_from(OUTS), st.integers(0, 4))
def test_random_slots_with_any_values(data, form, out, width):
    block_size, cp_size, cp_interleave = data.draw(st.sampled_from([(4, 1, 1), (16, 2, 4), (3, 1, 1), (2, 3, 5)]))
    options = {"cp_size": cp_size, "cp_rank": data.draw(st.integers(0, cp_size - 1)), "cp_interleave": cp_interleave}
    positions = data.draw(st.lists(any_index(width * block_size * cp_size), max_size=40)) * 3
    offsets = data.draw(any_offsets(len(positions)))
    table = [data.draw(st.lists(any_index(99), min_size=width, max_size=width)) for _ in offsets]
    rows = data.draw(st.none() | st.lists(any_index(len(table)), min_size=len(offsets) - 1, max_size=len(offsets) - 1))
    with forced_tiling(data.draw(tilings())):
        rising = slots(table, positions, sorted(offsets), block_size, rows, form, out, **options)
        got = slots(table, positions, offsets, block_size, rows, form, out, **options)
    options["bits"] = 8 * out[0].itemsize
    assert rising == slot_mapping(table, positions, sorted(offsets), block_size, rows, **options)
    assert_one_holder(
        got, offsets, len(positions), lambda t, owner: slot_for(positions[t], owner, table, block_size, rows, **options)
    )
