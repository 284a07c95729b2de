"""Whether some rows of one tensor share a byte with the same rows of another. The test is exact, and on the host."""

import numpy
import torch

from tilemove.launch._contracts.pieces import pieces
from tilemove.launch._plan.memory import overlap


def first_clash(first: torch.Tensor, second: torch.Tensor, rows: torch.Tensor) -> int | None:
    """Return one of the `rows` of `first` that meets any of those rows of `second`."""
    if not (len(rows) and first.numel() and second.numel() and overlap(first, second)):
        return None
    (within, length), (other_within, other_length) = _runs(first), _runs(second)
    starts, others = _row_addresses(first, rows), (_row_addresses(second, rows)[:, None] + other_within).ravel()
    others.sort()  # in place: there may be a run for each element
    for some_rows, some_runs in pieces(len(rows), len(within)):
        runs = starts[some_rows, None] + within[some_runs]
        met = others.searchsorted(runs + length) > others.searchsorted(runs - other_length, "right")
        if met.any():
            return int(rows[some_rows][met.any(1).argmax()])
    return None


def _row_addresses(tensor: torch.Tensor, rows: torch.Tensor) -> numpy.ndarray:
    return tensor.data_ptr() + rows.numpy() * (tensor.stride(0) * tensor.itemsize)


def _runs(tensor: torch.Tensor) -> tuple[numpy.ndarray, int]:
    """Return where in a row its contiguous parts start, and how long each is, in bytes."""
    starts, length = numpy.zeros(1, numpy.int64), tensor.itemsize
    for stride, size in sorted(zip(tensor.stride()[1:], tensor.shape[1:], strict=True)):
        if stride * tensor.itemsize == length:
            length *= size
        elif size > 1:
            starts = (numpy.arange(size)[:, None] * (stride * tensor.itemsize) + starts).ravel()
    return starts, length
