"""On a device, a kernel finds each bad value that `check=True` refuses, and an error follows with no wait."""

import contextlib

import pytest
import torch

from tests.support import ASCEND, ASCEND_TRITON, GPU, HOME, INTERPRETED, SMALL_ASCEND, as_device, on_tilings, tensor
from tilemove import launch
from tilemove.launch._runtime import backends, reports

pytestmark = [
    on_tilings([ASCEND[0], SMALL_ASCEND] if ASCEND_TRITON else [INTERPRETED, GPU[0]]),
    pytest.mark.usefixtures("tiling"),
]
TABLE, OFFSETS = [[2, 0], [1, -1]], [0, 3, 4]


def data(*shape):
    return tensor(torch.arange(1.0, 1 + torch.Size(shape).numel()).view(shape).tolist())


def written(operator, *args, **keywords):
    """Return all the tensors of a call that writes some."""
    operator(*args, **keywords)
    return [arg for arg in args if torch.is_tensor(arg)]


def step(check, lengths=(3, 1), table=TABLE, tokens=torch.int64, sampled=(7, 8)):
    state = tensor([0, 0], dtype=tokens), tensor(sampled), tensor([0, 0]), tensor(lengths), tensor([0, 0])
    return written(launch.advance_step, *state, tensor(table), 2, 2, 2, check=check)


def draft(check, positions=(0, 1, 0, 0), accepted=(1, 0), sampled=((7, 8), (9, -1)), drafts=((5,), (6,))):
    state = tensor([0] * 4, dtype=torch.int32), tensor(sampled), tensor(positions), tensor([0] * 4), tensor([0] * 4)
    extras = {"spec_token": tensor(drafts), "accepted_num": tensor(accepted)}
    return written(launch.advance_step, *state, tensor(TABLE), 2, 2, 2, **extras, check=check)


def repeat(check, counts=(2, 0, 1), size=4):
    return launch.feeds_repeat(data(len(counts), 3), tensor(counts), size, check=check)


def gather(check, index=(2, -1, 2)):
    return launch.gather_rows(data(3, 3), tensor(index), check=check)


def scatter(check, index=(2, -1), rows=3):
    return written(launch.scatter_rows, data(3, 3)[:rows], tensor(index), -data(2, 3), check=check)


def scatter_cache(check, slots=(5, -1)):
    pair = -data(2, 3), -data(2, 2), data(3, 2, 3), data(3, 2, 2)
    return written(launch.scatter_kv_cache, *pair, tensor(slots), check=check)


def gather_cache(check, table=TABLE, offsets=OFFSETS, starts=(1, 0)):
    cache = data(3, 2, 3)
    return launch.gather_kv_cache(
        cache, None, tensor(table), tensor(offsets), 5, seq_starts=tensor(starts), check=check
    )[0]


def copy(check, to=(2, -1, 0), read=(0, 1, -1)):
    return written(launch.copy_rows, data(3, 9), tensor(to), -data(4, 9), tensor(read), check=check)


def pad(check, offsets=OFFSETS):
    return launch.jagged_to_padded(data(5, 3), tensor(offsets), 2, check=check)


def unpad(check, offsets=OFFSETS):
    return launch.padded_to_jagged(data(len(offsets) - 1, 2, 3), tensor(offsets), 5, check=check)


def roll(check, offsets=OFFSETS):
    return launch.roll(data(5, 3), 1, 0, offsets=tensor(offsets), check=check)


def ranges(check, offsets=OFFSETS, starts=(4, 9)):
    out = tensor([0] * 5, dtype=torch.int32)
    return launch.ragged_range(tensor(offsets), 5, starts=tensor(starts), check=check, out=out)


def slots(check, table=TABLE, positions=(0, 1, 3, 1, 99), offsets=OFFSETS, rows=(0, 1)):
    return launch.slot_mapping(tensor(table), tensor(positions), tensor(offsets), 2, rows=tensor(rows), check=check)


def read_segments(check, offsets=OFFSETS, rows=(1, -1), starts=(1, 99)):
    return launch.gather_segments(
        data(2, 4, 3), tensor(offsets), 5, rows=tensor(rows), starts=tensor(starts), check=check
    )


def write_segments(check, offsets=OFFSETS, rows=(1, -1), starts=(2, 99), lengths=(2, 1)):
    indexes = {"rows": tensor(rows), "starts": tensor(starts), "lengths": tensor(lengths)}
    return written(launch.scatter_segments, data(2, 4, 3), tensor(offsets), -data(5, 3), **indexes, check=check)


