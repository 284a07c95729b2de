"""Planning `strttp` and `stpttr`: lines that are runs move as boxes, and the others are rearranged on chip."""

import math
from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.layout import GATHERED_WORD, Axis, float_name, stride_argument, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK, STAGED_BYTES, outer_arguments
from tilemove.launch._tiling.moves import NO_AXIS
from tilemove.launch._tiling.staging import dense_copy
from tilemove.launch._tiling.triangles import Triangles
from tilemove.triton_kernels.ascend.small_triangles import small_triangles_kernel
from tilemove.triton_kernels.ascend.square_tiles import square_tiles_kernel
from tilemove.triton_kernels.ascend.stpttr import stpttr_kernel
from tilemove.triton_kernels.ascend.strttp import strttp_kernel
from tilemove.triton_kernels.ascend.transposed_triangles import transposed_triangles_kernel
from tilemove.triton_kernels.sizes import cdiv, power_of_four, power_of_two, reciprocal

SMALL_SIDE = 128
# Ascend moves a short line of this many matrices, as it is, in the time that it takes to work out how to gather them.
MOVED_MATRICES = 96
# What small triangles may load at a time, and how many times what it needs.
SPAN_BYTES, SPARSEST = 32768, 4
# A block of columns that is packed, and the fewest words in one of its rows.
BLOCK_BYTES, STRIP_WORDS = 65536, 16
# A row of a square tile that is unpacked.
SQUARE_ROW_BYTES = 256


def triangles(backend: Backend, call: Triangles) -> list[Launch]:
    on_chip = call.n > 1 and (_small(backend, call) or _transposed(call))
    if on_chip and can_gather(backend, call.matrix.device):
        return [on_chip]
    x, _ = call.sides
    is_strided = min(x.strides[-2 if call.packs else -1:]) != 1
    # Words of 8 bytes load as quickly from a tile whose matrices lie side by side.
    is_side_by_side = call.word > GATHERED_WORD and any(axis.x == 1 for axis in call.batch(1, with_parts=False)[-1:])
    if is_strided and not is_side_by_side and x.nbytes >= STAGED_BYTES and call.n > 1:
        dense, copy = dense_copy(backend, x)
        line, position = (call.n, 1) if call.line == x.strides[-2 if call.packs else -1] else (1, call.n)
        staged = call._replace(packed=dense)
        if call.packs:
            staged = call._replace(matrix=dense, line=line, position=position)
        if not call.packs or call.line != call.position:
            return [copy, *triangles(backend, staged)]
    return [_by_lines(backend, call)]


def _shared(call: Triangles, word: int) -> dict[str, Any]:
    x, y = call.sides
    args = {
        "x_ptr": x.as_words(word),
        "y_ptr": y.as_words(word),
        "n": call.n,
        "GROWING": call.growing,
        "SKIP": call.skip,
    }
    if call.packs:
        return args | {"FLOAT": float_name(x.dtype, has_float64=False) if call.sums else None}
    return args | {"SYMMETRIC": call.mirrors}


def _batch_arguments(batch: Sequence[Axis]) -> dict[str, Any]:
    """The longest axis goes into the tile."""
    in_tile = {"batch": batch[-1].size, "x_batch_stride": batch[-1].x, "y_batch_stride": batch[-1].y} if batch else {}
    return in_tile | outer_arguments(batch[:-1])


def _by_lines(backend: Backend, call: Triangles) -> Launch:
    parts = call.matrix.dtype.itemsize // call.word
    batch = call.batch(parts, with_parts=True)
    return Launch(
        strttp_kernel if call.packs else stpttr_kernel,
        lambda tile: call.n * cdiv(volume(batch[-1:]), tile["ROWS"]) * volume(batch[:-1]),
        **_shared(call, call.word), **_batch_arguments(batch), line_stride=stride_argument(call.line * parts),
        position_stride=stride_argument(call.position * parts),
        packed_stride=stride_argument(call.packed.strides[-1] * parts),
        size_class=backend.size_class(call.sides[1].nbytes),
    )


