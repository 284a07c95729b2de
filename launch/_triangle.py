"""`trttp` and `tpttr`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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
# Ascend moves a short line of this many matrices, as it is, in the time that it takes to work out how to gather them.
MOVED_MATRICES = 96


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
    from tilemove.triton_kernels.triangle import triangle

    target, n, packing = backend.target, matrix.shape[-1], mode.startswith("pack")
    lines, number = Lines.of(n, *options), float_name(matrix.dtype, target) if mode == "pack_sum" else ""
    word = base_word(matrix, packed, numeric=bool(number))
    bucket = backend.size_bucket((packed if packing else matrix).nbytes)
    args: dict[str, Any] = {
        "n": n, "MODE": mode, "GROWING": lines.growing, "SKIP": lines.skip, "FLOAT": number, "size_bucket": bucket,
        "WIDE": n > NARROW_SIDE or needs_wide_offsets(min(word, GATHERED_WORD), matrix, packed),
    }
    if target.box_masks_only and n > 1:
        sides = _Sides.of(matrix, packed, lines, min(word, GATHERED_WORD))
        in_parts = args | {"PARTS": sides.parts, "PART_BITS": sides.parts.bit_length() - 1}
        on_chip = _gathered(backend, sides, in_parts) or _transposed(sides, in_parts)
        if on_chip and can_gather(backend, matrix.device, bucket):
            return on_chip

    sides = _Sides.of(matrix, packed, lines, word)
    matrix, packed, parts = sides.matrix, sides.packed, sides.parts
    strides = line_stride, position_stride = sides.line * parts, sides.position * parts
    packed_stride = packed.strides[-1] * parts
    # The parts of an element are one more batch axis. The longest axis goes into the tile.
    batch = sorted(word_axes(sides.batch, parts), key=lambda axis: axis.size)
    args |= {"line_stride": stride_argument(line_stride), "position_stride": stride_argument(position_stride)}
    dense = (n - 1) * sum(strides) < 2 * n * n if packing else sorted(strides) == [1, n]
    if target.has_warps and 2 < n <= LONGEST_SIDE and batch and dense and packed_stride == 1:
        source, result = (matrix, packed) if packing else (packed, matrix)
        return Launch(
            small_triangles, source_ptr=source, target_ptr=result, per_side=reciprocal(n),
            entries=packed.shape[-1] if packing else n * n, ALONG_MEMORY=not packing and position_stride == 1,
            **args, **_batch_arguments(batch if packing else _swapped(batch), "source", "target"),
        )
    align, runs = 1, parts == 1 and sides.are_runs(mode)
    if target.vectorises and 1 in strides:
        align = vector_words(word, matrix, n, line_stride * position_stride, *(axis.x for axis in batch))
    return Launch(
        triangle, matrix_ptr=matrix, packed_ptr=packed, packed_stride=stride_argument(packed_stride), ALIGN=align,
        layout="strided" if not runs else "misaligned" if n * word >= 4 * SHORTEST_RUN else "short runs",
        **args, **_batch_arguments(batch, "matrix", "packed"),
    )


class _Sides(NamedTuple):
    """Both tensors as words, `parts` to an element. The strides of the matrix's lines and positions count elements."""

    matrix: Layout
    packed: Layout
    word: int
    parts: int
    line: int
    position: int

    @classmethod
    def of(cls, matrix: Layout, packed: Layout, lines: Lines, word: int) -> "_Sides":
        line, position = matrix.strides[-2:][:: 1 if lines.are_rows else -1]
        return cls(matrix.as_words(word), packed.as_words(word), word, matrix.dtype.itemsize // word, line, position)

    @property
    def batch(self) -> list[Axis]:
        """From the matrix to packed storage, in elements."""
        return list(map(Axis, self.matrix.shape[:-2], self.matrix.strides, self.packed.strides))

    def batch_of_elements(self) -> list[Axis]:
        """Merged, in words, and with the longest axis last."""
        axes = [Axis(axis.size, axis.x * self.parts, axis.y * self.parts) for axis in word_axes(self.batch, 1)]
        return sorted(axes, key=lambda axis: axis.size)

    def are_runs(self, mode: str) -> bool:
        return self.position == self.packed.strides[-1] == 1 and mode in ("pack", "unpack")


def _gathered(backend: Backend, sides: _Sides, args: dict[str, Any]) -> Launch | None:
    """The form for small triangles whose results are dense."""
    from tilemove.triton_kernels.common.gathered_triangles import LONGEST_SIDE, gathered_triangles, tiling

    matrix, packed, word, parts, line, position = sides
    n, mode, axes = args["n"], args["MODE"], sides.batch_of_elements()
    if n > LONGEST_SIDE or (sides.are_runs(mode) and math.prod(matrix.shape[:-2]) < MOVED_MATRICES):
        return None
    if mode.startswith("pack"):
        # If the batch lies between the matrix's entries, they are that many places apart.
        step = min(line, position) if 0 < min(line, position) * n == max(line, position) else 1
        source, result, entries, dense = matrix, packed, packed.shape[-1], packed.strides[-1] == 1
        places = (n - 1) * (line + position) // step + 1
        args = args | {"line_places": line // step, "position_places": position // step}
    else:
        source, result, entries, dense = packed, matrix, n * n, sorted([line, position]) == [1, n]
        step, places, axes = packed.strides[-1], packed.shape[-1], _swapped(axes)
        args = args | {"per_side": reciprocal(n), "ALONG_MEMORY": position == 1}
    *outer, batch = axes or [Axis(1, 0, 0)]
    blocks = dense and tiling(
        backend.cores, word, parts, mode == "pack_sum", entries * parts, places, step * parts, batch.size, batch.x,
        batch.y == entries * parts, math.prod(axis.size for axis in outer),
    )
    if not blocks:
        return None
    return Launch(
        gathered_triangles, source_ptr=source, target_ptr=result, per_matrix=reciprocal(entries),
        batch=batch.size, source_batch_stride=batch.x, target_batch_stride=batch.y,
        **outer_arguments(outer, "source", "target"), **args, **blocks,
    )


def _transposed(sides: _Sides, args: dict[str, Any]) -> Launch | None:
    """The forms for other triangles whose lines run across the matrix's rows."""
    from tilemove.triton_kernels.common.square_tiles import square_tiles, tile_side
    from tilemove.triton_kernels.common.transposed_triangles import transposed_triangles

    matrix, packed, word, parts, line, position = sides
    if sides.are_runs(args["MODE"]) or packed.strides[-1] != 1 or min(line, position) != 1:
        return None
    args = args | {"matrix_ptr": matrix, "packed_ptr": packed, "row_stride": max(line, position) * parts}
    if args["MODE"].startswith("pack"):
        return Launch(transposed_triangles, **args, **_batch_arguments(sides.batch_of_elements(), "matrix", "packed"))
    if packed.shape[-1] < tile_side(word * parts):
        return None
    batch = outer_arguments(sides.batch_of_elements(), "matrix", "packed")
    return Launch(square_tiles, **args, **batch, reach=packed.span // word)


def _swapped(axes: Sequence[Axis]) -> list[Axis]:
    return [axis._replace(x=axis.y, y=axis.x) for axis in axes]


def _batch_arguments(batch: Sequence[Axis], x: str, y: str) -> dict[str, Any]:
    in_tile = axis_arguments(batch[-1] if batch else None, "batch", f"{x}_batch_stride", f"{y}_batch_stride")
    return in_tile | outer_arguments(batch[:-1], x, y)