# By default, each has padding, a negative index or an unused table entry, where its operator allows one.
CALLS = {
    step: "advance_step", draft: "advance_step", repeat: "feeds_repeat", gather: "gather_rows", scatter: "scatter_rows",
    scatter_cache: "scatter_kv_cache", gather_cache: "gather_kv_cache", copy: "copy_rows", pad: "jagged_to_padded",
    unpad: "padded_to_jagged", roll: "roll", ranges: "ragged_range", slots: "slot_mapping",
    read_segments: "gather_segments", write_segments: "scatter_segments",
}
OFFSET_NAMES = {gather_cache: "cu_seq_lens", slots: "query_start_loc"}
BAD = [
    (step, {"lengths": (4, 1)}, "seq_lens"), (step, {"lengths": (-1, 1)}, "seq_lens"),
    (step, {"lengths": (3, 2)}, "block_tables"), (step, {"tokens": torch.int32, "sampled": (7, 2**31)}, "input_tokens"),
    (draft, {"positions": (0, 2, 0, 0)}, "input_positions"), (draft, {"accepted": (1, 1)}, "block_tables"),
    (draft, {"accepted": (1, -1)}, "accepted_num"), (draft, {"sampled": ((7, 8), (-1, 9))}, "sampled_token_ids"),
    (draft, {"drafts": ((5,), (2**31,))}, "input_tokens"),
    (repeat, {"counts": (2, -1, 1)}, "repeats"), (repeat, {"counts": (2, 2, 1)}, "repeats"),
    (repeat, {"counts": (2, 2**62, 2**62)}, "repeats"),
    (repeat, {"counts": (*[1] * 1500, -1), "size": 1600}, "repeats"),
    (repeat, {"counts": (*[1] * 1500, 101), "size": 1600}, "repeats"),
    (gather, {"index": (2, 3, 0)}, "index"), (gather, {"index": (2**32, 0, 0)}, "index"),
    (scatter, {"index": (3, 0)}, "index"), (scatter, {"index": (0, -1), "rows": 0}, "index"),
    (scatter_cache, {"slots": (6, 0)}, "slot_mapping"),
    (gather_cache, {"starts": (2, 0)}, "seq_starts"), (gather_cache, {"starts": (-1, 0)}, "seq_starts"),
    (gather_cache, {"starts": (1, 2)}, "block_tables"), (gather_cache, {"table": [[2, 3], [1, 0]]}, "block_tables"),
    (copy, {"to": (3, 1, 0)}, "target_index"), (copy, {"read": (0, 1, 4)}, "source_index"),
    (ranges, {"starts": (2**31 - 2, 0)}, "starts"),
    (slots, {"positions": (0, 1, 4, 1, 0)}, "positions"), (slots, {"positions": (0, -1, 3, 1, 0)}, "positions"),
    (slots, {"positions": (0, 1, 3, 2, 0)}, "block_tables"), (slots, {"rows": (0, 2)}, "rows"),
    *((call, {"rows": (2, -1)}, "rows") for call in (read_segments, write_segments)),
    *((call, {"starts": (start, 0)}, "starts") for call in (read_segments, write_segments) for start in (3, -1)),
    *(
        # Every request has these positions, so bad offsets are the only fault.
        (call, {"offsets": offsets} | ({"positions": (0, 1, 0, 1, 0)} if call is slots else {}),
         OFFSET_NAMES.get(call, "offsets"))
        for call in (gather_cache, pad, unpad, roll, ranges, slots, read_segments, write_segments)
        for offsets in ([0, 3, 2], [-1, 2, 3], [2, 5, 6])
    ),
    (pad, {"offsets": [*[0] * 900, 3, 2, *[4] * 900]}, "offsets"),
]


@pytest.fixture(autouse=True)
def on_a_device(tiling):
    if HOME.type == "cuda":
        pytest.skip("a device-side assert would end this process's use of the GPU")
    with as_device():
        yield
    with contextlib.suppress(ValueError):
        launch.synchronize()


def as_lists(results):
    return [each.tolist() for each in (results if isinstance(results, list) else [results])]


def on_the_references(call, **values):
    with backends.forced(backends.TORCH):
        return as_lists(call(False, **values))


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_padding_negative_indices_and_unused_entries_raise_nothing(call):
    assert as_lists(call(None)) == on_the_references(call)
    launch.synchronize()


