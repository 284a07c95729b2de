"""Planning `feeds_repeat`, the sums of rows in gradients, and the running sums of counts that both search."""

from typing import Any

from tilemove.launch._plan.layout import VECTOR_BYTES, Layout, base_word, float_name, volume
from tilemove.launch._runtime import configs
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.counts import after_block_sums, partial_sums, with_batch
from tilemove.launch._tiling.moves import Rows
from tilemove.launch._tiling.simt import matrix
from tilemove.launch._tiling.simt.rows import direction, pair_arguments, widest_words
from tilemove.triton_kernels.simt.counts import block_sums_kernel
from tilemove.triton_kernels.simt.feeds_repeat import feeds_repeat_kernel
from tilemove.triton_kernels.simt.segment_sum import join_segments_kernel, segment_sum_kernel
from tilemove.triton_kernels.simt.sum_by_index import sum_by_index_kernel
from tilemove.triton_kernels.sizes import cdiv, power_of_four, power_of_two

X_NAMES, Y_NAMES = ["x_batch_stride", "x_stride"], ["y_batch_stride", "y_stride"]
# A chunk of `feeds_repeat` has so many tiles, unless that leaves too few chunks to fill the device.
TILES_PER_CHUNK, FEWEST_CHUNKS = 4, 512
# About as many programs of a sum as a GPU runs at once. More would only add to the second launch's work.
RESIDENT_PROGRAMS = 1024
# A segment of up to so many rows is summed beside its neighbours. Longer ones are walked, in blocks of the second.
SHORT_SEGMENT, WALKED_COUNTS = 24, 16
# The rows of a block whose offsets within it fit int32.
BLOCK_ROWS = (1 << 30) - 1


def block_sums(backend: Backend, ends: Layout, counts: Layout, block: int, running: bool, strict: bool) -> Launch:
    (counts,), span = with_batch(counts), 16384 if backend.interpret else 1024
    batch, n = counts.shape
    return Launch(
        block_sums_kernel, batch * (1 if running else cdiv(n, span)), counts_ptr=counts, sums_ptr=ends, n=n,
        stride=counts.strides[1], batch_stride=counts.strides[0], COUNTS=block, SPAN=span, RUNNING=running,
        STRICT=strict,
    )


