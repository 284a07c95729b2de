"""One launch of a join or a split: the axes that a whole and its pieces share, in words."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tilemove.launch._plan.layout import Axis, Layout, run_alignment
from tilemove.triton_kernels.sizes import cdiv

MOST_PIECES = 8
Box = list[Axis]  # one piece's copy, innermost axis first


class Shared(NamedTuple):
    """An axis, with each piece's size and stride."""

    sizes: Sequence[int]
    strides: Sequence[int]
    whole: int  # the whole's stride
    is_joined: bool = False

    @property
    def mean_size(self) -> int:
        return cdiv(sum(self.sizes), len(self.sizes)) if self.is_joined else self.sizes[0]


class SharedAxes(NamedTuple):
    word: int
    axes: list[Shared]  # innermost first
    offset: int  # of the first piece, in the whole
    splits: bool

    @property
    def joined(self) -> int:
        return [axis.is_joined for axis in self.axes].index(True)

    def boxes(self) -> list[Box]:
        """Return each piece's copy from x to y."""

        def own(axis: Shared, k: int) -> Axis:
            x, y = (axis.whole, axis.strides[k]) if self.splits else (axis.strides[k], axis.whole)
            return Axis(axis.sizes[k], x, y)

        return [[own(axis, k) for axis in self.axes] for k in range(len(self.axes[0].sizes))]

    def starts(self) -> list[int]:
        """Return each piece's offset in the whole."""
        joined = self.axes[self.joined]
        return [self.offset + first * joined.whole for first in itertools.accumulate(joined.sizes[:-1], initial=0)]

    def widest(self, most: int, layouts: Sequence[Layout], half_way: bool = True) -> "SharedAxes":
        """Return the same in the widest words, up to `most` bytes, that keep every run whole and aligned."""
        aligned = min(run_alignment(box, self.word, [self.offset], layouts, half_way) for box in self.boxes())
        if (factor := min(aligned, most // self.word)) <= 1:
            return self
        run, *outer = self.axes
        axes = [run._replace(sizes=[size // factor for size in run.sizes])]
        axes += [a._replace(strides=[s // factor for s in a.strides], whole=a.whole // factor) for a in outer]
        return SharedAxes(self.word * factor, axes, self.offset // factor, self.splits)

    def without_single_axes(self) -> "SharedAxes":
        """Drop the axes of length 1. The joined one must stay, so it then goes last."""
        longer = [axis for axis in self.axes if any(size > 1 for size in axis.sizes)]
        return self._replace(axes=longer if any(a.is_joined for a in longer) else [*longer, self.axes[self.joined]])

    def with_unit_axis(self) -> "SharedAxes":
        """Make each word a run of its own."""
        ones = [1] * len(self.axes[0].sizes)
        return self._replace(axes=[Shared(ones, ones, 1), *self.axes])

    def with_second(self, k: int) -> "SharedAxes":
        return self._replace(axes=[self.axes[0], self.axes[k], *self.axes[1:k], *self.axes[k + 1:]])


class Join(NamedTuple):
    """The pieces, none of them empty, lie one after another along `dim`, from the whole's element `offset` on."""

    whole: Layout
    offset: int
    pieces: Sequence[Layout]
    dim: int
    splits: bool

    @property
    def layouts(self) -> list[Layout]:
        return [self.whole, *self.pieces]

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)

    def in_words(self, word: int) -> SharedAxes:
        parts = self.whole.dtype.itemsize // word
        axes = _merged(_in_order(self.whole, self.pieces, self.dim, self.splits, parts))
        return SharedAxes(word, axes, self.offset * parts, self.splits)


def _in_order(whole: Layout, pieces: Sequence[Layout], dim: int, splits: bool, parts: int) -> list[Shared]:
    """The axes in the order in which they are written, and first the parts of an element."""
    axes = [
        Shared([p.shape[k] for p in pieces], [p.strides[k] * parts for p in pieces], stride * parts, k == dim)
        for k, stride in enumerate(whole.strides) if k == dim or whole.shape[k] != 1
    ]
    axes.reverse()
    axes.sort(key=lambda axis: axis.strides[0] if splits else axis.whole)
    return [Shared([parts] * len(pieces), [1] * len(pieces), 1), *axes]


def _merged(axes: Sequence[Shared]) -> list[Shared]:
    """Merged where all tensors allow. Nothing outside the joined axis merges with it."""
    merged: list[Shared] = []
    for axis in axes:
        inner = merged[-1] if merged else None
        if inner and not inner.is_joined and axis.whole == inner.sizes[0] * inner.whole and all(
            stride == inner.sizes[0] * inner_stride or size == 1
            for size, stride, inner_stride in zip(axis.sizes, axis.strides, inner.strides, strict=True)
        ):
            merged[-1] = inner._replace(sizes=[inner.sizes[0] * size for size in axis.sizes], is_joined=axis.is_joined)
        elif inner and axis.is_joined:  # a length of 1 may have any stride, so give it one that spoils no alignment
            longer = [stride for size, stride in zip(axis.sizes, axis.strides, strict=True) if size > 1]
            usual = longer[0] if longer else inner.sizes[0] * inner.strides[0]
            strides = [stride if size > 1 else usual for size, stride in zip(axis.sizes, axis.strides, strict=True)]
            merged.append(axis._replace(strides=strides))
        else:
            merged.append(axis)
    return merged if merged[0].is_joined or merged[0].sizes[0] > 1 else merged[1:]