@pytest.mark.parametrize(
    ("call", "values", "argument"), BAD, ids=lambda value: getattr(value, "__name__", str(value)[:40])
)
def test_the_default_gives_an_error_and_unchecked_calls_their_defined_results(call, values, argument):
    with pytest.raises(ValueError):
        call(True, **values)
    got = as_lists(call(False, **values))
    launch.synchronize()
    if values.get("offsets") != [0, 3, 2]:  # offsets that decrease give a row any segment that holds it
        assert got == on_the_references(call, **values)
    is_npu = backends.for_device(HOME).is_npu
    with pytest.raises(ValueError if is_npu else Exception, match=rf"{CALLS[call]}: .*{argument}") as raised:
        call(None, **values)
        launch.synchronize()
    assert not is_npu or "check=True" in str(raised.value)
    launch.synchronize()  # it is raised once


@pytest.mark.parametrize("error", [-2, 2**32, -(2**32)], ids=["falls", "past int32", "under int32"])
@pytest.mark.parametrize("entry", [0, 511, 512, 1023, 1024, 1301, 2559, 2560])
def test_one_bad_offset_is_found_among_many(entry, error):
    """Programs share the offsets out, and Ascend compares them in int32."""
    offsets = torch.arange(2561)
    launch.ragged_range(offsets.to(HOME), 2560)
    launch.synchronize()
    offsets[entry] += error
    with pytest.raises(Exception, match=r"ragged_range: .*offsets"):
        launch.ragged_range(offsets.to(HOME), 2560)
        launch.synchronize()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_a_bad_offset_is_found_when_each_program_checks_several_stretches(dtype):
    offsets = torch.zeros(270_000, dtype=dtype)
    launch.ragged_range(offsets.to(HOME), 1)
    launch.synchronize()
    offsets[-1000] = 1
    with pytest.raises(Exception, match=r"ragged_range: .*offsets"):
        launch.ragged_range(offsets.to(HOME), 1)
        launch.synchronize()


@pytest.mark.parametrize(("start", "starts_dtype", "dtype"), [
    (2**63 - 2, torch.int64, torch.int64), (2**31 - 2, torch.int32, torch.int32),
    (-(2**31) - 1, torch.int64, torch.int32),
])
@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_a_position_that_its_dtype_cannot_hold_is_found(start, starts_dtype, dtype, step):
    def positions(start):
        out = tensor([0] * 4 * step, dtype=dtype)[::step]
        launch.ragged_range(tensor([0, 3, 4]), 4, starts=tensor([start, 0], dtype=starts_dtype), out=out)
        launch.synchronize()
        return out.tolist()

    nearest = start - 1 if start > 0 else start + 1
    assert positions(nearest) == [nearest, nearest + 1, nearest + 2, 0]
    with pytest.raises(Exception, match=r"ragged_range: .*starts"):
        positions(start)


def test_a_repeated_target_raises_nothing():
    from tilemove.perf.inspection.ascend.device import racing_writes

    target, is_emulated = data(3, 3), ASCEND_TRITON and HOME.type == "cpu"
    with racing_writes() if is_emulated else contextlib.nullcontext():
        launch.scatter_rows(target, tensor([1, 1]), tensor([[0.0] * 3] * 2))
    launch.synchronize()
    assert target[1].tolist() == [0] * 3


def test_a_later_call_raises_before_it_writes(monkeypatch):
    if not backends.for_device(HOME).is_npu:
        with pytest.raises(Exception, match="gather_rows: index"):  # a GPU's assert needs no later call
            gather(None, (3, 0, 0))
        return
    monkeypatch.setattr(reports, "SECONDS_BETWEEN_POLLS", 0)
    launch.synchronize()
    reports.of_device(backends.for_device(HOME), HOME)._due = 0
    gather(None, (3, 0, 0))
    out = data(4)
    with pytest.raises(ValueError, match=r"gather_rows: index .*check=True"):
        for _ in range(1000):
            out.fill_(7)
            launch.roll(data(4), 1, out=out)
    assert out.tolist() == [7] * 4


def test_sliced_indices_compile_nothing_new(monkeypatch):
    if backends.for_device(HOME).interpret:
        pytest.skip("the interpreter compiles nothing")
    monkeypatch.setattr("tilemove.launch._runtime.variants._logged", compiled := set())
    cache, key, slots, offsets = data(4, 2, 8), data(3, 8), tensor([0, 1, 2, 3, 4, 5]), tensor([0, 0, 0, 1, 3, 3])
    counts = []
    for start in range(3):
        launch.scatter_kv_cache(key, None, cache, None, slots[start:start + 3])
        launch.gather_rows(cache, slots[start:start + 2].int()[1:])
        launch.jagged_to_padded(key, offsets[start:start + 4], 2)
        counts.append(len(compiled))
    assert counts == [3] * 3
