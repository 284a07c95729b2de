"""The mean length of a call's runs: the stretches that are contiguous in both its input and its output."""

import math
from collections.abc import Sequence

import torch

SECTOR = 32  # the fewest bytes that a device reads from memory


def places(shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> torch.Tensor:
    """Each element's place in its storage, counted from 1, so that a 0 in a result is padding."""
    total = torch.tensor(offset + 1)
    for length, stride in zip(shape, strides, strict=True):
        total = total[..., None] + torch.arange(length) * stride
    return total


def of_result(sources: torch.Tensor) -> float:
    """In elements, from a call's result on `places`."""
    sources = sources.flatten()
    moved = int(sources.count_nonzero())
    joined = int(((sources.diff() == 1) & (sources[:-1] > 0)).count_nonzero())
    return moved / (moved - joined) if moved else 1


def of_rows(source: torch.Tensor, target: torch.Tensor, read: torch.Tensor, written: torch.Tensor) -> float:
    """In elements, for rows laid out as `source` and `target`, which start at the places `read` and `written`."""
    run = 1
    for length, *strides in reversed(list(zip(source.shape, source.stride(), target.stride(), strict=True))):
        if length > 1 and strides != [run, run]:
            return run
        run *= length
    joined = int(((read.diff() == run) & (written.diff() == run)).count_nonzero())
    return math.prod(source.shape) * max(len(read), 1) / max(len(read) - joined, 1)
