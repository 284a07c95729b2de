"""Planning `feeds_repeat`, the sums of segments for its gradient, and the running sums of counts that both search."""

from typing import Any

from tilemove.launch._plan.fill import ZERO
from tilemove.launch._plan.layout import Axis, Layout, base_word, float_name, stride_argument, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Arguments, Launch
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK, chunks_per_sample
from tilemove.launch._tiling.ascend.rows import move_rows, row_axes, whole_words
from tilemove.launch._tiling.ascend.short_rows import LANES, short_rows
from tilemove.launch._tiling.counts import after_block_sums, block_ends, partial_sums, with_batch
from tilemove.launch._tiling.moves import Rows, Runs
from tilemove.launch._tiling.staging import dense_copy
from tilemove.triton_kernels.ascend.counts import block_sums_kernel
from tilemove.triton_kernels.ascend.feeds_repeat import feeds_repeat_kernel, repeat_short_rows_kernel
from tilemove.triton_kernels.ascend.segment_sum import SUMMED_SPAN, join_segments_kernel, segment_sum_kernel
from tilemove.triton_kernels.sizes import cdiv, power_of_four, power_of_two, reciprocal

X_NAMES, Y_NAMES = ["x_batch_stride", "x_stride"], ["y_batch_stride", "y_stride"]
# The counts in a tile of `block_sums_kernel`, and its most sums: it takes those one by one, wanted or not.
SUMMED_COUNTS, MOST_SUMS = 4096, 256
# The counts in a block: for `feeds_repeat`'s boxes, at most for its search on chip, and for a sum that walks them.
REPEATED_COUNTS, SEARCHED_COUNTS, WALKED_COUNTS = 64, 1024, 16
# A segment of up to so many rows beyond twice the mean is summed beside its neighbours.
SHORT_SEGMENT = 24
# Summing on chip pays for segments of up to so many words, and if it spares each core so many walks.
GATHERED_SEGMENT, WALKS_TO_GATHER = 512, 24
# No config of `feeds_repeat_kernel` has more rows.
MOST_LINES = 1024
# Loading so many single words takes longer than the launch of a copy.
STAGED_WORDS = 1 << 15
# The rows of a block whose offsets within it fit int32.
BLOCK_ROWS = (1 << 30) - 1
# This many rows of up to so many bytes are first put in order, in a pass of their own.
SORTED_ROWS, SORTED_ROW = 512, 1024


