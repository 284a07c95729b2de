"""Whether some rows of one tensor share a byte with some rows of another. The test is exact, and runs on the host."""

import torch

from tilemove.launch._contracts.indices import first_where
from tilemove.launch._plan.memory import overlap


def first_clash(
    target: torch.Tensor, written: torch.Tensor, other: torch.Tensor, used: torch.Tensor, is_source: bool
) -> int | None:
    """The first of the `written` rows of `target` that meets one of the `used` rows of `other`, as its place.

    If `other` is the source, a row may be copied onto itself, element for element.
    """
    if not (len(written) and target.numel() and other.numel() and overlap(target, other)):
        return None
    starts, other_starts = _row_addresses(target, written), _row_addresses(other, used)
    alike = target.shape[1:] == other.shape[1:] and _row_axes(target) == _row_axes(other)
    onto_itself = (starts == other_starts) & (is_source and alike)
    if len({(t.data_ptr(), t.shape, t.stride(), t.itemsize) for t in (target, other)}) == 1:
        # One tensor twice: its rows lie apart, so their first bytes stand for them.
        within = other_within = starts.new_zeros(1)
        length = other_length = 1
    else:
        (within, length), (other_within, other_length) = _runs(target), _runs(other)
    runs, others = starts[:, None] + within, (other_starts[:, None] + other_within).flatten().sort().values
    met = torch.searchsorted(others, runs + length) - torch.searchsorted(others, runs - other_length, right=True)
    return first_where((met > onto_itself[:, None]).any(1))


def _row_addresses(tensor: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return tensor.data_ptr() + rows * (tensor.stride(0) * tensor.itemsize)


def _row_axes(tensor: torch.Tensor) -> list[tuple[int, int]]:
    """Each axis that is longer than 1: its stride in bytes, and its length."""
    axes = zip(tensor.stride()[1:], tensor.shape[1:], strict=True)
    return [(stride * tensor.itemsize, size) for stride, size in axes if size > 1]


def _runs(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Where in a row its contiguous parts start, and how long each is, in bytes."""
    starts, length = torch.zeros(1, dtype=torch.int64, device="cpu"), tensor.itemsize
    for stride, size in sorted(_row_axes(tensor)):
        if stride == length:
            length *= size
        elif stride:
            starts = (torch.arange(size, device="cpu")[:, None] * stride + starts).flatten()
    return starts, length
