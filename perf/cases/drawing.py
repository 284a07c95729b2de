"""The choices from which an operator's file in `perf/ops` makes a random case."""

import math
import random
from collections.abc import Sequence
from typing import Any, TypeVar

import torch

T = TypeVar("T")

KIB, MIB = 1 << 10, 1 << 20
DECODE, MEDIUM, LARGE = (256, 64 * KIB), (64 * KIB, MIB), (MIB, 32 * MIB)
# The output's bytes, by place in the draw.
SIZES = (LARGE, DECODE, LARGE, MEDIUM, LARGE)
LAYOUTS = ("dense",) * 5 + ("sliced", "sliced", "offset", "transposed", "channels-last")
WIDEST_ROW, LONGEST_SEGMENT = 32 * KIB, 8192
# These keep a case within what the emulators price in seconds.
MOST_ROWS, LARGEST_INPUT = 1 << 21, 64 * MIB

DTYPES = (
    (torch.uint8, torch.int8, torch.bool, torch.float8_e4m3fn), (torch.float16, torch.bfloat16, torch.int16),
    (torch.float32, torch.int32), (torch.int64, torch.float64),
)
# Ascend cannot add float64.
GRADIENT_DTYPES = ((torch.float16,), (torch.float32,), (torch.bfloat16,), (torch.complex64,))


class Draw:
    """One place in an operator's draw.

    The size, element, row and layout go through their ranges evenly from place to place, so that a short draw misses
    no kind by luck. All comes from `Random.random` seeded with text, which Python keeps the same in every version.
    """

    def __init__(self, op: str, seed: int, place: int, backward: bool) -> None:
        self.backward, self.sizes = backward, SIZES[place % len(SIZES)]
        starts = random.Random(f"{op} {seed} {backward}")
        # Irrational steps never fall in with each other, or with the five sizes.
        steps = 1 / 4, (math.sqrt(5) - 1) / 2, math.sqrt(2)
        element, self._row, layout = ((starts.random() + place * step) % 1 for step in steps)
        self._random = random.Random(f"{op} {seed} {backward} {place}").random
        self.dtype = self.choice((GRADIENT_DTYPES if backward else DTYPES)[int(4 * element)])
        # A gradient never reads the input, so its layout would change nothing.
        self.layout = "dense" if backward else LAYOUTS[int(len(LAYOUTS) * layout)]

    def fits(self, input_bytes: int, output_bytes: int) -> bool:
        """A small call may outgrow its class, since it has at least one row."""
        low, high = LARGE if self.sizes == LARGE else (1, MIB - 1)
        return 0 < input_bytes <= LARGEST_INPUT and low <= output_bytes <= high

    def chance(self, share: float) -> bool:
        return self._random() < share

    def integer(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def choice(self, values: Sequence[T]) -> T:
        return values[self.integer(0, len(values) - 1)]

    def some(self, count: int, most: int) -> list[int]:
        """One to `most` of `count` axes."""
        return sorted(self.shuffled(count)[:self.integer(1, min(most, count))])

    def shuffled(self, count: int) -> list[int]:
        return sorted(range(count), key=lambda _: self._random())

    def length(self, low: int, high: int, at: float | None = None) -> int:
        """Even in the logarithm."""
        return int(low * ((max(high, low) + 1) / low) ** (self._random() if at is None else at))

    def row(self, most: int = WIDEST_ROW) -> int:
        """A row's elements. Half are round numbers, as a model's widths are."""
        row = self.length(1, min(WIDEST_ROW // self.dtype.itemsize, most), self._row)
        unit = 1 << max(row.bit_length() - 2, 0) if self.chance(0.5) else 1
        return row // unit * unit

    def rows(self, row_bytes: int) -> int:
        """How many rows the output has."""
        low, high = self.sizes
        return math.ceil(self.length(low, min(high, MOST_ROWS * row_bytes)) / row_bytes)

    def split(self, count: int, axes: int) -> tuple[int, ...]:
        """Lengths whose product is `count`, or a little more."""
        shares = [0.1 + self._random() for _ in range(axes)]
        lengths = [int(count ** (share / sum(shares))) for share in shares]
        lengths[longest := shares.index(max(shares))] = 1
        lengths[longest] = math.ceil(count / math.prod(lengths))
        return tuple(lengths)

    def shape(self) -> tuple[int, ...]:
        """A dense output's."""
        row, axes = self.row(), 3 if self.layout == "channels-last" else self.integer(1, 3)
        return *self.split(self.rows(row * self.dtype.itemsize), axes), row

    def row_shape(self) -> tuple[tuple[int, ...], int]:
        """For an operator that moves whole rows: a row's shape, and how many the output has."""
        row = self.row()
        shape = self.split(row, 2) if self.layout == "channels-last" else (row,) * (row > 1 or self.layout != "dense")
        return shape, self.rows(math.prod(shape) * self.dtype.itemsize)

    def laid_out(self, shape: Sequence[int]) -> dict[str, Any]:
        """The options that give an input of `shape` this draw's layout."""
        axes = tuple(range(len(shape)))
        if self.layout == "dense":
            return {}
        if self.layout == "offset" or len(shape) == 1:
            return {"offset": self.integer(1, 15)}
        if self.layout == "sliced":
            gap = self.choice((shape[-1], 2 * shape[-1], self.length(1, shape[-1])))
            return {"gap": gap, "offset": self.choice((0, gap))}
        if self.layout == "channels-last" and len(shape) > 2:
            return {"memory_order": (0, *axes[2:], 1)}
        return {"memory_order": (*axes[:-2], axes[-1], axes[-2])}

    def segments(self, rows: int, name: str = "lengths") -> tuple[int, int, dict[str, Any]]:
        """Segments that hold about `rows`: their number, the most that one may hold, and their options."""
        skew = self.choice((1, 1, 4, 16))
        high = self.length(1, min(LONGEST_SEGMENT, rows * skew))
        low = self.choice((0, 1, high // 2, high) if skew == 1 else (0, 1))
        mean = low + (high - low) / (skew + 1)
        return math.ceil(rows / mean), high, {name: (low, high)} | ({"skew": skew} if skew > 1 else {})

    def padded(self, length: int) -> int:
        """`length`, or up to a quarter more, as a static shape has."""
        return length + self.chance(0.5) * self.integer(0, length // 4)

    def block_size(self) -> int:
        return 1 << self.integer(4, 7) if self.chance(0.5) else self.length(1, 512)

    def index_dtype(self) -> dict[str, Any]:
        return {"index_dtype": self.choice(("int32", "int64"))}
