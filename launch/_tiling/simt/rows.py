"""Planning the kernels that move whole rows."""

import math
from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.layout import VECTOR_BYTES, WIDEST_WORD, Layout, base_word
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.moves import Rows, Runs, Words, for_values
from tilemove.launch._tiling.simt import matrix
from tilemove.triton_kernels.simt import indexed_rows, jagged, kv_cache, roll_rows, table_segments, windows
from tilemove.triton_kernels.simt.checks import spare_programs
from tilemove.triton_kernels.simt.rows import SIDE
from tilemove.triton_kernels.sizes import cdiv

LINE_BYTES, PATCH = 128, SIDE.value
# With fewer, the launch of a copy would take much of what it saves.
STAGED_WORDS = 1 << 22
# For rows of up to so many elements, finding a source takes longer than moving them. No config has more rows.
NARROW_ROW, TALLEST_TILE = 8, 1024
KERNELS = {
    "gather_rows": indexed_rows.gather_rows_kernel, "scatter_rows": indexed_rows.scatter_rows_kernel,
    "gather_kv_cache": kv_cache.gather_kv_cache_kernel, "roll_rows": roll_rows.roll_rows_kernel,
    "jagged_to_padded": jagged.jagged_to_padded_kernel, "padded_to_jagged": jagged.padded_to_jagged_kernel,
    "gather_segments": table_segments.table_segments_kernel, "scatter_segments": table_segments.table_segments_kernel,
    "window_partition": windows.window_partition_kernel, "window_merge": windows.window_merge_kernel,
}


def move_rows(backend: Backend, name: str, rows: Rows, indexes: dict[str, Layout | None], /, **args: Any) -> Launch:
    """Return a launch of the row mover `name`. Each of `indexes` becomes a pointer, and the stride of its last axis."""
    size_class = backend.size_class(rows.nbytes)
    words = widest_words(rows, size_class)
    down = direction(rows, words)
    keys, *values = (pair_arguments(pair, own, down) for pair, own in zip(rows.pairs, words, strict=True))
    args |= keys | (for_values(*values) if values else {})
    for index, layout in indexes.items():
        args |= {f"{index}_ptr": layout} | ({f"{index}_stride": layout.strides[-1]} if layout else {})
    if "image" in args:
        args |= _image_axes(args)
    pointers = [arg for arg in args.values() if isinstance(arg, Layout)]
    width = max(keys["width"], values[0]["width"]) if values else keys["width"]
    if name == "roll_rows" and not indexes["offsets"] and width <= NARROW_ROW and args["rows"] >= TALLEST_TILE:
        args["LEAST_ROWS"] = TALLEST_TILE
    spare = spare_programs(offsets.numel) if (offsets := indexes.get("offsets")) else 0
    return Launch(
        KERNELS[name], lambda tile: matrix.count_tiles(rows.count, width, tile) + spare, **args,
        INDEX=matrix.index_type(pointers, rows.reach, rows.count), WORDS=matrix.words_in(words[0].word),
        DOWN=down, size_class=size_class,
    )


def gains_by_staging(rows: Rows, launch: Launch) -> bool:
    """Whether `launch` loads a line of the cache for each narrow word, and reads x several times over."""
    (x, _), args = rows.pairs[0], launch.args
    word, (_, x_stride, _) = args["x_ptr"].word_bytes, args["column_axes"][0]
    is_uncoalesced = not args["DOWN"] and word <= 2 and x_stride * word >= LINE_BYTES
    return is_uncoalesced and rows.nbytes >= STAGED_WORDS * word and 0 < 4 * x.nbytes <= rows.nbytes


def widest_words(rows: Rows, size_class: int) -> list[Words]:
    """Return each pair's row in its widest words. They move as vectors only if both pairs can."""
    def within(most: int) -> list[Words]:
        return [rows.in_words(pair, base_word(*pair)).widest(most, pair, size_class > 0) for pair in rows.pairs]

    words = within(VECTOR_BYTES)
    return within(WIDEST_WORD) if len({matrix.words_in(own.word) for own in words}) > 1 else words


def pair_arguments(pair: tuple[Layout, Layout], words: Words, down: str | None = None) -> dict[str, Any]:
    x, y = (matrix.in_words(layout, words.word) for layout in pair)
    sizes = [cdiv(axis.size, PATCH) * PATCH if down == "within" else axis.size for axis in words.axes]
    row = {"width": math.prod(sizes), "column_axes": matrix.as_tuples(words.axes)}
    return {"x_ptr": x, "y_ptr": y} | row | words.named


def direction(rows: Rows, words: Sequence[Words]) -> str | None:
    """Return the kernels' DOWN, given each pair's words."""
    return _down(rows, words[0]) or ("within" if all(map(_is_transposed_within, words)) else None)


def _is_transposed_within(words: Words) -> bool:
    """Whether a row is a matrix that x holds transposed, and so large that a warp would load from 16 lines or more."""
    if len(words.axes) != 2 or words.word > WIDEST_WORD:
        return False
    along_y, along_x = words.axes
    is_far = 2 * along_y.x * words.word >= LINE_BYTES
    return along_x.x == 1 and along_y.y == 1 and is_far and min(along_y.size, along_x.size) >= PATCH


def _down(rows: Rows, words: Words) -> str | None:
    """Return the side on which rows lie closer together than a row's own words do."""
    if not words.axes or words.word > WIDEST_WORD:
        return None

    def is_down(row_stride: int, stride: int, runs: Runs | None = None) -> bool:
        """At most `stride` rows lie side by side, or one run. If those are few, a warp touches fewer lines across."""
        if row_stride >= stride or stride * stride * words.word <= LINE_BYTES:
            return False
        return runs is None or runs.rows * stride * words.word > runs.runs * LINE_BYTES

    x_stride, y_stride = (words.named[names[-1]] for names in (rows.x_names, rows.y_names))
    in_x = x_stride > 0 and is_down(x_stride, min(axis.x for axis in words.axes))
    in_y = is_down(y_stride, words.axes[0].y, rows.runs if rows.fill is None else None)
    return "both" if in_x and in_y else "x" if in_x else "y" if in_y else None


def window_arguments(y: Layout, image: Sequence[tuple[int, int, int]]) -> tuple[Layout, list[str], dict[str, Any]]:
    """Return y as the kernels number its rows, the names of its strides, and the other arguments of a window mover.

    `image` has each axis's size, window and shift, innermost first.
    """
    pixels = Layout.fresh(y.name, (math.prod(y.shape[:-1]), y.shape[-1]), y.dtype, y.device)
    return pixels, ["y_stride"], {"rows": pixels.shape[0], "image": image}


def _image_axes(args: dict[str, Any]) -> dict[str, Any]:
    """Take the image and its strides out of `args`, and return them as the kernels' tuples."""
    image = args.pop("image")
    strides = [args.pop(name) for name in ("x_stride", "x_stride1", "x_stride2")[:len(image)]]
    axes = tuple((size, shift, stride) for (size, _, shift), stride in zip(image, strides, strict=True))
    return {"image_axes": axes, "WINDOW": tuple(window for _, window, _ in image)}
