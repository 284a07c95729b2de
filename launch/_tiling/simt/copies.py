"""Planning a copy, a roll or a pad. Each has one kernel, but for the flat roll of a strided tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from tilemove.launch._plan.fill import fill_pattern
from tilemove.launch._plan.layout import VECTOR_BYTES, Axis, base_word, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.moves import Move, padded_to
from tilemove.launch._tiling.simt import matrix
from tilemove.triton_kernels.simt.flat_roll import flat_roll_kernel
from tilemove.triton_kernels.simt.pad import pad_kernel
from tilemove.triton_kernels.simt.roll import roll_kernel
from tilemove.triton_kernels.simt.slice_v3 import slice_v3_kernel


def strided_move(backend: Backend, move: Move, rolls: bool = False) -> Launch:
    size_class = backend.size_class(move.nbytes)
    # Each width of word costs a compilation, which a small call does not repay.
    narrow = move.in_words(base_word(*move.layouts))
    element, axes, offsets = narrow.widest(VECTOR_BYTES, move.layouts, size_class > 0)
    if element == 8 and len(axes) == 1:  # in one long run, words of 4 bytes keep up with memory as well
        element, axes, offsets = narrow.widest(4, move.layouts)
    axes = axes or [Axis(1, 1, 1)]
    columns, rows = ([axes[k] for k in numbers] for numbers in matrix.columns_and_rows(axes, size_class))
    kernel, as_tuples = _kernel(move, rolls)
    height, width = volume(rows), volume(columns)
    return Launch(
        kernel, lambda tile: matrix.count_tiles(height, width, tile),
        x_ptr=move.x and matrix.in_words(move.x, element), y_ptr=matrix.in_words(move.y, element), **offsets,
        height=height, width=width, row_axes=as_tuples(rows), column_axes=as_tuples(columns),
        **({"fill": fill_pattern(move.fill)} if move.fill else {}),
        INDEX=matrix.index_type([matrix.in_words(layout, element) for layout in move.layouts]),
        WORDS=matrix.words_in(element), TRANSPOSED=bool(move.x) and matrix.is_transposed(columns, rows, element),
        size_class=size_class,
    )


def is_slow_to_wrap(backend: Backend, move: Move) -> bool:
    """Never: each word has its own address."""
    return False


def _kernel(move: Move, rolls: bool) -> tuple[Any, Callable[[Sequence[Axis]], tuple[tuple[int, ...], ...]]]:
    """Return the kernel for a move, and the function that puts axes as that kernel takes them."""
    if move.wraps:
        return flat_roll_kernel, matrix.as_tuples
    if move.fill:
        return pad_kernel, _padded
    return (roll_kernel, _rolled) if rolls else (slice_v3_kernel, matrix.as_tuples)


def _rolled(axes: Sequence[Axis]) -> tuple[tuple[int, ...], ...]:
    return tuple((axis.size, axis.shift, axis.x, axis.y) for axis in padded_to(1, axes))


def _padded(axes: Sequence[Axis]) -> tuple[tuple[int, ...], ...]:
    return tuple((axis.size, axis.shift, axis.x_size, axis.x, axis.y) for axis in padded_to(1, axes))