def block_sums(backend: Backend, ends: Layout, counts: Layout, block: int, running: bool, strict: bool) -> Launch:
    (counts,) = with_batch(counts)
    (batch, n), in_halves = counts.shape, counts.is_unit_stepped
    span = max(min(SUMMED_COUNTS // (1 if in_halves else 4), MOST_SUMS * block), block)  # a strided one takes a block
    return Launch(
        block_sums_kernel, batch * (1 if running else cdiv(n, span)),
        counts_ptr=counts.as_words(4) if in_halves else counts, sums_ptr=ends, n=n, stride=counts.step, batch=batch,
        batch_stride=counts.strides[0], COUNTS=block, SPAN=span, RUNNING=running, STRICT=strict,
        HALVES=counts.halves if in_halves else 0,
    )


def feeds_repeat(backend: Backend, out: Layout, feeds: Layout, repeats: Layout) -> list[Launch]:
    counts, x, y = with_batch(repeats, feeds, out)
    (batch, n), length, cores = counts.shape, y.shape[1], backend.cores
    rows = Rows([(x, y)], X_NAMES, Y_NAMES, batch * length, ZERO, Runs(batch * length, batch * n, samples=batch))
    chunks = min(length, chunks_per_sample(cores, batch))
    args: dict[str, Any] = {
        "counts_ptr": counts, "counts_batch_stride": counts.strides[0], "batch": batch, "n": n, "rows": length,
        "size_class": backend.size_class(out.nbytes),
    }
    short = short_rows(backend, rows, [counts], spans=2)
    is_short = short is not None and short.gain >= 1
    if not is_short and _gains_by_staging(rows):
        dense, copy = dense_copy(backend, feeds)
        return [copy, *feeds_repeat(backend, out, dense, repeats)]
    args["COUNTS"] = max(power_of_four(n, SEARCHED_COUNTS), REPEATED_COUNTS) if is_short else REPEATED_COUNTS
    args["ends_ptr"], summing = block_ends(backend, repeats, args["COUNTS"])

    def as_boxes() -> Launch:
        word, axes, strides = whole_words(rows, (x, y))
        row: dict[str, Any] = strides | {name: stride_argument(strides[name]) for name in ("x_stride", "y_stride")}
        row |= row_axes(axes) if axes else {"MORE": ()}
        run, *outer = axes or [Axis(1, 1, 1)]
        run_bytes = run.size * (word if (run.x, run.y) == (1, 1) else BUFFER_BLOCK)  # in the buffer
        lines = (power_of_two if args["size_class"] else power_of_four)(volume(outer[:1]), MOST_LINES)

        def tiles(tile: Arguments) -> int:
            blocks = cdiv(run_bytes, tile["COLUMNS"]) * cdiv(volume(outer[:1]), min(lines, tile["ROWS"]))
            return chunks * batch * blocks * volume(outer[1:])

        return Launch(
            feeds_repeat_kernel, tiles, MOST_LINES=lines,
            x_ptr=x.as_words(word), y_ptr=y.as_words(word), **args, **row, counts_stride=counts.step, chunks=chunks,
        )

    if short is None:
        return [*summing, as_boxes()]

    def on_chip() -> Launch:
        fewer = min(chunks, max(cdiv(length, LANES), cores // batch))  # only idle cores are worth short chunks
        row = {name: arg for name, arg in short.args.items() if name not in Y_NAMES}
        return Launch(repeat_short_rows_kernel, fewer * batch, **args, **row, chunks=fewer)

    return [*summing, short.choose(on_chip, as_boxes)]


def _gains_by_staging(rows: Rows) -> bool:
    """Whether boxes would load x a word at a time, and often enough to repay a dense copy of it."""
    (x, y), (word, axes, _) = rows.pairs[0], whole_words(rows, rows.pairs[0])
    is_strided = bool(axes) and axes[0].x > 1 and y.is_contiguous
    return is_strided and STAGED_WORDS * word <= x.nbytes <= 2 * y.nbytes


def segment_sum(backend: Backend, out: Layout, grad: Layout, repeats: Layout, order: Layout | None) -> list[Launch]:
    number = float_name(grad.dtype, has_float64=False)
    if order and grad.row_bytes() <= SORTED_ROW and (count := grad.shape[0]) >= SORTED_ROWS:
        in_order = Layout.fresh("in_order", grad.shape, grad.dtype, grad.device)
        picked = Rows([(grad, in_order)], ["x_stride"], ["y_stride"], count, ZERO, Runs(count, count, scattered=True))
        sorting = move_rows(backend, "gather_rows", picked, {"index": order}, rows=count, limit=count)
        return [sorting, *segment_sum(backend, out, in_order, repeats, None)]
    counts, x, y = with_batch(repeats, grad, out)
    (batch, n), rows = counts.shape, x.shape[1]
    word, axes, strides = Rows([(x, y)], X_NAMES, Y_NAMES, rows).in_words((x, y), base_word(grad, numeric=True))
    run, *outer = axes = axes or [Axis(1, 1, 1)]
    width = volume(axes)
    gathers = (
        not order and run.x == 1 and strides["x_stride"] == width == run.size and counts.is_unit_stepped
        and _suits_gathering(backend.cores, width, n, rows, batch) and can_gather(backend, grad.device)
    )
    tile = _summing_tile(run, gathers, n, rows)
    chunks = min(cdiv(n + rows, 16), chunks_per_sample(backend.cores, batch))
    partial, notes = partial_sums(out, word, width, chunks * batch)
    shared = {
        "y_ptr": y.as_words(word), "partial_ptr": partial, "notes_ptr": notes, "n": n, "batch": batch, "chunks": chunks,
        "FLOAT": number, "ROWS": tile.pop("ROWS"), "RUN": tile["RUN"],
    }
    launches = after_block_sums(backend, repeats, Launch(
        segment_sum_kernel, batch * chunks * cdiv(run.size, tile["RUN"]) * volume(outer), x_ptr=x.as_words(word),
        order_ptr=order, counts_ptr=counts, halves_ptr=counts.as_words(4), rows=rows, counts_stride=counts.step,
        counts_batch_stride=counts.strides[0], x_batch_stride=strides["x_batch_stride"], x_stride=strides["x_stride"],
        y_stride=width, **{name: arg for name, arg in row_axes(axes).items() if name != "y_step"},
        per_row=reciprocal(width) if gathers else None, most_rows=BLOCK_ROWS, HALVES=counts.halves, **shared | tile,
    ))
    if chunks > 1:
        launches.append(Launch(join_segments_kernel, batch * chunks * cdiv(width, tile["RUN"]), **shared, width=width))
    return launches


def _suits_gathering(cores: int, width: int, n: int, rows: int, batch: int) -> bool:
    enough = n >= WALKS_TO_GATHER and n * batch >= WALKS_TO_GATHER * cores
    return enough and (rows // n + 4) * max(4 * (width - 2), 1) <= 4 * GATHERED_SEGMENT


def _summing_tile(run: Axis, gathers: bool, n: int, rows: int) -> dict[str, Any]:
    """Return the tile for `n` segments of `rows` rows in all."""
    side, mean = power_of_two(max(run.size, 2), 4096 if run.x == 1 else 128), rows // n + 1
    row_bytes = max(4 * side, BUFFER_BLOCK) if run.x == 1 else BUFFER_BLOCK * side
    tile_bytes = 32768 if run.x == 1 and mean * row_bytes >= 16384 and not gathers else 16384
    tile = {"RUN": side, "ROWS": tile_bytes // row_bytes, "short": 2 * mean + SHORT_SEGMENT, "COUNTS": WALKED_COUNTS}
    if gathers:  # enough lanes for their rows to nearly fill a span
        lanes = max(power_of_two(SUMMED_SPAN.value * n // (rows + n // 2 + 1) + 1, 2048) // 2, side, 8)
        tile |= {"COUNTS": 512, "LANES": lanes, "STEPS": (2048 if mean > 1 else 1024) // lanes}
    return tile
