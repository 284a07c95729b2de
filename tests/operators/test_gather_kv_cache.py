import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.gather_kv_cache import batch, gather_kv_cache, slot_of
from tests.segments import (
    EXTREMES,
    FORMS,
    any_index,
    any_offsets,
    assert_one_holder,
    each_form,
    indices,
    offsets_of,
    rising_offsets,
)
from tests.strategies import check_anywhere, shapes, tilings
from tests.support import (
    DTYPES,
    LAYOUTS,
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


def call(table, offsets, size, starts=None, form=FORMS[2]):
    """Of the keys alone."""

    def ours(cache, out=None):
        return launch.gather_kv_cache(
            cache, None, indices(table, form=form, shape=(len(table), len(table[0]) if table else 0)),
            indices(offsets, form=form), size, seq_starts=indices(starts, form=form), check=False,
            out=None if out is None else (out, None),
        )[0]

    return ours, lambda cache: gather_kv_cache(cache, None, table, offsets, size, starts)[0]


@each_tiling
@pytest.mark.parametrize(("lengths", "cache", "dtype"), [
    ([70, 0, 0, 1, 33], (9, 16, 576), torch.bfloat16), ([3, 1, 0] * 70, (20, 3, 13), torch.float32),
    ([1500, 2], (7, 64), torch.int64), ([2, 1], (2, 2, 9001), torch.float32),
])
def test_every_tiling(tiling, lengths, cache, dtype):
    check_move(*call(*batch(lengths, *cache[:2])), cache, dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check_move(*call(*batch([4, 2], 3, 2)), (3, 2, 5), dtype, out_layout=None)


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_input_and_as_out(tiling, layout):
    check_move(*call(*batch([4, 2], 3, 2)), (3, 2, 3, 4), layout=layout)
    check_move(*call(*batch([4, 2], 3, 2)), (3, 2, 3, 4), out_layout=layout)


@each_target
@pytest.mark.parametrize(("key_row", "value_row"), [((2, 64), (2, 64)), ((3,), (3000,)), ((0,), (5,)), ((5,), (0,))])
def test_keys_and_values_of_other_shapes_and_dtypes(tiling, key_row, value_row):
    table, offsets, size, starts = batch([20, 0, 7], 6, 4)
    caches = whole_numbers(6, 4, *key_row).half(), whole_numbers(4, 6, *value_row).transpose(0, 1)
    want = gather_kv_cache(*caches, table, offsets, size, starts)
    outs = [Fenced(result.shape, result.dtype, "padded") for result in want]
    for out in (None, tuple(fence.tensor for fence in outs)):
        got = launch.gather_kv_cache(
            *caches, tensor(table), tensor(offsets), size, seq_starts=tensor(starts), check=True, out=out
        )
        assert all(map(torch.equal, got, want)) and (out is None or (got[0] is out[0] and got[1] is out[1]))
    assert all(fence.fence_intact() for fence in outs)


@each_target
@each_form
@pytest.mark.parametrize("block_size", [3, 4])
def test_unchecked_positions_and_entries_outside_give_zeros(tiling, form, block_size):
    starts = [-5, 0, 4, *EXTREMES, 2**63 - 4]
    table = [[1, 0, 2], [3, -1, 2**31 - 1], *[[2, 1, 0]] * (len(starts) - 2)]
    check_move(*call(table, offsets_of([11] * len(starts), -2), 160, starts, form), (3, block_size, 2))


@pytest.mark.parametrize(("table", "offsets", "size", "cache"), [
    ([], [2], 3, (2, 2)), ([[]], [0, 2], 2, (2, 2)), ([[0]], [0, 2], 2, (0, 2, 3)), ([[0]], [0, 0], None, (1, 2)),
    ([[0]], [0, -4], None, (1, 2)),
])
def test_empty_tensors(table, offsets, size, cache):
    check_move(*call(table, offsets, size), cache, out_layout=None)


@pytest.mark.parametrize(("change", "error", "message"), [
    ({"cu_seq_lens": [0, 3, 2]}, ValueError, "cu_seq_lens decreases from 3 to 2 at entry 2"),
    ({"cu_seq_lens": [-1, 3, 4]}, ValueError, r"must stay within \[0, 5\]"),
    ({"cu_seq_lens": [0, 3, 6]}, ValueError, "runs from 0 to 6"),
    ({"cu_seq_lens": [0.0, 1.0, 2.0]}, TypeError, "cu_seq_lens must have dtype"),
    ({"seq_starts": [2, 0]}, ValueError, r"sequence 0 reads 3 positions from 2 on, but block_tables covers \[0, 4\)"),
    ({"seq_starts": [0, -1]}, ValueError, "sequence 1 reads 1 positions from -1"),
    ({"seq_starts": [0, 2]}, ValueError, r"block_tables\[1, 1\], which is -1"),
    ({"seq_starts": [0]}, ValueError, "one entry for each of 2 segments"),
    ({"block_tables": [[2, 3], [1, 1]]}, ValueError, r"block_tables\[0, 1\], which is 3, not in \[0, 3\)"),
    ({"block_tables": [[2, 0]]}, ValueError, "1 rows, too few for 2 sequences"),
    ({"block_tables": [2, 0]}, ValueError, r"block_tables must have shape \[R, W\]"),
    ({"output_size": -1}, ValueError, "output_size must be None or in"),
    ({"value_cache": None}, ValueError, r"out\[1\] must be None if value_cache is None"),
    ({"value_cache": [[1.0, 2.0]] * 3}, TypeError, r"out\[1\] must have the result's dtype"),
    ({"out": 7}, TypeError, "out must be a pair"),
])
def test_refusals_write_nothing(change, error, message):
    outs, cache = [Fenced((5,), torch.int64) for _ in "kv"], [[1, 2], [3, 4], [5, 6]]
    arguments = {"key_cache": cache, "value_cache": cache, "block_tables": [[2, 0], [1, -1]], "cu_seq_lens": [0, 3, 4]}
    arguments |= {"output_size": 5, "seq_starts": [1, 0], "out": tuple(fence.tensor for fence in outs)} | change
    with pytest.raises(error, match=message):
        launch.gather_kv_cache(**{k: tensor(v) if isinstance(v, list) else v for k, v in arguments.items()}, check=True)
    assert all(fence.unchanged() for fence in outs)


def test_the_outs_must_not_overlap_and_there_is_no_gradient():
    cache, out, table, offsets = whole_numbers(1, 2), torch.zeros(2).to(device()), tensor([[0]]), tensor([0, 2])
    with pytest.raises(ValueError, match=r"out\[1\] overlaps out\[0\]"):
        launch.gather_kv_cache(cache, cache, table, offsets, out=(out, out))
    assert not out.any()
    with pytest.raises(RuntimeError, match="but value_cache requires grad"):
        launch.gather_kv_cache(cache, cache.clone().requires_grad_(), table, offsets)
    with pytest.raises(RuntimeError, match="but key_cache has a tangent"):
        torch.func.jvp(lambda cache: launch.gather_kv_cache(cache, None, table, offsets)[0], (cache,), (cache,))


def draw_tables(data, offsets, blocks, block_size):
    count, width = len(offsets) - 1, data.draw(st.integers(0, 5))
    table = [data.draw(st.lists(any_index(blocks), min_size=width, max_size=width)) for _ in range(count)]
    return table, data.draw(st.none() | st.lists(any_index(block_size), min_size=count, max_size=count))


@given(st.data(), shapes(3, 200), st.integers(0, 6), st.sampled_from([1, 3, 16]), st.integers(0, 90))
def test_random_calls_with_any_values(data, row, blocks, block_size, size):
    offsets = data.draw(rising_offsets(size))
    table, starts = draw_tables(data, offsets, blocks, block_size)
    ours, oracle = call(table, offsets, size, starts, data.draw(st.sampled_from(FORMS)))
    check_anywhere(data, ours, oracle, (blocks, block_size, *row))


@given(st.data(), any_offsets(60))
def test_random_offsets_that_decrease(data, offsets):
    table, starts = draw_tables(data, offsets, 5, 16)
    with forced_tiling(data.draw(tilings())):
        got = call(table, offsets, 60, starts)[0](torch.arange(1, 81).view(5, 16).to(device()))

    def row_for(place, owner):
        slot = slot_of(place, owner, table, starts, 5, 16)
        return 0 if slot is None else slot + 1

    assert_one_holder(got.tolist(), offsets, 60, row_for)
