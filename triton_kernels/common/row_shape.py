"""A row as the row mover sees it. This needs no Triton."""

import math
from typing import NamedTuple

# ON_CHIP, a row that reaches over up to LONGEST_PAD words can be loaded by itself. Gathering from spans is quicker up
# to SPANNED_WORDS, and possible up to twice that.
SPANNED_WORDS, LONGEST_PAD = 32, 512


class RowShape(NamedTuple):
    """One row of a move from x to y, counted in words."""

    axes: list[tuple[int, int, int]]  # (size, x stride, y stride), innermost first
    word: int
    align: int  # divides every run's start and length
    fill: int | None  # the bits of `fill_words` words, for a row with no source; None leaves such a row alone
    fill_words: int
    is_spread: bool  # rows lie closer together than a row's own words do, so a tile takes one word of each
    is_contiguous: bool  # along a tile's innermost axis, on both sides
    is_transposed: bool = False  # in x alone, rows are adjacent words, so a tile is loaded along them
    pad: int | None = None  # ON_CHIP, the words that are loaded for a row by itself; None if it cannot be
    y_is_transposed: bool = False  # as `is_transposed`, in y alone, so a tile is stored along the rows

    @property
    def words(self) -> int:
        return math.prod(size for size, _, _ in self.axes)

    @property
    def is_dense(self) -> bool:
        """In x."""
        return len(self.axes) == 1 and self.axes[0][1] == 1

    @property
    def nbytes(self) -> int:
        return self.word * self.words
