"""Whether rows are so short that Ascend should gather them on chip, and the arguments of the kernels that do."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tilemove.launch._plan.layout import (
    GATHERED_WORD,
    NARROW_LIMIT,
    Layout,
    base_word,
    fits_int32,
    stride_argument,
    volume,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK, SHORT_STORE
from tilemove.launch._tiling.moves import Rows, Runs, Words, for_values
from tilemove.triton_kernels.sizes import power_of_two

# What a core takes, in nanoseconds by the cost model: for a run as a box, and for a short burst of a strided store;
# and on chip, to find a row's source, to load a row by itself, and to set a tile up.
RUN_NS, STRIDED_STORE_NS, SOURCE_NS, ROW_NS, TILE_NS = 150, 20, 3, 26, 3000
WORDS_A_NS = 4  # of a span; one that is gathered from it counts twice
LONG_RUN = 2048  # bytes, from which boxes keep up with memory
# In words: the longest row that is gathered from spans, and the longest that is loaded by itself.
SPANNED_WORDS, LONGEST_PAD = 32, 512
SHORTEST_NAMED_PAD = 32  # words; shorter loads take as long, and each length would be compiled
FEW_ROWS = 12  # for a core: so many boxes take no longer than one tile of padded rows
SPAN_BYTES, LANES = 16384, 2048
# Where the two kernels' estimates are within this factor, the tuner decides.
CLOSE = 3


class ShortRows(NamedTuple):
    args: dict[str, Any]  # all that describes x and y
    gain: float  # the estimated time as runs, over that on chip; only which side of 1 and of CLOSE it lies on is exact

    def choose(self, on_chip: Callable[[], Launch], as_runs: Callable[[], Launch]) -> Launch:
        """Return the launch that should be quicker, with the other as its alternative."""
        launch, other = (on_chip(), as_runs) if self.gain >= 1 else (as_runs(), on_chip)
        launch.alternative, launch.is_close = other, self.gain < CLOSE
        return launch


def short_rows(backend: Backend, rows: Rows, indexes: list[Layout], spans: int = 1) -> ShortRows | None:
    """Return the call on chip, or None if that cannot serve it or would be far slower. `spans` share the buffer."""
    if 2 * (rows.reach + rows.count) >= NARROW_LIMIT or not all(index.is_unit_stepped for index in indexes):
        return None
    planned = [_pair(backend, rows, pair, max(spans, len(rows.pairs))) for pair in rows.pairs]
    keys, *values = pairs = [pair for pair in planned if pair] or [ShortRows({}, 0)]
    if None in planned or not fits_int32(4, *indexes) or not can_gather(backend, rows.pairs[0][1].device):
        return None
    return ShortRows(keys.args | (for_values(values[0].args) if values else {}), min(pair.gain for pair in pairs))


def _pair(backend: Backend, rows: Rows, pair: tuple[Layout, Layout], spans: int) -> ShortRows | None:
    x, y = pair
    words = rows.in_words(pair, min(base_word(x, y), GATHERED_WORD)).widest(GATHERED_WORD, pair)
    if len(words.axes) > 2 or x.is_empty:
        return None
    pad, width = (None if rows.runs else _pad(words, x, SHORTEST_NAMED_PAD)) or _pad(words, x), volume(words.axes)
    if rows.runs:
        gain = _gain(backend, words, pad, x, rows.runs) if y.is_contiguous else 0
    else:  # each row is stored from where it was loaded, so it must be dense in y
        is_dense = [axis.y for axis in words.axes] == [1, *(axis.size for axis in words.axes[:1])][:len(words.axes)]
        gain = 1 if pad and is_dense and (backend.prefers is not None or rows.count > FEW_ROWS * backend.cores) else 0
    if not gain or not fits_int32(words.word, x, y):
        return None
    args: dict[str, Any] = {name: stride_argument(stride) for name, stride in words.named.items()}
    args |= {
        "x_ptr": x.as_words(words.word),
        "y_ptr": y.as_words(words.word),
        "extent": x.span // words.word,
        "PAD": pad,
    }
    if words.axes:
        args |= {"width": words.axes[0].size, "x_step": stride_argument(words.axes[0].x)}
    if words.axes[1:]:
        args |= {"lines": words.axes[1].size, "x_line_stride": words.axes[1].x}
    if rows.runs:
        args["LANES"] = LANES // len(rows.pairs) if width <= SPANNED_WORDS or not pad else None
        args["SPAN"] = SPAN_BYTES // max(words.word, 2) // spans
    return ShortRows(args, gain)


def _pad(words: Words, x: Layout, least: int = 1) -> int | None:
    """Return the words to load for a row by itself, or None if it cannot be."""
    reach = sum((axis.size - 1) * max(axis.x, axis.y) for axis in words.axes) + 1
    if reach > LONGEST_PAD:
        return None
    pad = power_of_two(max(reach, least, BUFFER_BLOCK // words.word))
    return pad if pad * words.word <= x.span else None


def _gain(backend: Backend, words: Words, pad: int | None, x: Layout, runs: Runs) -> float:
    """Return CLOSE, 1 or 1 / CLOSE, whichever the gain reaches, or else 0. A plan has guards for these alone."""
    width, extent = volume(words.axes), x.span // words.word
    burst = words.axes[0].size if words.axes and words.axes[0].x == 1 else 1
    bursts = width // burst if burst * words.word < SHORT_STORE else 0  # those that cost more than their bytes
    if bursts <= 1 and runs.rows * width * words.word > LONG_RUN * runs.runs:
        return 0
    as_runs = RUN_NS * runs.runs + runs.rows * bursts * (STRIDED_STORE_NS if len(words.axes) > 1 else 1)
    setting_up = TILE_NS * (max(backend.cores, runs.samples) if backend.prefers is None else 0)
    ways = [ROW_NS * runs.rows] if pad else []
    if width <= SPANNED_WORDS * (1 if pad else 2) and not (runs.scattered and extent > LONGEST_PAD):
        passes = 1 if pad or extent <= LONGEST_PAD else width // burst  # each piece of a row may need its own span
        ways.append((2 * runs.rows * width * passes + extent * runs.rereads) // WORDS_A_NS)
    on_chip = [way + SOURCE_NS * runs.rows + setting_up for way in ways]
    is_tuned = backend.size_class(runs.rows * width * words.word) > 0
    for times, parts in ((CLOSE, 1), (1, 1), (1, CLOSE)) if is_tuned else ((1, 1),):
        if any(times * time < parts * as_runs for time in on_chip):
            return times / parts
    return 0
