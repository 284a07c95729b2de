"""The kind of a move, in words: calls of one kind share a verdict on whether torch's kernel or ours is quicker.

Kinds tell apart the operator, the device, sizes by factors of four, the class of layout, 16-byte alignment and the
element's width. Rounded down to powers of two, they also hold the length of a contiguous run, the number of tensors
joined, and how much padding grows the result.
"""

from collections.abc import Sequence

import torch

from tilemove.launch._plan.layout import VECTOR_BYTES, Axis, word_axes

# A view of an input, and the view of the result that receives it.
Part = tuple[torch.Tensor, torch.Tensor]


def kind_of(parts: Sequence[Part], result: torch.Tensor) -> str:
    """Describe a move, as in "transposed, runs of 64 B and 4096 B, aligned, 2 B words", by its largest part's runs."""
    parts = sorted((part for part in parts if part[0].numel()), key=lambda part: -part[0].numel())
    axes = [word_axes(map(Axis, x.shape, x.stride(), y.stride()), 1) or [Axis(1, 1, 1)] for x, y in parts]
    runs = " and ".join(f"{_rounded_down(run * result.itemsize)} B" for run in _runs(axes[0]))
    is_aligned = all(_is_aligned(*part, its_axes) for part, its_axes in zip(parts, axes, strict=True))
    words = [
        " and ".join(sorted(set(map(_layout_class, axes)))), f"runs of {runs}",
        "aligned" if is_aligned else "misaligned", f"{result.itemsize} B words",
    ]
    if len(parts) > 1:
        words.append(f"{_rounded_down(len(parts))} parts")
    if (growth := _rounded_down(result.numel() // sum(x.numel() for x, _ in parts))) > 1:
        words.append(f"grown {growth} times")
    if not result.is_contiguous():
        words.append("to a permuted result")
    return ", ".join(words)


def _rounded_down(count: int) -> int:
    """Round `count` down to a power of two."""
    return 1 << count.bit_length() - 1


def _layout_class(axes: Sequence[Axis]) -> str:
    inner = axes[0]
    if any(axis.x == 0 for axis in axes):
        return "expanded" if inner.x == 1 else "expanded elements"
    if (inner.x, inner.y) == (1, 1):
        return "rows" if len(axes) > 1 else "dense"
    return "transposed" if any(axis.x == 1 for axis in axes[1:]) else "stepped"


def _runs(axes: Sequence[Axis]) -> list[int]:
    """Return the elements in a run along the result's innermost axis and, if that is another, along the input's."""
    return [axes[0].size, *[axis.size for axis in axes[1:] if axis.x == 1 != axes[0].x][:1]]


def _is_aligned(x: torch.Tensor, y: torch.Tensor, axes: Sequence[Axis]) -> bool:
    strides = [stride * x.itemsize for axis in axes for stride in (axis.x, axis.y) if stride != 1]
    return not any(value % VECTOR_BYTES for value in (x.data_ptr(), y.storage_offset() * y.itemsize, *strides))
