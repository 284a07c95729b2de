"""Planning the kernels that move whole rows. Each operator has one for runs, and most have one for short rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilemove.launch._plan.layout import GATHERED_WORD, WIDEST_WORD, Axis, Layout, base_word, stride_argument, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK, SHORT_STORE, more_axes
from tilemove.launch._tiling.ascend.short_rows import short_rows
from tilemove.launch._tiling.moves import Rows, Words, for_values
from tilemove.triton_kernels.ascend import indexed_rows, jagged, kv_cache, roll_rows, table_segments, windows
from tilemove.triton_kernels.sizes import cdiv, power_of_four, power_of_two

TILE_BYTES = 32768
# So many single words take several times a copy's launch to load.
STAGED_WORDS = 1 << 17
# Each column of a turned run is a burst of its own. Beyond so many rows, a copy would save less than half the time.
TURNED_RUN = 12
# Where only y is contiguous down the rows, runs of so many are stored a column at a time, unless they can be turned.
SPREAD_RUN = 8
KERNELS = {
    "gather_rows": (indexed_rows.gather_rows_kernel, indexed_rows.gather_short_rows_kernel),
    "scatter_rows": (indexed_rows.scatter_rows_kernel, indexed_rows.copy_short_rows_kernel),
    "gather_kv_cache": (kv_cache.gather_kv_cache_kernel, kv_cache.gather_short_kv_cache_kernel),
    "jagged_to_padded": (jagged.jagged_to_padded_kernel, jagged.short_jagged_to_padded_kernel),
    "padded_to_jagged": (jagged.padded_to_jagged_kernel, jagged.short_padded_to_jagged_kernel),
    "roll_rows": (roll_rows.roll_rows_kernel, roll_rows.roll_short_rows_kernel),
    "gather_segments": (table_segments.table_segments_kernel, table_segments.gather_short_segments_kernel),
    "scatter_segments": (table_segments.table_segments_kernel, None),
    "window_partition": (windows.window_partition_kernel, windows.short_window_partition_kernel),
    "window_merge": (windows.window_merge_kernel, windows.short_window_merge_kernel),
}


def move_rows(backend: Backend, name: str, rows: Rows, indexes: dict[str, Layout | None], /, **args: Any) -> Launch:
    """Return a launch of the row mover `name`. Each of `indexes` becomes a pointer, and the stride of its last axis."""
    (for_runs, for_short_rows), size_class = KERNELS[name], backend.size_class(rows.nbytes)
    for index, layout in indexes.items():
        args |= {f"{index}_ptr": layout, f"{index}_stride": layout and layout.step}
    steering = [layout for layout in (*indexes.values(), args.get("shifts_ptr")) if layout]
    if name == "roll_rows" and (shifts := args["shifts_ptr"]):
        args |= {"shifts_ptr": shifts.as_words(4), "HALVES": shifts.halves}

    def as_runs() -> Launch:
        flat = _flat(rows) if name.endswith("_segments") else None
        described = _run_arguments(_flattened(rows) if flat else rows, size_class) | ({"flat": flat} if flat else {})
        tiles = rows.count * (described["blocks"] or 1)
        return Launch(for_runs, tiles, **args, **described, size_class=size_class)

    short = short_rows(backend, rows, steering) if for_short_rows and _may_go_on_chip(name, rows, args) else None
    if short is None:
        return as_runs()

    def on_chip() -> Launch:
        given = args | short.args | {"size_class": size_class}  # it has none for strides that it takes to be dense
        return Launch(
            for_short_rows, rows.count, **{key: given[key] for key in for_short_rows.arg_names if key in given}
        )

    return short.choose(on_chip, as_runs)


def gains_by_staging(rows: Rows, launch: Launch) -> bool:
    """Whether `launch` loads a few words at a time, and often enough to repay a copy of all of x."""
    (x, _), runs, args = rows.pairs[0], rows.runs, launch.args
    if "RUN" not in args or args["x_step"] in (None, 0) or args["y_step"] is not None or x.is_empty:
        return False
    bursts, least = rows.nbytes // args["x_ptr"].word_bytes, STAGED_WORDS
    if args.get("DOWN") and runs:
        count = max(runs.runs, 1)
        if runs.rows > TURNED_RUN * count:
            return False
        bursts, least = bursts * count // max(runs.rows, count), STAGED_WORDS // 2
    return bursts >= least and x.nbytes <= 2 * rows.nbytes


def _may_go_on_chip(name: str, rows: Rows, args: dict[str, Any]) -> bool:
    if name == "scatter_rows":  # only sources that are named one by one gain
        return args.get("sources_ptr") is not None and not args["STAGED"]
    # In a transposed table a place reaches over most of its row, and the chip would load all of that for each.
    (x, y), runs = rows.pairs[0], rows.runs
    is_transposed = name == "gather_segments" and x.strides[1] == 1 and y.row_bytes() > y.dtype.itemsize
    return not (is_transposed and runs and runs.rows >= 2 * runs.runs)


def _flat(rows: Rows) -> int | None:
    """Return a short row's elements, if a segment is one run of them. A box of such rows costs a burst for each."""
    sides = zip(rows.pairs[0], (len(rows.x_names), len(rows.y_names)), strict=True)
    x, y = (side._replace(shape=side.shape[n - 1:], strides=side.strides[n - 1:]) for side, n in sides)
    is_short = len(y.shape) > 1 and y.row_bytes() < SHORT_STORE
    return math.prod(y.shape[1:]) if is_short and x.is_contiguous and y.is_contiguous else None


