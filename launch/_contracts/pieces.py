"""The references work a piece at a time: an int64 index for each short row would be many times the result's size."""

import itertools
from collections.abc import Iterator

import torch

# The most indices that are computed at once.
PIECE = 1 << 17


def pieces(*shape: int) -> Iterator[tuple[slice, ...]]:
    """Boxes that cover `shape` in order. Each is contiguous in a tensor of that shape."""
    steps: list[int] = []
    room = PIECE
    for size in reversed(shape):
        steps.insert(0, max(min(size, room), 1))
        room //= max(size, 1)
    return itertools.product(*(
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, steps, strict=True)
    ))


def numbers(piece: slice, like: torch.Tensor) -> torch.Tensor:
    return torch.arange(piece.start, piece.stop, device=like.device)
