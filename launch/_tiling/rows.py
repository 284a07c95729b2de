"""The row mover's arguments."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilemove.launch._plan.fill import fill_pattern
from tilemove.launch._plan.layout import (
    GATHERED_WORD,
    Axis,
    Layout,
    base_word,
    fits_int32,
    run_alignment,
    stride_argument,
    widened,
    widest_rows,
    word_axes,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, power_of_two
from tilemove.triton_kernels.common.row_shape import LONGEST_PAD, SPANNED_WORDS, RowShape

# Rows up to this many bytes are tuned apart from longer ones.
SHORT_ROW = 128
# What an Ascend core takes, in nanoseconds by the cost model: for a run as a box, and for a short burst of a strided
# store; and ON_CHIP, to find a row's source, to load a row by itself, and to set a tile up. Where ON_CHIP gains by
# these, the tuner still tries both.
RUN_NS, STRIDED_STORE_NS, SOURCE_NS, ROW_NS, TILE_NS = 150, 20, 3, 26, 3000
WORDS_A_NS = 4  # of a span; one that is gathered from it counts twice
LONG_RUN = 2048  # bytes, from which boxes keep up with memory
SHORTEST_NAMED_PAD = 32  # words; shorter loads take as long, and each length would be compiled
FEW_ROWS = 12  # for a core: so many boxes take no longer than one tile of padded rows


class Runs(NamedTuple):
    """How many `rows` a call writes, in about how many `runs`. `scattered` ones may come from anywhere in x."""

    rows: int
    runs: int
    scattered: bool = False
    samples: int = 1  # parts that share no tile
    rereads: int = 1  # how many of the spans hold each word of x


class _Words(NamedTuple):
    """The axes of a row, and the strides of the leading axes by name, counted in words of `word` bytes."""

    word: int
    axes: list[Axis]
    leading: dict[str, int]

    def widened(self, factor: int) -> "_Words":
        leading = {name: stride // factor for name, stride in self.leading.items()}
        return _Words(self.word * factor, widened(self.axes, factor), leading)


def row_arguments(
    backend: Backend, x: Layout, x_names: Sequence[str], y: Layout, y_names: Sequence[str], fill: bytes | None,
    indexes: Sequence[Layout | None] = (), runs: Runs | None = None, moved_bytes: int | None = None,
    named: int | None = None, on_chip: bool = True,
) -> dict[str, Any]:
    """All that describes a source x and a target y, given the call's `indexes`. `moved_bytes` are by default y's.

    The names are the kernel's for the strides of each side's leading axes, of which the last leads from row to row.
    A row with no source gets `fill` or, if that is None, is left alone. With `runs`, it may move rows `on_chip`, for
    which y must be written in order. A scatter whose sources come from an index gives how many are so `named`.
    """
    target, bucket = backend.target, backend.size_bucket(y.nbytes if moved_bytes is None else moved_bytes)
    given = [index for index in indexes if index]

    def in_words(word: int) -> _Words:
        parts = y.dtype.itemsize // word
        leading = dict(zip(x_names, x.strides, strict=False)) | dict(zip(y_names, y.strides, strict=False))
        axes = map(Axis, y.shape[len(y_names):], x.strides[len(x_names):], y.strides[len(y_names):])
        return _Words(word, word_axes(axes, parts), {name: stride * parts for name, stride in leading.items()})

    def is_narrow(words: _Words) -> bool:
        return fits_int32(words.word, x, y) and fits_int32(4, *given)

    pad, align, gathered = None, 1, False
    may_gather = on_chip and target.box_masks_only and (named or (runs and y.is_contiguous))
    if may_gather and all(index.is_unit_stepped for index in given):
        words = in_words(min(base_word(x, y), GATHERED_WORD))
        aligned = run_alignment(words.axes, words.word, words.leading.values(), (x, y))
        words = words.widened(min(aligned, GATHERED_WORD // words.word))
        pad = (named and _pad(words, x, SHORTEST_NAMED_PAD)) or _pad(words, x)
        gains = _gains_on_chip(backend, words, pad, x, runs) if runs else _gains_by_padding(backend, words, pad, named)
        gathered = gains and is_narrow(words) and can_gather(backend, y.device, bucket)
    if not gathered:
        words = in_words(base_word(x, y))
        factor, align = widest_rows(target, words.axes, words.word, words.leading.values(), (x, y), bucket)
        words, pad = words.widened(factor), None

    word, axes, leading = words
    row_strides = leading[x_names[-1]], leading[y_names[-1]]
    can_transpose = target.compiles and (target.has_warps or word <= GATHERED_WORD)
    y_is_transposed = False
    if not axes:
        is_spread = True
    elif runs and fill is None and row_strides[1] == axes[0].x == 1 < axes[0].y:  # a scatter into columns
        y_is_transposed = can_transpose and runs.rows >= 2 * runs.runs
        is_spread = not can_transpose and STRIDED_STORE_NS * runs.rows > RUN_NS * runs.runs
    else:
        is_spread = not (named and target.box_masks_only) and row_strides[0] < axes[0].x and row_strides[1] < axes[0].y
    is_contiguous = (row_strides if is_spread else axes[0][1:3]) == (1, 1)
    is_transposed = (
        not (is_spread or gathered) and row_strides[0] == axes[0].y == 1 < axes[0].x and can_transpose
        and runs is not None and runs.rows >= 2 * runs.runs
    )
    axes = axes or [Axis(1, 1, 1)]
    bits, fill_words = (None, 1) if fill is None else fill_pattern(fill, word)
    row = RowShape(
        [axis[:3] for axis in axes], word, align, bits, fill_words, is_spread, is_contiguous, is_transposed, pad,
        y_is_transposed,
    )
    strides = leading | {"x_outer_stride": axes[-1].x, "y_outer_stride": axes[-1].y}
    layout = "short rows" if row.nbytes <= SHORT_ROW else "aligned" if align > 1 else "unaligned"
    return {
        "x_ptr": x.as_words(word), "y_ptr": y.as_words(word), "width": axes[0].size, "row_shape": row,
        **({"outer_size": axes[-1].size} if len(axes) > 1 else {}),
        **{name: stride for name, stride in strides.items() if stride_argument(stride) is not None},
        **({"extent": x.span // word} if gathered else {}),
        "layout": "gathered" if gathered else layout, "size_bucket": bucket,
        "WIDE": not gathered and (target.box_masks_only or not is_narrow(words)),
    }


def keys_and_values(keys: dict[str, Any], values: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `row_arguments` of two pairs, for one launch."""
    if values is None:
        return keys
    own = {f"value_{name}": arg for name, arg in values.items() if name not in ("layout", "size_bucket", "WIDE")}
    return keys | own | {"WIDE": keys["WIDE"] or values["WIDE"]}