def _small(backend: Backend, call: Triangles) -> Launch | None:
    """Return the launch for small triangles whose results are dense."""
    n, line, position, word = call.n, call.line, call.position, min(call.word, GATHERED_WORD)
    if n > SMALL_SIDE or (call.are_runs and math.prod(call.matrix.shape[:-2]) < MOVED_MATRICES):
        return None
    args, parts = _shared(call, word), call.matrix.dtype.itemsize // word
    if call.packs:
        # If the batch lies between the matrix's entries, they are that many places apart.
        step = min(line, position) if 0 < min(line, position) * n == max(line, position) else 1
        entries, is_dense = call.packed.shape[-1], call.packed.strides[-1] == 1
        places = (n - 1) * (line + position) // step + 1
        args |= {"line_places": line // step, "position_places": position // step}
    else:
        entries, is_dense = n * n, sorted([line, position]) == [1, n]
        step, places = call.packed.strides[-1], call.packed.shape[-1]
        args |= {"per_side": reciprocal(n), "TRANSPOSED": position != 1}
    *outer, batch = call.batch(parts, with_parts=False) or [NO_AXIS]
    words, capacity = entries * parts, SPAN_BYTES // max(word, 2)
    is_one_run = batch.y == words  # otherwise a group is a single matrix
    wanted = max(words, batch.size * volume(outer) * words // backend.cores) if is_one_run else words
    lanes = min(max(power_of_four(wanted, 4096), 256), 2048 if call.sums else 4096)
    group = max(lanes // words, 1) if is_one_run else 1
    loading = is_dense and _loading(capacity, BUFFER_BLOCK // word, lanes, group, parts, places, step * parts, batch.x)
    if not loading:
        return None
    pieces = cdiv(words, lanes)
    shares = min(max(backend.cores // pieces, 1), cdiv(batch.size, loading["group"]) * volume(outer))
    return Launch(
        small_triangles_kernel, pieces * shares, **args, **loading, **_batch_arguments([*outer, batch]),
        entries=entries,
        per_matrix=reciprocal(entries), places=places, step=step * parts, shares=shares, PACKS=call.packs, PARTS=parts,
        LANES=lanes,
    )


def _loading(
    capacity: int, shortest: int, lanes: int, group: int, parts: int, places: int, step: int, stride: int
) -> dict[str, Any] | None:
    """Return how up to `group` sources are loaded into `capacity` words, or None if those cannot hold one.

    The sources lie `stride` apart, and each has `places` elements of `parts` words that are `step` apart.
    """
    reach = (places - 1) * step + parts
    span = min(4 * lanes if reach <= 4 * lanes else capacity, capacity)
    if stride == parts < step:  # the batch is innermost, so each place gets a line
        form, lines = "places", power_of_two(max(places, 2))
        if (span := capacity // lines) < shortest:
            return None
        group = min(group, span // parts)
    elif reach > capacity:
        return None
    elif stride <= SPARSEST * reach or group == 1 or 2 * reach > span:
        form, lines, group = "flat", 1, min(group, (span - reach) // max(stride, 1) + 1)
    else:
        form, lines = "matrices", span // max(power_of_two(reach), shortest)
        span, group = span // lines, min(group, lines)
    return {"FORM": form, "LINES": lines, "SPAN": span, "group": group}


def _transposed(call: Triangles) -> Launch | None:
    """Return the launch for other triangles whose lines run across the matrix's rows, or are mirrored."""
    if call.are_runs or call.packed.strides[-1] != 1 or min(call.line, call.position) != 1:
        return None
    n, word = call.n, min(call.word, GATHERED_WORD)
    element = call.matrix.dtype.itemsize
    parts = element // word
    batch = call.batch(parts, with_parts=False)
    args = _shared(call, word) | {"row_stride": max(call.line, call.position) * parts, "PARTS": parts}
    if call.packs:
        words = max(STRIP_WORDS, BUFFER_BLOCK // word, 2 * parts)
        turns = parts == 1 and not call.sums  # and so holds the block twice
        elements = BLOCK_BYTES // words // max(word * (1 + turns), 4 if call.sums else 2)
        # One store takes a line of several matrices, if there are enough of them to fill the tiles.
        matrices = min(max(power_of_two(volume(batch[-1:]), 256) // 8, 1), elements // 128)
        tile = {"ROWS": matrices, "LINES": words // parts, "POSITIONS": power_of_two(n, elements // matrices)}
        tiles = (cdiv(n, tile["LINES"]) + 1) * cdiv(volume(batch), matrices)
        return Launch(transposed_triangles_kernel, tiles, **args, **_batch_arguments(batch), **tile)
    side = min(SQUARE_ROW_BYTES // element, SMALL_SIDE)
    if call.packed.shape[-1] < side:
        return None
    across = cdiv(n, side)
    return Launch(
        square_tiles_kernel, across * (across + 1) // 2 * volume(batch), **args, **outer_arguments(batch),
        reach=call.packed.span // word, step=cdiv(n, across) if side * element == SQUARE_ROW_BYTES else side, SIDE=side,
    )
