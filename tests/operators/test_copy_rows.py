import contextlib
import itertools
import tracemalloc

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.copy_rows import copy_rows, paged_views
from tests.segments import EXTREMES, FORMS, any_index, each_form, indices
from tests.strategies import layouts, shapes, tilings
from tests.support import (
    DTYPES,
    REFERENCE,
    Fenced,
    Passing,
    as_device,
    assert_same_bits,
    device,
    each_target,
    each_tiling,
    forced_tiling,
    no_new_plans,
    on_ascend,
    on_both_paths,
    on_this_device,
    on_tilings,
    tensor,
    whole_numbers,
    without_plans,
)
from tilemove import launch
from tilemove.launch._runtime import backends

pytestmark = on_both_paths


def random(shape, dtype=torch.float32, layout="contiguous"):
    return Fenced(shape, dtype, layout, random=True)


def check(target_index, source_index, *pairs, form=FORMS[2]):
    """Each pair is a target and its source."""
    targets, sources = zip(*pairs, strict=True)
    want = [target.bytes().clone() for target in targets]
    copy_rows(want, target_index, [source.bytes().clone() for source in sources], source_index)
    target, source = ([f.tensor for f in side] if len(pairs) > 1 else side[0].tensor for side in (targets, sources))
    to, read = (indices(index, form=form) for index in (target_index, source_index))
    assert launch.copy_rows(target, to, source, read, check=False) is None
    for (target, source), wanted in zip(pairs, want, strict=True):
        assert torch.equal(target.bytes(), wanted) and target.fence_intact()
        assert source is target or source.unchanged()