def _flattened(rows: Rows) -> Rows:
    """Return the same with each element of a row as a row."""
    def flattened(side: Layout, leading: int) -> Layout:
        shape = *side.shape[:leading - 1], math.prod(side.shape[leading - 1:])
        return side._replace(shape=shape, strides=(*side.strides[:leading - 1], 1))

    x, y = rows.pairs[0]
    return rows._replace(pairs=[(flattened(x, len(rows.x_names)), flattened(y, len(rows.y_names)))])


class _Row(NamedTuple):
    words: Words
    is_spread: bool  # rows lie closer together than a row's own words do, so a tile takes one word of each
    down: str | None  # the one side on which rows are adjacent words, so that a tile is turned


def whole_words(rows: Rows, pair: tuple[Layout, Layout]) -> Words:
    """Boxes count bytes, so wider words gain only if the row becomes a single one."""
    words = rows.in_words(pair, base_word(*pair))
    widest = words.widest(WIDEST_WORD, pair)
    return widest if len(widest.axes) < len(words.axes) else words


def _row(rows: Rows, pair: tuple[Layout, Layout]) -> _Row:
    words = whole_words(rows, pair)
    if not words.axes:
        return _Row(words._replace(axes=[Axis(1, 1, 1)]), True, None)
    run, x_stride, y_stride = words.axes[0], words.named[rows.x_names[-1]], words.named[rows.y_names[-1]]
    if rows.runs is None:  # a scatter stores each run of rows by itself
        return _Row(words, False, None)
    turns = words.word <= GATHERED_WORD and rows.runs.rows >= 2 * rows.runs.runs
    if rows.fill is None and y_stride == run.x == 1 < run.y:
        return _Row(words, not turns and rows.runs.rows >= SPREAD_RUN * rows.runs.runs, "y" if turns else None)
    is_spread = x_stride < run.x and y_stride < run.y
    return _Row(words, is_spread, "x" if turns and not is_spread and x_stride == run.y == 1 < run.x else None)


def _run_arguments(rows: Rows, size_class: int) -> dict[str, Any]:
    described = [_row(rows, pair) for pair in rows.pairs]
    if len({row.down for row in described}) > 1:  # one form moves both
        described = [row._replace(down=None) for row in described]
    pairs, blocks = [], 1
    for (x, y), row in zip(rows.pairs, described, strict=True):
        (word, axes, strides), (run, lines) = row.words, _block(rows, row, size_class)
        pairs.append({
            "x_ptr": x.as_words(word), "y_ptr": y.as_words(word), **row_axes(axes), "RUN": run, "LINES": lines,
            **{name: stride_argument(stride) for name, stride in strides.items()},
        })
        blocks = max(blocks, cdiv(axes[0].size, run) * cdiv(volume(axes[1:2]), lines) * volume(axes[2:]))
    args = pairs[0] | (for_values(pairs[1]) if pairs[1:] else {}) | {"blocks": stride_argument(blocks)}
    return args | ({"DOWN": described[0].down} if described[0].down else {})


def row_axes(axes: Sequence[Axis]) -> dict[str, Any]:
    """Return the arguments that describe a row to `runs.row_block`."""
    run, *outer = axes
    args = {"width": run.size, "x_step": stride_argument(run.x), "y_step": stride_argument(run.y)}
    lines = {"lines": outer[0].size, "x_line_stride": outer[0].x, "y_line_stride": outer[0].y} if outer else {}
    return args | lines | {"MORE": more_axes(outer[1:])}


def _block(rows: Rows, row: _Row, size_class: int) -> tuple[int, int]:
    """Return the RUN and the LINES of a row that a tile takes."""
    (word, axes, _), share, side = row.words, TILE_BYTES // len(rows.pairs), BUFFER_BLOCK // row.words.word
    width, lines = (1, 1) if row.is_spread else (axes[0].size, 1 if row.down else volume(axes[1:2]))
    if rows.runs is None:  # a scatter stores a few rows of a loaded tile, so each must start a block of the buffer
        width = max(width, side)
    if not size_class:  # a few shapes serve every size
        width, lines = (power_of_four(size, TILE_BYTES // word // 4) for size in (width, lines))
    if row.down:  # the buffer holds the tile both ways round, and neither side may be under a block
        return max(power_of_two(width, share // max(word, 2) // 2 // side), side), 1
    is_dense = (axes[0].x, axes[0].y) == (1, 1)
    room = share // 2 // (max(word, BUFFER_BLOCK // power_of_two(width, BUFFER_BLOCK)) if is_dense else BUFFER_BLOCK)
    run = power_of_two(width, room)
    return run, power_of_two(lines, room // run)


def window_arguments(y: Layout, image: Sequence[tuple[int, int, int]]) -> tuple[Layout, list[str], dict[str, Any]]:
    """Return y as the kernels number its rows, the names of its strides, and the other arguments of a window mover.

    `image` has each axis's size, window and shift, innermost first.
    """
    groups = Layout.fresh(y.name, (math.prod(y.shape[:-2]), *y.shape[-2:]), y.dtype, y.device)
    args = {"groups": groups.shape[0]}
    for k, (size, window, shift) in enumerate(image):
        args |= {f"size{k}": size, f"WINDOW{k}": window, f"shift{k}": shift}
    return groups, ["y_group_stride", "y_stride"], args