def _pad(words: _Words, x: Layout, least: int = 1) -> int | None:
    reach = sum((axis.size - 1) * max(axis.x, axis.y) for axis in words.axes) + 1
    if reach > LONGEST_PAD:
        return None
    pad = power_of_two(max(reach, least, BUFFER_BLOCK // words.word))
    return pad if pad * words.word <= x.span else None


def _gains_by_padding(backend: Backend, words: _Words, pad: int | None, rows: Any) -> bool:
    """Each row is stored from where it was loaded, so it must be dense in y."""
    dense = [1, *(axis.size for axis in words.axes[:1])][:len(words.axes)]
    suits = pad is not None and [axis.y for axis in words.axes] == dense
    return suits and (backend.prefers is not None or rows > FEW_ROWS * backend.cores)


def _gains_on_chip(backend: Backend, words: _Words, pad: int | None, x: Layout, runs: Runs) -> bool:
    if len(words.axes) > 2 or x.is_empty:
        return False
    width, extent = math.prod(axis.size for axis in words.axes), x.span // words.word
    burst = words.axes[0].size if words.axes and words.axes[0].x == 1 else 1
    bursts = width // burst if burst * words.word < SHORT_ROW else 0  # those that cost more than their bytes
    if bursts <= 1 and runs.rows * width * words.word > LONG_RUN * runs.runs:
        return False
    least_tiles = 0 if backend.prefers else max(backend.cores, runs.samples)
    boxes = RUN_NS * runs.runs + runs.rows * bursts * (STRIDED_STORE_NS if len(words.axes) > 1 else 1)
    boxes -= SOURCE_NS * runs.rows + TILE_NS * least_tiles
    if pad and ROW_NS * runs.rows < boxes:
        return True
    if width > SPANNED_WORDS * (1 if pad else 2) or (runs.scattered and extent > LONGEST_PAD):
        return False
    passes = 1 if pad or extent <= LONGEST_PAD else width // burst  # each piece of a row may lie in a span of its own
    return 2 * runs.rows * width * passes + extent * runs.rereads < WORDS_A_NS * boxes
