"""Moving rows in plain torch, for the references."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tilemove.launch._contracts.pieces import PIECE, pieces
from tilemove.launch._plan.fill import ZERO, fill_tensor


def take_rows(
    x: torch.Tensor, shape: Sequence[int], locate: Callable[..., Sequence[torch.Tensor]], fill: bytes = ZERO,
    leading: int = 1,
) -> torch.Tensor:
    """Rows of `x` laid out in `shape`, and `fill` where there is none.

    `locate` takes a slice of each axis. It gives indices into x's `leading` axes, and then whether they name a row.
    """
    result, filling = x.new_empty(*shape, *x.shape[leading:]), fill_tensor(fill * (x.itemsize // len(fill)), x)
    for piece in pieces(*shape):
        *indices, found = locate(*piece)
        rows, indices = result[piece].flatten(0, len(shape) - 1), [index.where(found, 0).flatten() for index in indices]
        if x.numel() and leading == 1:
            torch.index_select(x, 0, indices[0], out=rows)
        elif x.numel():
            torch.ops.aten.index.Tensor_out(x, indices, out=rows)
        rows[(~found).flatten().nonzero(as_tuple=True)] = filling
    return result


def repeated_rows(counts: torch.Tensor, rows: int) -> Iterator[tuple[Any, Any]]:
    """In torch, a piece at a time: indices of some of the `rows` that counts fill, and of the source that each holds.

    Negative counts are 0. With counts `[B, N]`, both start with the sample.
    """
    if counts.ndim == 1:
        yield from (((filled,), (sources,)) for filled, sources in _repeated_alone(counts, rows))
    elif max(rows, counts.shape[1]) > PIECE // 8:
        for sample, own in enumerate(counts):
            yield from (((sample, filled), (sample, sources)) for filled, sources in _repeated_alone(own, rows))
    else:
        for samples, _ in pieces(len(counts), max(rows, counts.shape[1])):
            ends = counts[samples].long().clamp(0, rows).cumsum(1).contiguous()
            each_row = torch.arange(rows, device=counts.device).repeat(len(ends), 1)
            sources = torch.searchsorted(ends, each_row, right=True)
            which, row = (sources < counts.shape[1]).nonzero(as_tuple=True)
            yield (which + samples.start, row), (which + samples.start, sources[which, row])


def _repeated_alone(counts: torch.Tensor, rows: int) -> Iterator[tuple[slice, torch.Tensor]]:
    done = 0
    for (sources,) in pieces(len(counts)):
        bounds = torch.nn.functional.pad(counts[sources].long().clamp(0, rows).cumsum(0), (1, 0))
        total = min(int(bounds[-1]), rows - done)
        for (piece,) in pieces(total):
            within = bounds.clamp(piece.start, piece.stop).diff()
            yield slice(done + piece.start, done + piece.stop), torch.repeat_interleave(within) + sources.start
        done += total
