"""A packing or unpacking of triangles, as the planners of both folders see it."""

from typing import NamedTuple

from tilemove.launch._plan.layout import Axis, Layout, base_word, word_axes


class Triangles(NamedTuple):
    """A *line* is a row or column that lies in one piece in packed storage, and a *position* counts along it."""

    matrix: Layout
    packed: Layout
    packs: bool
    growing: bool  # whether line j holds positions 0..j, or else j..n-1
    skip: int  # 1 leaves the diagonal out
    line: int  # the matrix's strides, in elements
    position: int
    mirrors: bool  # unpacking writes each entry's mirror image too, and packing adds it

    @property
    def n(self) -> int:
        return self.matrix.shape[-1]

    @property
    def sides(self) -> tuple[Layout, Layout]:
        """The source x, and the result y."""
        return (self.matrix, self.packed) if self.packs else (self.packed, self.matrix)

    @property
    def sums(self) -> bool:
        return self.packs and self.mirrors

    @property
    def word(self) -> int:
        return base_word(self.matrix, self.packed, numeric=self.sums)

    @property
    def are_runs(self) -> bool:
        """Whether all that moves is lines, which are contiguous on both sides."""
        return self.position == self.packed.strides[-1] == 1 and not self.mirrors

    def batch(self, parts: int, with_parts: bool) -> list[Axis]:
        """Return the batch's axes in words, with the longest last. An element's `parts` may count as one of them."""
        axes = [*map(Axis, self.matrix.shape[:-2], self.sides[0].strides, self.sides[1].strides)]
        if with_parts:
            merged = word_axes(axes, parts)
        else:
            merged = [Axis(axis.size, axis.x * parts, axis.y * parts) for axis in word_axes(axes, 1)]
        return sorted(merged, key=lambda axis: axis.size)
