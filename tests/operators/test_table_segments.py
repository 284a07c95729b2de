import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.table_segments import (
    gather_segments,
    partner,
    scatter_segments,
)
from tests.segments import (
    EXTREMES,
    FORMS,
    any_index,
    any_offsets,
    assert_one_holder,
    drawn,
    each_form,
    indices,
    offsets_of,
    racing_writes,
    rising_offsets,
    segments,
)
from tests.strategies import layouts, shapes, tilings
from tests.support import (
    DTYPES,
    Fenced,
    check_move,
    device,
    each_target,
    each_tiling,
    forced_tiling,
    on_both_paths,
    tensor,
    whole_numbers,
)
from tilemove import launch

pytestmark = on_both_paths


def check(shape, offsets, size, dtype=torch.float32, layouts=("contiguous",) * 2, form=FORMS[2], **keywords):
    """Both operators, on a table of `shape` and `size` packed rows, in those `layouts`. No two may share a partner."""
    given, bounds = {name: indices(values, form=form) for name, values in keywords.items()}, indices(offsets, form=form)
    table = Fenced(shape, dtype, layouts[0], random=True)
    values = Fenced((size, *shape[2:]), dtype, layouts[1], random=True)
    want = table.bytes().clone()
    scatter_segments(want, offsets, values.bytes(), **keywords)
    assert launch.scatter_segments(table.tensor, bounds, values.tensor, check=False, **given) is None
    assert torch.equal(table.bytes(), want) and table.fence_intact() and values.unchanged()

    keywords.pop("lengths", None), given.pop("lengths", None)
    check_move(
        lambda table, out: launch.gather_segments(table, bounds, size, check=False, out=out, **given),
        lambda table: gather_segments(table, offsets, size, **keywords), shape, dtype, *layouts,
    )


@each_tiling
@pytest.mark.parametrize(("lengths", "row", "dtype", "names"), [
    ([70, 0, 0, 1, 33], (576,), torch.bfloat16, ["rows", "starts"]), ([2, 1], (9001,), torch.float32, []),
    ([3, 1, 0] * 30, (13,), torch.uint8, ["starts", "lengths"]),
    ([1500, 2, 40], (), torch.int32, ["rows", "starts", "lengths"]),
])
def test_every_tiling(tiling, lengths, row, dtype, names):
    count, offsets = len(lengths), offsets_of(lengths, 3)
    keywords = {
        "rows": [*range(count, 1, -1), -1], "starts": drawn(count, 5),
        "lengths": [2 * length // 3 + k % 3 - 1 for k, length in enumerate(lengths)],
    }
    check((count + 1, max(lengths) + 5, *row), offsets, offsets[-1] + 9, dtype, **{n: keywords[n] for n in names})


@each_target
@pytest.mark.parametrize("layouts", [("transposed", "padded"), ("stepped", "transposed")], ids=str)
def test_layouts_on_either_side(tiling, layouts):
    check((4, 9, 3, 4), [1, 8, 8, 12], 13, torch.half, layouts, rows=[3, 0, 1], starts=[2, 0, 4])


@each_target
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64], ids=str)
def test_a_table_whose_places_are_adjacent(tiling, dtype):
    check((3, 70, 5), [1, 68, 68, 80], 81, dtype, (((350, 1, 70), 0), "contiguous"), rows=[2, 0, 1], starts=[2, 0, 4])


@each_target
@each_form
def test_unchecked_places_with_no_partner_are_zeros_or_skipped(tiling, form):
    far = EXTREMES if form[0] is torch.int64 else [value for value in EXTREMES if -(2**31) <= value < 2**31]
    count, plain = len(far) + 2, [1] * len(far)
    offsets = [-5, *range(3, 3 * count, 3), far[-1]]
    for keywords in (
        {"rows": [*far, count, 0], "starts": [1] * count, "lengths": [2] * count},
        {"rows": list(range(count)), "starts": [*far, 3, -2], "lengths": [3] * count},
        {"rows": list(range(count)), "starts": [*plain, 0, 0], "lengths": [*far, 0, 4]},
    ):
        check((count, 4, 3), offsets, 3 * count + 2, form=form, **keywords)


@each_target
def test_places_that_share_a_partner_mix_their_bytes(tiling):
    table, values = Fenced((2, 3, 9), torch.int32, random=True), Fenced((300, 9), torch.int32, random=True)
    offsets, want = tensor(range(0, 301, 2)), table.bytes().clone()
    with racing_writes():
        launch.scatter_segments(table.tensor, offsets, values.tensor, rows=tensor([1] * 150), check=False)
    assert all((values.bytes()[k::2] == table.bytes()[1, k]).any(0).all() for k in (0, 1))
    want[1, :2] = table.bytes()[1, :2]
    assert torch.equal(table.bytes(), want) and table.fence_intact()


def test_empty_tensors():
    check((0, 3), [0], 2)
    check((0, 3), [0, 2], 2, rows=[0])
    check((2, 0, 3), [0, 1, 2], 2)
    check((2, 3, 0), [0, 1, 2], 2)
    check((2, 3), [0, 0, 0], 0, starts=[0, 0])


@each_target
def test_offsets_past_32_bits(tiling):
    table = torch.empty_strided((2, 4), (2**31 + 16, 1), dtype=torch.uint8, device=device()).zero_()
    offsets, rows = tensor([0, 3], dtype=torch.int32), tensor([1], dtype=torch.int32)
    launch.scatter_segments(table, offsets, tensor([7, 8, 9], dtype=torch.uint8), rows=rows, starts=rows)
    assert table[1].tolist() == [0, 7, 8, 9] and launch.gather_segments(table, offsets, rows=rows).tolist() == [0, 7, 8]


