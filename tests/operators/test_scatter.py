import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.scatter import scatter_kv_cache, scatter_rows
from tests.segments import EXTREMES, FORMS, any_index, each_form, indices, racing_writes
from tests.strategies import layouts, shapes, tilings
from tests.support import (
    DTYPES,
    LAYOUTS,
    Fenced,
    assert_same_bits,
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


def random(shape, dtype=torch.float32, layout="contiguous"):
    return Fenced(shape, dtype, layout, random=True)


def check(slots, *pairs, form=FORMS[2]):
    """Each pair is a source and a target, which has one axis more if it is a cache."""
    (key, key_cache), (value, value_cache) = pairs[0], pairs[1] if len(pairs) > 1 else (None, None)
    want = [target.bytes().clone() for _, target in pairs]
    if len(key.shape) == len(key_cache.shape):
        scatter_rows(want[0], slots, key.bytes())
        assert launch.scatter_rows(key_cache.tensor, indices(slots, form=form), key.tensor, check=False) is None
    else:
        scatter_kv_cache(key.bytes(), value and value.bytes(), want[0], value and want[1], slots)
        tensors = [fence and fence.tensor for fence in (key, value, key_cache, value_cache)]
        assert launch.scatter_kv_cache(*tensors, indices(slots, form=form), check=False) is None
    for (source, target), wanted in zip(pairs, want, strict=True):
        assert torch.equal(target.bytes(), wanted) and target.fence_intact() and source.unchanged()


def paged_slots(count, blocks, block_size):
    """A sequence that starts inside a block, with some padding and a near miss of a run."""
    slots = (torch.randperm(blocks)[:, None] * block_size + torch.arange(block_size)).flatten()[1:count + 1].tolist()
    slots[2], slots[-1], slots[count // 2] = slots[-1], slots[2], -1
    return slots


@each_tiling
@pytest.mark.parametrize(("count", "block_size", "key_row", "value_row", "dtype", "layout"), [
    (150, 16, (2, 64), (2, 64), torch.half, "contiguous"), (70, 24, (512,), (64,), torch.bfloat16, "padded"),
    (700, 5, (), (3,), torch.int64, "stepped"), (5, 1, (9001,), None, torch.float32, "contiguous"),
])
def test_every_tiling(tiling, count, block_size, key_row, value_row, dtype, layout):
    blocks = count // block_size + 3
    rows = [row for row in (key_row, value_row) if row is not None]
    pairs = [(random((count + 2, *row), dtype), random((blocks, block_size, *row), dtype, layout)) for row in rows]
    check(paged_slots(count, blocks, block_size), *pairs)


@each_target
def test_keys_and_values_that_are_transposed_matrices_of_different_sizes(tiling):
    pairs = [
        (random((5, down, across), torch.half, ([down * across, 1, down], 0)), random((3, 2, down, across), torch.half))
        for down, across in ((40, 17), (33, 50))
    ]
    check([4, -1, 0, 5, 2], *pairs)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check([2, -1, 0], (random((3, 5), dtype), random((4, 5), dtype)))
    keys = random((2, 2), torch.uint8), random((2, 3, 2), torch.uint8)
    check([5, 0], keys, (random((2,), dtype), random((2, 3), dtype)))


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_on_either_side(tiling, layout):
    check([2, 3, -1, 0], (random((4, 3, 4), layout=layout), random((5, 3, 4))))
    check([2, 3, 4, -1, 0], (random((5, 3, 4)), random((2, 3, 3, 4), layout=layout)))


@each_target
@each_form
def test_unchecked_indices_beyond_the_rows_are_skipped(tiling, form):
    check([5, 6, 7, 2**31 - 1, 1], (random((5, 9)), random((2, 3, 9), layout="padded")), form=form)
    check([1, *EXTREMES], (random((12, 9)), random((6, 9))), form=form)


@each_target
def test_a_repeated_index_takes_each_byte_from_one_of_its_rows(tiling):
    rows, target = random((300, 40)), random((3, 40))
    with racing_writes():
        launch.scatter_rows(target.tensor, tensor([0, 2] * 150), rows.tensor, check=False)
    assert all((rows.bytes()[k::2] == target.bytes()[2 * k]).any(0).all() for k in (0, 1))
    assert torch.equal(target.bytes()[1], target._bytes(target.before)[1]) and target.fence_intact()


def test_empty_tensors():
    check([], (random((0, 2)), random((3, 2))))
    check([0, -1], (random((2, 2)), random((0, 2))))
    check([1, 2], (random((2, 0)), random((2, 2, 0))), (random((2, 3)), random((2, 2, 3))))


@each_target
def test_views_write_their_logical_values(tiling):
    rows = torch.randn(2, 3, dtype=torch.complex64).to(device())
    for source, target in ((rows.conj(), torch.zeros_like(rows)), (rows, torch.zeros_like(rows).conj())):
        launch.scatter_rows(target, tensor([1, 0]), source)
        assert_same_bits(target, source.resolve_conj().flip(0))


@each_target
def test_offsets_past_32_bits(tiling):
    cache = torch.empty_strided((3, 2, 5), (2**31 + 16, 8, 1), dtype=torch.uint8, device=device()).zero_()
    rows = torch.randint(256, (2, 5), dtype=torch.uint8).to(device())
    launch.scatter_kv_cache(rows, None, cache, None, tensor([5, 2], dtype=torch.int32))
    assert torch.equal(cache[2, 1], rows[0]) and torch.equal(cache[1, 0], rows[1])


@pytest.mark.parametrize(("change", "error", "message"), [
    (lambda t: {"slot_mapping": tensor([0, 6])}, ValueError, r"slot_mapping\[1\] is 6, but there are only 6 slots"),
    (lambda t: {"slot_mapping": tensor([4, 4])}, ValueError, "slot_mapping holds 4 twice"),
    (lambda t: {"slot_mapping": tensor([0, 1, 2])}, ValueError, r"key must have shape \(3, 4\), or more rows"),
    (lambda t: {"slot_mapping": tensor([[0, 1]])}, ValueError, r"slot_mapping must have shape \[T\]"),
    (lambda t: {"slot_mapping": [0, 1]}, TypeError, "slot_mapping must be a tensor, got list"),
    (lambda t: {"key": None}, TypeError, "key must be a tensor, got NoneType"),
    (lambda t: {"value": None}, ValueError, "go together, but value is None"),
    (lambda t: {"value_cache": None}, ValueError, "value_cache is None"),
    (lambda t: {"value": t["value"].half()}, TypeError, "value must have value_cache's dtype"),
    (lambda t: {"value": t["value"][:, :2]}, ValueError, "value must have shape"),
    (lambda t: {"value_cache": t["value_cache"][:1]}, ValueError, "must have key_cache's blocks and B"),
    (lambda t: {"key_cache": t["key_cache"][0, 0]}, ValueError, r"key_cache must have shape \[blocks, B, ...\]"),
    (lambda t: {"key_cache": t["key_cache"][:, :0]}, ValueError, "B >= 1"),
    (lambda t: {"value_cache": t["key_cache"]}, ValueError, "key_cache overlaps value_cache"),
    (lambda t: {"value": t["key_cache"][0]}, ValueError, "key_cache overlaps value in"),
    (lambda t: {"key_cache": t["key_cache"][:1].expand(2, 3, 4)}, ValueError, "key_cache overlaps itself"),
    (lambda t: {"value": t["value"].clone().requires_grad_()}, RuntimeError, "but value requires grad"),
])
def test_refusals_write_nothing(change, error, message):
    fences = {"key": random((2, 4)), "value": random((2, 4))}
    fences |= {"key_cache": random((2, 3, 4)), "value_cache": random((2, 3, 4))}
    tensors = {name: fence.tensor for name, fence in fences.items()} | {"slot_mapping": tensor([0, 5])}
    with pytest.raises(error, match=message):
        launch.scatter_kv_cache(**tensors | change(tensors), check=True)
    assert all(fence.unchanged() for fence in fences.values())


@pytest.mark.parametrize(("target", "index", "rows", "message"), [
    ([7, 8], [0, 0], [1, 2], "index holds 0 twice"), ([7, 8], [2], [1], r"index\[0\] is 2"),
    ([7, 8], [0], [1, 2], r"rows must have shape \(1,\), got"), (7, [0], [1], "0-d"), ([7], [0], 1, "rows must have"),
])
def test_refusals_of_scatter_rows(target, index, rows, message):
    with pytest.raises(ValueError, match=message):
        launch.scatter_rows(tensor(target), tensor(index), tensor(rows), check=True)


def test_versions_parameters_and_inference_mode():
    target, rows = torch.nn.Parameter(whole_numbers(2)), whole_numbers(2)
    with torch.no_grad():
        launch.scatter_rows(target, tensor([1, 0]), rows)
    assert torch.equal(target, rows.flip(0)) and (target._version, rows._version) == (1, 0)
    with torch.inference_mode():
        made_there = whole_numbers(2)
    launch.scatter_rows(made_there, tensor([0, 1]), rows)
    assert torch.equal(made_there, rows)


@given(st.data(), shapes(3, 200), shapes(2, 60), st.integers(0, 6), st.sampled_from([None, 1, 3, 16]))
def test_random_calls_with_any_indices(data, key_row, value_row, blocks, block_size):
    leading = (blocks * 5,) if block_size is None else (blocks, block_size)
    pieces = data.draw(st.lists(st.tuples(any_index(math.prod(leading)), st.integers(1, 9)), max_size=9))
    slots = list(dict.fromkeys(min(first + k, 2**63 - 1) for first, length in pieces for k in range(length)))
    with forced_tiling(data.draw(tilings())):
        pairs = []
        for row in (key_row, value_row)[:1 + bool(block_size and data.draw(st.booleans()))]:
            dtype, source, target = data.draw(st.sampled_from(DTYPES)), (len(slots), *row), (*leading, *row)
            pairs.append((
                random(source, dtype, data.draw(layouts(source))),
                random(target, dtype, data.draw(layouts(target, writable=True))),
            ))
        check(slots, *pairs, form=data.draw(st.sampled_from(FORMS)))
