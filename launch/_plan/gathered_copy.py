"""Planning the copy that loads dense spans and rearranges them on chip, where a box or a vector would be too short."""

import math
from collections.abc import Sequence

from tilemove.launch._plan.layout import (
    GATHERED_WORD,
    Axis,
    Layout,
    axis_arguments,
    base_word,
    needs_wide_offsets,
    outer_arguments,
    run_alignment,
    widened,
    word_axes,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Launch
from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, reciprocal
from tilemove.triton_kernels.common.targets import Target

# In bytes. Past the first, skipping words costs more than copying them one by one; past the second, so does gathering.
LONGEST_STEP, LONGEST_CELL = 64, 512
ONE_WORD = Axis(1, 1, 1)


def gathered_launch(
    backend: Backend, x: Layout, y: Layout, axes: Sequence[Axis], x_offset: int = 0, y_offset: int = 0,
    zero_gaps: bool = False,
) -> Launch | None:
    """None where `plan_copy`, which takes the same, is as quick. With `zero_gaps`, it may zero what y steps over."""
    if not backend.target.compiles:
        return None
    bucket = backend.size_bucket(math.prod(axis.size for axis in axes) * y.dtype.itemsize)
    for axis in axes:  # write y in ascending order
        if axis.y < 0:
            x_offset, y_offset = x_offset + (axis.size - 1) * axis.x, y_offset + (axis.size - 1) * axis.y
    axes = [axis._replace(x=-axis.x, y=-axis.y) if axis.y < 0 else axis for axis in axes]
    word = min(base_word(x, y), GATHERED_WORD)
    parts = y.dtype.itemsize // word
    axes, offsets = word_axes(axes, parts), (x_offset * parts, y_offset * parts)
    factor = min(run_alignment(axes, word, offsets, (x, y)), GATHERED_WORD // word)
    axes, word = widened(axes, factor), word * factor

    for cell, stepped, *outer in ([*inner, *axes] for inner in ([], [ONE_WORD]) if len(inner) + len(axes) > 1):
        dense = cell.y == 1 and (stepped.y == cell.size or zero_gaps)
        if dense and not any(axis.shift for axis in (stepped, *outer)) and _gains(backend.target, cell, stepped, word):
            break
    else:
        return None
    if not can_gather(backend, y.device, bucket):
        return None
    from tilemove.triton_kernels.common.gathered_copy import gathered_copy

    return Launch(
        gathered_copy, x_ptr=x.as_words(word), y_ptr=y.as_words(word),
        x_offset=offsets[0] // factor, y_offset=offsets[1] // factor,
        cell=cell.size, cell_stride=cell.x, cell_shift=cell.shift or None,
        cells=stepped.size, step=stepped.x, period=stepped.y, per_period=reciprocal(stepped.y),
        **axis_arguments(outer[0] if outer else None, "rows", "x_row_stride", "y_row_stride"),
        **outer_arguments(outer[1:], "x", "y"),
        GAPS=stepped.y > cell.size, WIDE=needs_wide_offsets(word, x, y), size_bucket=bucket,
    )


def _gains(target: Target, cell: Axis, stepped: Axis, word: int) -> bool:
    cell_bytes = cell.size * word
    widest = max(abs(stepped.x), stepped.y, (cell.size - 1) * abs(cell.x) + 1) * word
    if cell_bytes > LONGEST_CELL or widest > max(LONGEST_STEP, 2 * cell_bytes):
        return False
    if not target.box_masks_only:  # a GPU's tiles suit any one axis, but pad a short one to a power of two
        return cell_bytes < 8 and cell.size.bit_count() > 1 and stepped.y == cell.size
    if cell.size == 1:
        return (stepped.x, stepped.y) != (1, 1)
    return cell_bytes < BUFFER_BLOCK or cell.x != 1 or stepped.x < 0