SHARED_REFUSALS = [
    ({"table": [1, 2]}, ValueError, r"table must have shape \[R, W, ...\]"),
    ({"table": [[1, 2, 3]]}, ValueError, "table has 1 rows, too few for 2 segments"),
    ({"offsets": [0.0]}, TypeError, "offsets must have dtype int32 or int64"),
    ({"offsets": [0, 2, 1]}, ValueError, "offsets decreases from 2 to 1"),
    ({"offsets": [0, 2, 4]}, ValueError, r"must stay within \[0, 3\]"),
    ({"rows": [0]}, ValueError, "rows must have one entry for each of 2 segments"),
    ({"rows": [0, 2]}, ValueError, r"rows\[1\] is 2, but there are only 2 rows in table"),
    ({"starts": [[0, 0]]}, ValueError, r"starts must have shape \[S\]"),
    ({"starts": [2, 0]}, ValueError, r"segment 0 has 2 places from 2 on, but table covers \[0, 3\)"),
    ({"starts": [0, -1]}, ValueError, "segment 1 has 1 places from -1 on"),
    ({"starts": [0, 2**63 - 1]}, ValueError, "segment 1 has 1 places"),
]


def arguments(**lists):
    lists = {"table": [[1, 2, 3], [4, 5, 6]], "offsets": [0, 2, 3]} | lists
    return {name: tensor(values) for name, values in lists.items()}


@pytest.mark.parametrize(("change", "error", "message"), SHARED_REFUSALS)
def test_refusals_of_the_gather(change, error, message):
    with pytest.raises(error, match=message):
        launch.gather_segments(**arguments(**change), output_size=3, check=True)


@pytest.mark.parametrize(("change", "error", "message"), [
    *SHARED_REFUSALS,
    ({"values": [7.0, 8.0, 9.0]}, TypeError, "values must have table's dtype"),
    ({"values": [[7], [8], [9]]}, ValueError, r"values must have shape \[n\], to match table"),
    ({"lengths": [1]}, ValueError, "lengths must have one entry for each of 2 segments"),
    ({"rows": [1, 1], "starts": [1, 2]}, ValueError, r"segments 0 and 1 both write table\[1, 2\]"),
])
def test_refusals_of_the_scatter_write_nothing(change, error, message):
    given = arguments(**{"values": [7, 8, 9]} | change)
    before = given["table"].clone()
    with pytest.raises(error, match=message):
        launch.scatter_segments(**given, check=True)
    assert torch.equal(given["table"], before)


@pytest.mark.parametrize(("change", "want"), [
    ({"rows": [1, 0], "starts": [1, 0], "lengths": [1, 1]}, [[9, 2, 3], [4, 7, 6]]),
    ({"rows": [1, 9], "starts": [2, 9], "lengths": [1, -1]}, [[1, 2, 3], [4, 5, 7]]),
    ({"rows": [0, 0], "starts": [0, 1], "lengths": [1, 5]}, [[7, 9, 3], [4, 5, 6]]),
    ({"rows": [-1, 1], "starts": [-9, 0]}, [[1, 2, 3], [9, 5, 6]]),
])
def test_dropped_places_are_never_checked(change, want):
    given = arguments(values=[7, 8, 9], **change)
    launch.scatter_segments(**given, check=True)
    assert given["table"].tolist() == want


def test_the_gather_has_no_gradient():
    with pytest.raises(RuntimeError, match="but table requires grad"):
        launch.gather_segments(whole_numbers(2, 3).requires_grad_(), tensor([0, 2]))


@given(st.data(), shapes(2, 100), st.integers(0, 12), st.integers(0, 40))
def test_random_calls_with_any_values(data, row, width, size):
    offsets = data.draw(rising_offsets(size))
    count = len(offsets) - 1
    keywords = {
        name: data.draw(st.lists(any_index(near), min_size=count, max_size=count, unique=name == "rows"))
        for name, near in (("rows", count + 1), ("starts", width), ("lengths", 9)) if data.draw(st.booleans())
    }
    shape = count + 1, width, *row
    with forced_tiling(data.draw(tilings())):
        both = [data.draw(layouts(own, writable=True)) for own in (shape, (size, *row))]
        dtype, form = data.draw(st.sampled_from(DTYPES)), data.draw(st.sampled_from(FORMS))
        check(shape, offsets, size, dtype, both, form, **keywords)


@given(st.data(), any_offsets(20))
def test_random_offsets_that_decrease(data, offsets):
    shape, values = (len(offsets), 6), torch.arange(1, 21)
    with forced_tiling(data.draw(tilings())):
        table, written = torch.arange(1, 6 * len(offsets) + 1).view(shape), Fenced(shape, torch.int64)
        got = launch.gather_segments(table.to(device()), tensor(offsets), 20, check=False).tolist()
        launch.scatter_segments(written.tensor.zero_(), tensor(offsets), values.to(device()), check=False)
    assert_one_holder(got, offsets, 20, lambda *place: int(table[at]) if (at := partner(shape, *place)) else 0)
    for segment, low, high in segments(offsets, 20):
        row = written.tensor[segment].tolist()
        assert all(value in (0, low + k + 1 if low + k < high else 0) for k, value in enumerate(row))
    assert written.fence_intact()
