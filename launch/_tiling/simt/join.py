"""Planning `join_kernel`: each piece is a matrix of its own, with the same axes for its rows and columns."""

from tilemove.launch._plan.layout import VECTOR_BYTES, Axis, base_word, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.pieces import Join
from tilemove.launch._tiling.simt import matrix
from tilemove.triton_kernels.simt.join import join_kernel
from tilemove.triton_kernels.sizes import power_of_two


def join(backend: Backend, call: Join) -> Launch:
    size_class = backend.size_class(call.nbytes)
    plan = call.in_words(base_word(*call.layouts)).widest(VECTOR_BYTES, call.layouts, size_class > 0)
    plan = plan.without_single_axes()
    boxes, element, count = plan.boxes(), plan.word, len(call.pieces)
    turned = [box for box in boxes if any(0 < axis.x < box[0].x for axis in box)]
    largest = max(turned or boxes, key=volume)  # a dense piece loses little by a transposed one's tile
    typical = [axis._replace(size=shared.mean_size) for axis, shared in zip(largest, plan.axes, strict=True)]
    columns, rows = matrix.columns_and_rows(typical, size_class)

    def picked(box: list[Axis], numbers: list[int]) -> list[Axis]:
        return [box[k] for k in numbers]

    pieces = [
        (
            *((start, 0) if call.splits else (0, start)), volume(picked(box, rows)), volume(picked(box, columns)),
            matrix.as_tuples(picked(box, rows)), matrix.as_tuples(picked(box, columns)),
        )
        for box, start in zip(boxes, plan.starts(), strict=True)
    ]
    slots = [*range(count), *[0] * (power_of_two(count) - count)]  # a spare one repeats the first
    whole, *parts = layouts = [matrix.in_words(layout, element) for layout in call.layouts]
    wholes, own = (whole,) * len(slots), tuple(parts[k] for k in slots)
    return Launch(
        join_kernel, lambda tile: sum(matrix.count_tiles(*piece[2:4], tile) for piece in pieces),
        x_ptrs=wholes if call.splits else own, y_ptrs=own if call.splits else wholes,
        pieces=tuple(pieces[k] for k in slots), count=count, INDEX=matrix.index_type(layouts),
        WORDS=matrix.words_in(element),
        TRANSPOSED=matrix.is_transposed(picked(typical, columns), picked(typical, rows), element),
        size_class=size_class,
    )
