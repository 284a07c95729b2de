"""Offsets and index tensors for the tests, and the oracles' shared parts."""

import contextlib
import itertools

import pytest
import torch
from hypothesis import strategies as st

from tests.strategies import ANY_INT64
from tests.support import ASCEND_TRITON, HOME, Fenced

EXTREMES = [-(2**63), -(2**32), -(2**31), -2, -1, 2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**62, 2**63 - 1]
# (dtype, layout) of index tensors.
FORMS = [(torch.int32, "contiguous"), (torch.int64, "stepped"), (torch.int64, "contiguous"), (torch.int32, "padded")]
each_form = pytest.mark.parametrize("form", FORMS[:2], ids=["int32", "strided int64"])


def indices(values, like=None, form=FORMS[2], shape=None):
    """An index tensor: on the device of `like`, so that any transform can trace it, or fenced in a `form`."""
    if values is None:
        return None
    if like is not None and form == FORMS[2] and shape is None:
        return torch.tensor(values, dtype=torch.int64, device=like.device)
    source = torch.tensor(values, dtype=torch.int64)
    source = source if shape is None else source.view(shape)
    dtype = form[0] if torch.equal(source.to(form[0]), source) else torch.int64
    return Fenced(source.shape, dtype, form[1]).tensor.copy_(source.to(dtype))


def offsets_of(lengths, first=0):
    return list(itertools.accumulate(lengths, initial=first))


def drawn(count, highest):
    return torch.randint(highest + 1, (count,)).tolist()


def listed(values):
    return values.tolist() if isinstance(values, torch.Tensor) else values


def segments(offsets, length):
    """(segment, its first place, its stop) for clamped offsets."""
    clamped = [min(max(offset, 0), length) for offset in listed(offsets)]
    return [(s, low, high) for s, (low, high) in enumerate(itertools.pairwise(clamped))]


def owners(offsets, length):
    """For each place, what `segments` gives for the one that holds it, or None. The offsets must not decrease."""
    found = [None] * length
    for segment in segments(offsets, length):
        found[segment[1]:segment[2]] = [segment] * (segment[2] - segment[1])
    return found


def taken(x, sources, fill=0):
    """The rows of x that `sources` name, with `fill` for None."""
    filled = torch.cat([x, x.new_full((1, *x.shape[1:]), fill)])
    return filled[torch.tensor([len(x) if source is None else source for source in sources], dtype=torch.int64)]


def any_index(near):
    return st.integers(-1, near) | st.integers(0, max(near - 1, 0)) | st.sampled_from(EXTREMES) | ANY_INT64


def any_offsets(length, most=8):
    """Any values, in any order."""
    return st.lists(any_index(length), min_size=1, max_size=most)


def rising_offsets(length, most=8):
    return any_offsets(length, most).map(sorted)


def assert_one_holder(got, offsets, length, row_for):
    """Where offsets decrease, each place must be what padding, or one segment that holds it, would give."""
    for place in range(length):
        holders = [segment for segment in segments(offsets, length) if segment[1] <= place < segment[2]]
        assert got[place] in [row_for(place, holder) for holder in (None, *holders)], (place, offsets)


@contextlib.contextmanager
def racing_writes():
    """The emulators refuse two writes to one element, which only a scatter that repeats an index may make."""
    with contextlib.ExitStack() as stack:
        if ASCEND_TRITON and HOME.type == "cpu":
            from tilemove.perf.inspection.ascend import device

            stack.enter_context(device.racing_writes())
        elif not ASCEND_TRITON:
            from tilemove.perf.inspection.gpu.memory import Region

            refuse = Region._refuse
            stack.enter_context(pytest.MonkeyPatch.context()).setattr(
                Region, "_refuse", lambda *args: None if args[2] == "writes a byte written" else refuse(*args)
            )
        yield
