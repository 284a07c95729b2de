"""`trttp` and `tpttr`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.triangle import SYMMETRIC_BACKWARD, TPTTR, TRTTP, Lines
from tilemove.launch._plan.layout import (
    GATHERED_WORD,
    Axis,
    Layout,
    axis_arguments,
    base_word,
    float_name,
    needs_wide_offsets,
    outer_arguments,
    stride_argument,
    vector_words,
    word_axes,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._torch.tracers import launcher
from tilemove.triton_kernels.common.blocks import SHORTEST_RUN, reciprocal

# The longest side whose index products fit int32.
NARROW_SIDE = 32000


@launcher
def trttp(
    a: torch.Tensor, uplo: str = "U", *, order: str = "column", diagonal: bool = True, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Pack the upper ("U") or lower ("L") triangle of `[..., n, n]` into `[..., n(n+1)/2]`.

    `order` is "column", as in LAPACK, or "row", as in `torch.triu_indices`. Without the `diagonal`, the result
    has n(n-1)/2 entries.

    >>> trttp(torch.tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), "L").tolist()
    [1, 4, 7, 5, 8, 9]
    """
    return TRTTP(a, uplo, order, diagonal, out)


@launcher
def tpttr(
    ap: torch.Tensor, uplo: str = "U", *, order: str = "column", diagonal: bool = True, symmetric: bool = False,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Unpack what `trttp` packed. The other triangle is zero or, if `symmetric`, the mirror image.

    >>> tpttr(torch.tensor([1, 2, 3]), symmetric=True).tolist()
    [[1, 2], [2, 3]]
    """
    return TPTTR(ap, uplo, order, diagonal, symmetric, out)


@TRTTP.launches
def _pack(backend: Backend, packed: Layout, matrix: Layout, *options: Any) -> Launch:
    return _launch(backend, matrix, packed, "pack", *options)


@TPTTR.launches
def _unpack(backend: Backend, matrix: Layout, packed: Layout, *options: Any) -> Launch:
    return _launch(backend, matrix, packed, "unpack_symmetric" if options[-1] else "unpack", *options[:-1])


@SYMMETRIC_BACKWARD.launches
def _pack_sum(backend: Backend, packed: Layout, matrix: Layout, *options: Any) -> Launch:
    return _launch(backend, matrix, packed, "pack_sum", *options)


def _launch(backend: Backend, matrix: Layout, packed: Layout, mode: str, *options: Any) -> Launch:
    from tilemove.triton_kernels.common.small_triangles import LONGEST_SIDE, small_triangles
    from tilemove.triton_kernels.common.transposed_triangles import transposed_triangles
    from tilemove.triton_kernels.triangle import triangle

    target, n, packing = backend.target, matrix.shape[-1], mode.startswith("pack")
    lines, number = Lines.of(n, *options), float_name(matrix.dtype, target) if mode == "pack_sum" else ""
    word = base_word(matrix, packed, numeric=bool(number))
    bucket = backend.size_bucket((packed if packing else matrix).nbytes)
    matrix, packed, parts = matrix.as_words(word), packed.as_words(word), matrix.dtype.itemsize // word
    strides = [stride * parts for stride in matrix.strides[-2:][:: 1 if lines.are_rows else -1]]
    (line_stride, position_stride), packed_stride = strides, packed.strides[-1] * parts
    # The parts of an element are one more batch axis. The longest axis goes into the tile.
    batch = word_axes(map(Axis, matrix.shape[:-2], matrix.strides, packed.strides), parts)
    batch.sort(key=lambda axis: axis.size)
    args: dict[str, Any] = {
        "n": n, "MODE": mode, "GROWING": lines.growing, "SKIP": lines.skip, "FLOAT": number,
        "WIDE": n > NARROW_SIDE or needs_wide_offsets(word, matrix, packed), "size_bucket": bucket,
    }
    line_args = {"line_stride": stride_argument(line_stride), "position_stride": stride_argument(position_stride)}
    runs = position_stride == packed_stride == 1 and mode in ("pack", "unpack")

    def gathers() -> bool:
        """Where lines are runs on both sides, a box of them is quicker than gathering."""
        suits = target.box_masks_only and packed_stride == 1 and not runs and word <= GATHERED_WORD
        return suits and can_gather(backend, matrix.device, bucket)

    matrix_reach = (n - 1) * sum(strides) + 1
    dense = matrix_reach <= 2 * n * n if packing else sorted(strides) == [1, n]
    if 2 < n <= LONGEST_SIDE and batch and dense and (gathers() or (packed_stride == 1 and target.has_warps)):
        source, result = (matrix, packed) if packing else (packed, matrix)
        batch = batch if packing else [axis._replace(x=axis.y, y=axis.x) for axis in batch]
        return Launch(
            small_triangles, source_ptr=source, target_ptr=result, per_side=reciprocal(n),
            entries=packed.shape[-1] if packing else n * n, reach=matrix_reach if packing else packed.shape[-1],
            **args, **line_args, **_batch_arguments(batch, "source", "target"),
        )
    args |= {"matrix_ptr": matrix, "packed_ptr": packed} | _batch_arguments(batch, "matrix", "packed")
    if n > LONGEST_SIDE and (word > 1 or not packing) and min(strides) == 1 and gathers():
        return Launch(transposed_triangles, **args, row_stride=max(strides))
    align = 1
    if target.vectorises and 1 in strides:
        align = vector_words(word, matrix, n, line_stride * position_stride, *(axis.x for axis in batch))
    return Launch(
        triangle, **args, **line_args, packed_stride=stride_argument(packed_stride), ALIGN=align,
        layout="strided" if not runs else "misaligned" if n * word >= 4 * SHORTEST_RUN else "short runs",
    )


def _batch_arguments(batch: Sequence[Axis], x: str, y: str) -> dict[str, Any]:
    in_tile = axis_arguments(batch[-1] if batch else None, "batch", f"{x}_batch_stride", f"{y}_batch_stride")
    return in_tile | outer_arguments(batch[:-1], x, y)
