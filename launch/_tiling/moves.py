"""Descriptions of the work that kernels do: a strided move, and a move of whole rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tilemove.launch._plan.layout import Axis, Layout, run_alignment, volume, widened, word_axes

NO_AXIS = Axis(1, 0, 0)


class Words(NamedTuple):
    """Merged axes, innermost first, and some offsets or strides by name. All count words of `word` bytes."""

    word: int
    axes: list[Axis]
    named: dict[str, int]

    @classmethod
    def of(cls, word: int, element: int, axes: Iterable[Axis], named: Mapping[str, int]) -> "Words":
        """`axes`, outermost first, and `named` count elements of so many bytes."""
        parts = element // word
        return cls(word, word_axes(axes, parts), {name: value * parts for name, value in named.items()})

    def widest(self, most: int, layouts: Iterable[Layout], half_way: bool = True) -> "Words":
        """Return the same in the widest words, up to `most` bytes, that keep every run whole and aligned."""
        aligned = run_alignment(self.axes, self.word, self.named.values(), layouts, half_way)
        factor = min(aligned, max(most // self.word, 1))
        named = {name: value // factor for name, value in self.named.items()}
        return Words(self.word * factor, widened(self.axes, factor), named)


class Move(NamedTuple):
    """A copy from x to y along `axes`, outermost first, which may be rolled or padded. All counts elements.

    Margins get the `fill`, and with no x so does all. With `zero_gaps`, a kernel may zero what y steps over.
    If the move `wraps`, y is contiguous, and what leaves it at one end comes in at the other.
    """

    x: Layout | None
    y: Layout
    axes: Sequence[Axis]
    x_offset: int = 0
    y_offset: int = 0
    fill: bytes | None = None
    zero_gaps: bool = False
    wraps: bool = False

    @classmethod
    def between(cls, x: Layout, y: Layout) -> "Move":
        """Return the plain copy of one tensor to another of its shape."""
        return cls(x, y, list(map(Axis, y.shape, x.strides, y.strides)))

    @classmethod
    def padding(cls, x: Layout, y: Layout, origin: Sequence[int], fill: bytes) -> "Move":
        """Return the fill of y, but for x with its first element at `origin`. What lies outside y is cropped."""
        axes, x_offset = [], 0
        for n, x_stride, size, y_stride, first in zip(x.shape, x.strides, y.shape, y.strides, origin, strict=True):
            start, stop = max(first, 0), min(first + n, size)
            if stop <= start:
                return cls(None, y, cls.between(y, y).axes, fill=fill)
            axes.append(Axis(size, x_stride, y_stride, start, stop - start if stop - start < size else None))
            x_offset += (start - first) * x_stride
        return cls(x, y, axes, x_offset, fill=None if all(axis.kept is None for axis in axes) else fill)

    @property
    def layouts(self) -> list[Layout]:
        return [self.x, self.y] if self.x else [self.y]

    @property
    def nbytes(self) -> int:
        return volume(self.axes) * self.y.dtype.itemsize

    def in_words(self, word: int) -> Words:
        """Return the axes in the order in which y ascends, with `x_offset` and `y_offset`."""
        offsets = {"x_offset": self.x_offset, "y_offset": self.y_offset}
        for axis in self.axes:
            if axis.y < 0:
                offsets["x_offset"] += (axis.size - 1) * axis.x
                offsets["y_offset"] += (axis.size - 1) * axis.y
        axes = [axis._replace(x=-axis.x, y=-axis.y) if axis.y < 0 else axis for axis in self.axes]
        return Words.of(word, self.y.dtype.itemsize, axes, offsets)


class Runs(NamedTuple):
    """How many `rows` a call writes, in about how many `runs`. `scattered` ones may come from anywhere in x."""

    rows: int
    runs: int
    scattered: bool = False
    samples: int = 1  # parts that share no tile
    rereads: int = 1  # how many of the spans on chip hold each word of x


class Rows(NamedTuple):
    """Whole rows that go from x to y, for one pair of tensors or for keys and values.

    The names are the kernel's for the strides of each side's leading axes, of which the last leads from row to row.
    A row with no source gets `fill` or, if that is None, is left alone.
    """

    pairs: Sequence[tuple[Layout, Layout]]
    x_names: Sequence[str]
    y_names: Sequence[str]
    count: int  # type: ignore[assignment]  # hides tuple.count
    fill: bytes | None = None
    runs: Runs | None = None  # None for a scatter by an index
    reach: int = 0  # the greatest number that the kernel computes with, beside offsets into its tensors

    @property
    def nbytes(self) -> int:
        return self.count * sum(y.row_bytes(len(self.y_names)) for _, y in self.pairs)

    def in_words(self, pair: tuple[Layout, Layout], word: int) -> Words:
        """Return the axes of a pair's row, with the strides of its leading axes."""
        (x, y), x_leading, y_leading = pair, len(self.x_names), len(self.y_names)
        leading = dict(zip(self.x_names, x.strides, strict=False)) | dict(zip(self.y_names, y.strides, strict=False))
        axes = map(Axis, y.shape[y_leading:], x.strides[x_leading:], y.strides[y_leading:])
        return Words.of(word, y.dtype.itemsize, axes, leading)


def for_values(args: Mapping[str, object]) -> dict[str, object]:
    """Return a pair's arguments under the names that a kernel has for its second pair."""
    return {f"value_{name}" if name.islower() else f"VALUE_{name}": value for name, value in args.items()}


def padded_to(count: int, axes: Sequence[Axis]) -> list[Axis]:
    return [*axes, *[NO_AXIS] * (count - len(axes))]