def in_runs(count, among):
    """Distinct rows, the last among them, in runs of up to 5; a few are none."""
    rows = [row for run in torch.arange(among).split(5)[::-1] for row in run.tolist()][:count]
    rows[1], rows[count // 2] = -1, -7
    return rows


@each_tiling
@pytest.mark.parametrize(("count", "rows", "dtype", "layout", "sides"), [
    (200, [(2, 24), (7,)], torch.half, "contiguous", "both"), (300, [()], torch.int64, "stepped", "source"),
    (90, [(3, 5)], torch.uint8, "padded", "source"), (5, [(9001,), (3,)], torch.float32, "contiguous", "both"),
    (70, [(64,), (3,)], torch.float32, "offset", "target"),
])
def test_every_tiling(tiling, count, rows, dtype, layout, sides):
    pairs = [(random((count + 2, *row), dtype), random((count + 3, *row), dtype, layout)) for row in rows]
    read = None if sides == "target" else in_runs(count, count + 3)[::-1]
    check(None if sides == "source" else in_runs(count, count + 2), read, *pairs)


@on_ascend
def test_the_taller_tiles_of_a_long_read(tiling):
    count = 2048 * backends.for_device(device()).cores + 70
    cache, read, index = whole_numbers(999, 3), torch.full((count, 3), 99.0).to(device()), torch.randint(999, (count,))
    index[[5, -1]] = -1
    launch.copy_rows(read, None, cache, index.to(device()))
    assert torch.equal(read.cpu(), cache.cpu()[index].where(index[:, None] >= 0, 99))


@each_target
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_a_pair_of_caches_with_themselves(tiling, layout):
    caches = random((50, 3, 4), torch.half, layout), random((51, 5), torch.int32, layout)
    check(in_runs(20, 50), [*range(18), 3, -1], *zip(caches, caches, strict=True))


@each_target
@each_form
def test_unchecked_indices_beyond_either_tensor_are_skipped(tiling, form):
    pairs = [(random((rows, 9)), random((others, 9))) for rows, others in ((16, 5), (14, 7))]
    check([14, 0, 1, 2, 2**31 - 1, 13], [0, 5, 6, 2**31 - 1, 1, 4], *pairs, form=form)
    if form[0] is torch.int64:
        pairs = [(random((rows, 9)), random((others, 9))) for rows, others in ((16, 5), (14, 7))]
        check([*EXTREMES, *range(12)], [*[1] * len(EXTREMES), *EXTREMES, 2], *pairs)


@each_target
def test_a_write_and_a_read_through_views_that_overlap(tiling):
    pool, new, slots = whole_numbers(32, 2, 8), whole_numbers(2, 5, 2, 8).unbind(), tensor([16, 17, 18, 19, 1])
    want, read = pool.clone(), torch.zeros(2, 5, 2, 8).to(device())
    copy_rows(paged_views(want), slots, new, None)
    launch.copy_rows(paged_views(pool), slots, new, None, check=True)
    launch.copy_rows(read.unbind(), None, paged_views(pool), slots, check=True)
    assert torch.equal(pool, want) and torch.equal(read, torch.stack(new))


def test_empty_tensors():
    check([], [], (random((3, 2)), random((3, 2))))
    check([0, 1], [0, 1], (random((3, 2)), random((0, 2))))
    check([0, 1], [1, 2], (random((3, 0)), random((2, 0))), (random((3, 2)), random((3, 2))))


def test_views_write_their_logical_values():
    cache = torch.randn(3, 2, dtype=torch.complex64).to(device())
    want = torch.stack([cache[0], cache[0].conj(), cache[0]])
    launch.copy_rows(cache, tensor([1]), cache.conj(), tensor([0]))
    launch.copy_rows(cache.conj(), tensor([2]), cache.conj(), tensor([0]))
    assert_same_bits(cache, want)


@each_target
def test_offsets_past_32_bits(tiling):
    cache = torch.empty_strided((3, 5), (2**30 + 16, 1), dtype=torch.uint8, device=device())
    cache.copy_(torch.arange(15).view(3, 5))
    for to, read in ((0, 2), (2, 1)):
        launch.copy_rows(cache, tensor([to], dtype=torch.int32), cache, tensor([read], dtype=torch.int32))
    assert cache[:, 0].tolist() == [10, 5, 5]


def test_one_plan_serves_caches_with_themselves_and_no_other_call():
    def fork(cache, source, count):
        want = cache.clone()
        want[:count] = source[10:10 + count]
        launch.copy_rows(cache, tensor(range(count)), source, tensor(range(10, 10 + count)), check=False)
        assert torch.equal(cache, want)

    with without_plans():
        for count, cache in zip((5, 6), whole_numbers(2, 20, 4), strict=True):
            fork(cache, cache, count)
        with no_new_plans():
            fork(cache := whole_numbers(20, 4), cache, 7)
        fork(cache, whole_numbers(20, 4), 7)


@pytest.mark.parametrize(("call", "error", "message"), [
    (lambda t, s, i: (t, None, s, None), ValueError, "both None"),
    (lambda t, s, i: (t, i, s, i[:1]), ValueError, "target_index has 2 entries, but source_index has 1"),
    (lambda t, s, i: (t[:1], None, s, i), ValueError, "target has 1 rows and no index, so it is too short for 2"),
    (lambda t, s, i: ((t[:3], t[3:]), i, (s, s[:1]), None), ValueError, "second_source has 1 rows and no index"),
    (lambda t, s, i: (t, i, s[:, :2], i), ValueError, r"source must have shape \[n, 4\], to match target"),
    (lambda t, s, i: (t, i, s.half(), i), TypeError, "source must have target's dtype"),
    (lambda t, s, i: (t[0, 0], i, s, i), ValueError, "0-d"),
    (lambda t, s, i: ((t, t), i, s, i), ValueError, "only source is single"),
    (lambda t, s, i: ((t, t, t), i, s, i), TypeError, "target must be a tensor or a pair of tensors"),
    (lambda t, s, i: (t, i.float(), s, i), TypeError, "target_index must have dtype int32 or int64"),
    (lambda t, s, i: (t, i, s, i[None]), ValueError, r"source_index must have shape \[M\]"),
    (lambda t, s, i: (t, i + 5, s, i), ValueError, r"target_index\[1\] is 6, but there are only 6 rows in target"),
    (lambda t, s, i: ((t[:3], t[3:]), i, (s, s[:1]), i), ValueError, r"source_index\[1\] is 1, but there are only 1"),
    (lambda t, s, i: (t, i * 0, s, i), ValueError, "target_index holds 0 twice"),
    (lambda t, s, i: ((t, t[1:]), i, (s, s), i), ValueError, "row 1 of target .* second_target that is written"),
    (lambda t, s, i: (t[:1].expand(6, 4), i, s, i), ValueError, "target overlaps itself"),
    (lambda t, s, i: (t, t.view(torch.int32)[5], s, None), ValueError, "target overlaps target_index"),
    (lambda t, s, i: (t, i, s.clone().requires_grad_(), i), RuntimeError, "but source requires grad"),
])
def test_refusals_write_nothing(call, error, message):
    target, source = random((6, 4)), random((5, 4))
    with pytest.raises(error, match=message):
        launch.copy_rows(*call(target.tensor, source.tensor, tensor([0, 1])), check=True)
    assert target.unchanged() and source.unchanged()


def test_what_is_skipped_or_copied_onto_itself_does_not_clash():
    cache = tensor([6, 7, 8, 9])
    with Passing():
        launch.copy_rows(cache, tensor([0, 0, 1, 2, -1]), cache, tensor([3, -1, 1, -1, 0]), check=True)
    assert cache.tolist() == [9, 7, 8, 9]


@on_tilings([REFERENCE])
@pytest.mark.parametrize("same_layout", [False, True])
def test_random_views_of_one_buffer_are_refused_if_and_only_if_a_byte_is_written_twice(tiling, same_layout):
    def choice(*options):
        return options[torch.randint(len(options), ())]

    def view(buffer, layout):
        return buffer.view(layout[0]).as_strided((6, 2), *layout[1:])

    def used(layout, row):
        dtype, strides, offset = layout
        elements = (offset + row * strides[0] + column * strides[1] for column in range(2))
        return [element * dtype.itemsize + byte for element in elements for byte in range(dtype.itemsize)]

    verdicts = []
    for _ in range(150):
        dtypes = [choice(torch.uint8, torch.int16) for _ in range(choice(1, 2))]
        each = [(dtype, choice((2, 1), (1, 6), (5, 2)), choice(0, 1, 4, 30, 60)) for dtype in dtypes * 2]
        targets = each[:len(dtypes)]
        sources = targets if same_layout else each[len(dtypes):]
        to, read = torch.randperm(6)[:2].tolist(), torch.randint(6, (2,)).tolist()
        pairs = zip(targets, sources, strict=True)
        moves = [(used(y, a), used(x, b)) for y, x in pairs for a, b in zip(to, read, strict=True)]
        clashes = any({*move[0]} & {*other[0]} for move, other in itertools.combinations(moves, 2))
        buffer = torch.randint(256, (200,), dtype=torch.uint8)
        target, source = ([*(view(buffer, layout) for layout in side), None][:2] for side in (targets, sources))
        want, call = buffer.clone(), (target, torch.tensor(to), source, torch.tensor(read))
        if clashes:
            with pytest.raises(ValueError, match="shares memory"):
                launch.copy_rows(*call)
        else:
            for written, bytes_read in moves:
                want[written] = buffer[bytes_read]
            launch.copy_rows(*call)
        assert torch.equal(buffer, want)
        verdicts.append(clashes)
    assert 5 < sum(verdicts) < 130


@on_tilings([REFERENCE])
def test_the_check_of_a_column_major_cache_takes_little_memory(tiling):
    """Each element is a run of its own, and the keys and values interleave."""
    cache = torch.randint(256, (16384, 2, 128), dtype=torch.uint8).permute(1, 2, 0)
    want, written, read = cache.clone(), torch.arange(64), torch.arange(64, 128)
    want[:, written] = want[:, read]
    tracemalloc.start()
    try:
        launch.copy_rows(tuple(cache), written, tuple(cache), read, check=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= 32 << 20 and torch.equal(cache, want)


@given(st.data(), shapes(3, 200), shapes(2, 60), st.sampled_from([(0, 1), (0,), (1,)]))
def test_random_calls_with_any_indices(data, first_row, second_row, indexed):
    pieces = data.draw(st.lists(st.tuples(any_index(30), any_index(30), st.integers(1, 9)), max_size=9))
    moves = {min(to + k, 2**63 - 1): min(read + k, 2**63 - 1) for to, read, length in pieces for k in range(length)}
    indexes = [list(index) if side in indexed else None for side, index in enumerate((moves, moves.values()))]
    with forced_tiling(data.draw(tilings())):
        pairs = []
        for row in (first_row, second_row)[:data.draw(st.integers(1, 2))]:
            dtype = data.draw(st.sampled_from(DTYPES))
            sizes = [(data.draw(st.integers(0, 3)) + (len(moves) if index is None else 28), *row) for index in indexes]
            pairs.append([random(size, dtype, data.draw(layouts(size, not k))) for k, size in enumerate(sizes)])
        check(*indexes, *pairs, form=data.draw(st.sampled_from(FORMS)))


@each_target
@pytest.mark.parametrize("is_device", [False, True])
@pytest.mark.parametrize(("to", "read"), [([1, 2, 3], [0, 1, 2]), ([0, 4, -1], [4, 0, 2]), ([1, 2, 0], [0, -1, 1])])
def test_chains_and_swaps_within_a_cache_read_first(tiling, is_device, to, read):
    caches = whole_numbers(6, 40), whole_numbers(6, 3, 2).half()
    want, kept = [cache.clone() for cache in caches], [(t, s) for t, s in zip(to, read, strict=True) if min(t, s) >= 0]
    for cache in want:
        cache[[t for t, _ in kept]] = cache[[s for _, s in kept]]
    with as_device() if is_device and tiling is not REFERENCE else contextlib.nullcontext():
        launch.copy_rows(caches, tensor(to), caches, tensor(read))
    assert all(map(torch.equal, caches, want))


@each_target
def test_views_that_overlap_by_columns_read_first(tiling):
    cache = whole_numbers(6, 4)
    want = cache.clone()
    want[:2, 1:] = cache[:2, :3]
    launch.copy_rows(cache[:, 1:], tensor([0, 1]), cache[:, :3], tensor([0, 1]))
    assert torch.equal(cache, want)


@on_this_device
def test_only_a_copy_that_may_overlap_takes_a_second_launch(tiling):
    cache, other, index = whole_numbers(6, 4), whole_numbers(6, 4), tensor([0, 1])
    for source, check, wanted in ((cache, None, 2), (cache, False, 1), (other, None, 1), (cache[:], None, 2)):
        with launch.explain() as launches:
            launch.copy_rows(cache, index + 2, source, index, check=check)
        assert len(launches) == wanted