def feeds_repeat(backend: Backend, out: Layout, feeds: Layout, repeats: Layout) -> list[Launch]:
    counts, x, y = with_batch(repeats, feeds, out)
    (batch, n), rows, size_class = counts.shape, y.shape[1], backend.size_class(out.nbytes)
    moved = Rows([(x, y)], X_NAMES, Y_NAMES, rows)
    (words,) = widest_words(moved, size_class)
    down = direction(moved, [words])
    args = pair_arguments((x, y), words, down)
    args |= {
        "counts_ptr": counts, "counts_batch_stride": counts.strides[0], "counts_stride": counts.strides[1], "n": n,
        "rows": rows, "INDEX": matrix.index_type([args["x_ptr"], args["y_ptr"]]), "WORDS": matrix.words_in(words.word),
        # Enough counts that a block usually fills a tile, and few enough that reading them costs little.
        "COUNTS": 1024 if backend.interpret else 256 if y.row_bytes(2) <= 16 else 64,
        "DOWN": down, "size_class": size_class,
    }
    tile = args | dict(configs.default_constants(feeds_repeat_kernel, args))
    row_tiles, across = cdiv(rows, tile["ROWS"]), cdiv(args["width"] * args["WORDS"], tile["COLUMNS"]) * batch
    # Fill the device, and spread sparse counts out, but keep a chunk long beside the counts that it reads.
    filling = min(cdiv(FEWEST_CHUNKS, across), cdiv(row_tiles, 2))
    wanted = max(cdiv(row_tiles, TILES_PER_CHUNK), filling, min(n // (2 * args["COUNTS"]), rows))
    chunk_rows = cdiv(rows, min(wanted, 3) if backend.interpret else wanted)
    launch = Launch(
        feeds_repeat_kernel, lambda tile: matrix.tiles_across(args["width"], tile) * cdiv(rows, chunk_rows) * batch,
        **args, chunk_rows=chunk_rows,
    )
    return after_block_sums(backend, repeats, launch)


def segment_sum(backend: Backend, out: Layout, grad: Layout, repeats: Layout, order: Layout | None) -> list[Launch]:
    counts, x, y = with_batch(repeats, grad, out)
    (batch, n), rows, word = counts.shape, x.shape[1], base_word(grad, numeric=True)
    words = Rows([(x, y)], X_NAMES, Y_NAMES, rows).in_words((x, y), word).widest(VECTOR_BYTES, (x, y), half_way=False)
    vector, width = words.word // word, volume(words.axes)
    tile = _summing_tile(backend, width * vector, vector > 1, n, rows, batch)
    chunks, across = tile.pop("chunks"), cdiv(width * vector, tile["COLUMNS"])
    partial, notes = partial_sums(out, word, width * vector, chunks * batch)
    shared = {
        "y_ptr": y.as_words(word), "partial_y_ptr": partial, "notes_ptr": notes, "n": n, "width": width,
        "chunks": chunks, "FLOAT": float_name(grad.dtype), "PARTIAL": "float64" if word == 8 else "float32",
        "WORDS": vector,
    }
    launches = after_block_sums(backend, repeats, Launch(
        segment_sum_kernel, batch * chunks * across, x_ptr=x.as_words(word), order_ptr=order, counts_ptr=counts,
        rows=rows, counts_batch_stride=counts.strides[0], counts_stride=counts.strides[1],
        x_batch_stride=words.named["x_batch_stride"], x_stride=words.named["x_stride"],
        column_axes=matrix.as_tuples(words.axes), most_rows=BLOCK_ROWS, **shared, **tile,
    ))
    if chunks > 1:  # one program adds all parts of a long segment, so these tiles are tall
        columns = tile["COLUMNS"] if backend.interpret else min(tile["COLUMNS"], 64)
        tiles = batch * chunks * cdiv(width * vector, columns)
        launches.append(Launch(join_segments_kernel, tiles, **shared, ROWS=64, COLUMNS=columns))
    return launches


def _summing_tile(backend: Backend, width: int, has_vectors: bool, n: int, rows: int, batch: int) -> dict[str, Any]:
    """Return the tile and the chunks for a `batch` of `n` segments, with `rows` rows of `width` numbers."""
    numbers, mean = 1 << 15 if backend.interpret else 2048 if has_vectors else 1024, rows // n + 1
    columns = power_of_two(max(width, 2), numbers // (8 if has_vectors else 16))
    together = min(numbers // columns, 256)
    steps, short, units = power_of_four(cdiv(mean, SHORT_SEGMENT), together), 2 * mean + SHORT_SEGMENT, 64
    if 4 * steps <= together:
        counts = together // steps
        units = max(counts * mean, 64)  # a block's short segments are never split between chunks
    else:
        counts, steps, short = min(together, WALKED_COUNTS), 1, SHORT_SEGMENT
    most_chunks = cdiv(RESIDENT_PROGRAMS, cdiv(width, columns) * batch)
    return {
        "COUNTS": counts, "STEPS": steps, "ROWS": min(numbers // columns, 64), "COLUMNS": columns, "short": short,
        "chunks": min(cdiv(n + rows, 1024 if backend.interpret else units), most_chunks),
    }


def sum_by_index(backend: Backend, y: Layout, x: Layout, index: Layout) -> Launch:
    word, number = base_word(x, numeric=True), float_name(x.dtype)
    rows = Rows([(x, y)], ["x_stride"], ["y_stride"], y.shape[0])
    words = rows.in_words((x, y), word).widest(VECTOR_BYTES, (x, y), half_way=False)
    vector, width = words.word // word, volume(words.axes)
    columns = min(power_of_four(max(width * vector, 16), 1024), 256 if vector == 1 else 512)
    x, y = x.as_words(word), y.as_words(word)
    return Launch(
        sum_by_index_kernel, rows.count * cdiv(width * vector, columns), x_ptr=x, y_ptr=y, index_ptr=index,
        index_stride=index.strides[0], indices=index.numel, x_stride=words.named["x_stride"], width=width,
        column_axes=matrix.as_tuples(words.axes), FLOAT=number,
        INDICES=2 * power_of_four(max(cdiv(index.numel, 2), 64), 1024), INDEX=matrix.index_type([x, y]), WORDS=vector,
        ROWS=16, COLUMNS=columns,
    )
