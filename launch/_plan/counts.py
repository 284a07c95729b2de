"""Running sums of repeat counts on the device, one for each block of counts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tilemove.launch._plan.layout import Layout, stride_argument
from tilemove.launch._plan.pieces import PIECE, pieces
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.triton_kernels.common.blocks import cdiv

# Counts saturate here. No output is this long, and a tile of them still sums within int64.
LARGEST_COUNT = 1 << 48
# Up to this many tiles, one program that does everything is quicker than a second launch.
SERIAL_TILES = 4


class BlockEnds:
    """Sums that saturate at LARGEST_COUNT. If `strict`, a negative count saturates them too; else it adds 0.

    Counts `[B, N]` give each member its own.
    """

    def __init__(self, backend: Backend, counts: Layout, block: int, strict: bool = False) -> None:
        from tilemove.triton_kernels.common.counts import TILE_COUNTS, block_sums

        lanes, (*batch, n) = TILE_COUNTS[backend.target], counts.shape

        def sums(word: int, n: int, strides: Sequence[int], size: int, running: bool) -> Callable[..., None]:
            tiles = cdiv(n, lanes)
            args = {
                "stride": stride_argument(strides[-1]), "n": n, "limit": LARGEST_COUNT,
                "negative": LARGEST_COUNT if strict else 0, "member_stride": None, "member_tiles": None,
                "tiles": tiles, "COUNTS": size, "RUNNING": running, "BLOCK": lanes,
            }
            if batch:
                args["member_stride"], args["member_tiles"] = strides[0], tiles
                args["tiles"] = batch[0] if running else batch[0] * tiles
            return Launch(backend, block_sums, (word, 8), args, serial=running and not batch).caller()

        blocks, at_once = cdiv(n, block), n <= SERIAL_TILES * lanes
        self._shape = *batch, blocks
        self._sum = sums(counts.dtype.itemsize, n, counts.strides, block, running=at_once)
        self._scan = None if at_once else sums(8, blocks, (blocks, 1), 1, running=True)

    def __call__(self, counts: torch.Tensor) -> torch.Tensor:
        ends = counts.new_empty(self._shape, dtype=torch.int64)
        self._sum(counts, ends)
        if self._scan:
            self._scan(ends, ends)
        return ends


def split_batch(counts: Layout, *data: Layout) -> tuple[int | None, list[Layout], list[int]]:
    """The number of members or, with no batch, None; and each tensor's layout within a member, and stride between."""
    if len(counts.shape) == 1:
        return None, [counts, *data], [0] * (1 + len(data))
    members = [layout._replace(shape=layout.shape[1:], strides=layout.strides[1:]) for layout in (counts, *data)]
    return counts.shape[0], members, [layout.strides[0] for layout in (counts, *data)]


def repeated_rows(counts: torch.Tensor, rows: int) -> Iterator[tuple[Any, Any]]:
    """In torch, a piece at a time: indices of some of the `rows` that counts fill, and of the feed that each holds.

    Negative counts are 0. With counts `[B, N]`, both start with the member.
    """
    if counts.ndim == 1:
        yield from (((filled,), (feeds,)) for filled, feeds in _repeated_alone(counts, rows))
    elif max(rows, counts.shape[1]) > PIECE // 8:
        for member, own in enumerate(counts):
            yield from (((member, filled), (member, feeds)) for filled, feeds in _repeated_alone(own, rows))
    else:
        for members, _ in pieces(len(counts), max(rows, counts.shape[1])):
            ends = counts[members].long().clamp(0, rows).cumsum(1).contiguous()
            feeds = torch.searchsorted(ends, torch.arange(rows, device=counts.device).repeat(len(ends), 1), right=True)
            which, row = (feeds < counts.shape[1]).nonzero(as_tuple=True)
            yield (which + members.start, row), (which + members.start, feeds[which, row])


def _repeated_alone(counts: torch.Tensor, rows: int) -> Iterator[tuple[slice, torch.Tensor]]:
    done = 0
    for (feeds,) in pieces(len(counts)):
        bounds = torch.nn.functional.pad(counts[feeds].long().clamp(0, rows).cumsum(0), (1, 0))
        total = min(int(bounds[-1]), rows - done)
        for (piece,) in pieces(total):
            within = bounds.clamp(piece.start, piece.stop).diff()
            yield slice(done + piece.start, done + piece.stop), torch.repeat_interleave(within) + feeds.start
        done += total
