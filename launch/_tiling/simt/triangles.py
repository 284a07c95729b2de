"""Planning `strttp` and `stpttr`."""

from typing import Any

from tilemove.launch._plan.layout import float_name, volume
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Arguments, Launch
from tilemove.launch._tiling.simt.matrix import as_tuples, index_type
from tilemove.launch._tiling.triangles import Triangles
from tilemove.triton_kernels.simt.lines import count_tiles
from tilemove.triton_kernels.simt.stpttr import small_stpttr_kernel, stpttr_kernel
from tilemove.triton_kernels.simt.strttp import small_strttp_kernel, strttp_kernel
from tilemove.triton_kernels.sizes import cdiv

SMALL_SIDE = 64


def triangles(backend: Backend, call: Triangles) -> list[Launch]:
    (x, y), n = (side.as_words(call.word) for side in call.sides), call.n
    parts = y.dtype.itemsize // call.word
    batch, line, position = call.batch(parts, with_parts=True), call.line * parts, call.position * parts
    args: dict[str, Any] = {
        "x_ptr": x, "y_ptr": y, "n": n, "GROWING": call.growing, "SKIP": call.skip, "INDEX": index_type([x, y]),
        **({"FLOAT": float_name(y.dtype) if call.sums else None} if call.packs else {"SYMMETRIC": call.mirrors}),
        "size_class": backend.size_class(y.nbytes),
    }
    args |= {"line_stride": line, "position_stride": position, "packed_stride": call.packed.strides[-1] * parts}
    if not (n <= SMALL_SIDE and batch):
        return [Launch(
            strttp_kernel if call.packs else stpttr_kernel,
            lambda tile: count_tiles(n, tile["LINES"], tile["POSITIONS"]) * volume(batch),
            **args, batch_axes=as_tuples(batch), TRANSPOSED=line < position,
        )]
    *outer, matrices = batch

    def small_tiles(tile: Arguments) -> int:
        return cdiv(tile["entries"], tile["ENTRIES"]) * cdiv(matrices.size, tile["MATRICES"]) * volume(outer)

    args |= {"entries": y.shape[-1]} if call.packs else {"entries": n * n, "TRANSPOSED": line < position}
    return [Launch(
        small_strttp_kernel if call.packs else small_stpttr_kernel, small_tiles, **args, batch=matrices.size,
        x_batch_stride=matrices.x, y_batch_stride=matrices.y, batch_axes=as_tuples(outer),
        DOWN=0 < matrices.x < (min(line, position) if call.packs else args["packed_stride"]),
    )]
