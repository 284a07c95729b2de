"""`trttp` and `tpttr`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._plan.arguments import choice, dense, dense_or_none, flag
from tilemove.launch._plan.layout import (
    PICKED_WORD,
    Axis,
    Description,
    Layout,
    axis_arguments,
    base_word,
    describe,
    float_name,
    needs_wide_offsets,
    outer_arguments,
    stride_argument,
    vector_words,
    word_axes,
)
from tilemove.launch._plan.pieces import numbers, pieces
from tilemove.launch._plan.result import Plan, Result
from tilemove.launch._plan.symbolic import surely
from tilemove.launch._runtime.backends import TORCH, Backend, for_device, planner
from tilemove.launch._runtime.gather_trial import can_pick
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._torch.library import Operator
from tilemove.launch._torch.registry import register_linear
from tilemove.launch._torch.routing import dispatch, is_plain
from tilemove.launch._torch.tracers import launcher
from tilemove.triton_kernels.common.blocks import SHORTEST_RUN, reciprocal

# The longest side whose index products fit int32.
NARROW_SIDE = 32000
UPLOS, ORDERS = ("U", "L", "u", "l"), ("column", "row")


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
    dense("a", a)
    dense_or_none("out", out)
    options = _options(uplo, order, diagonal)
    if is_plain(a, out):
        return _plan(describe(a), "pack", options, None if out is None else describe(out))(out, a)
    return dispatch(TRTTP, a, *options, out=out)


@launcher
def tpttr(
    ap: torch.Tensor, uplo: str = "U", *, order: str = "column", diagonal: bool = True, symmetric: bool = False,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Unpack what `trttp` packed. The other triangle is zero or, if `symmetric`, the mirror image.

    >>> tpttr(torch.tensor([1, 2, 3]), symmetric=True).tolist()
    [[1, 2], [2, 3]]
    """
    dense("ap", ap)
    dense_or_none("out", out)
    options, symmetric = _options(uplo, order, diagonal), flag("symmetric", symmetric)
    if is_plain(ap, out):
        return _plan(describe(ap), _unpacking(symmetric), options, None if out is None else describe(out))(out, ap)
    return dispatch(TPTTR, ap, *options, symmetric, out=out)


def _options(uplo: Any, order: Any, diagonal: Any) -> tuple[str, str, bool]:
    if type(uplo) is type(order) is str and type(diagonal) is bool and uplo in UPLOS and order in ORDERS:
        return uplo, order, diagonal
    return choice("uplo", uplo, UPLOS), choice("order", order, ORDERS), flag("diagonal", diagonal)


def _unpacking(symmetric: bool) -> str:
    return "unpack_symmetric" if symmetric else "unpack"


def _packed_shape(a: Any, uplo: str, order: str, diagonal: bool) -> Sequence[int]:
    _options(uplo, order, diagonal)
    if len(a.shape) < 2 or surely(a.shape[-1] != a.shape[-2]):
        raise ValueError(f"a must be square in its last two axes, [..., n, n], got shape {tuple(a.shape)}")
    n = a.shape[-1]
    return *a.shape[:-2], n * (n + (1 if diagonal else -1)) // 2


def _matrix_shape(ap: Any, uplo: str, order: str, diagonal: bool, symmetric: bool = False) -> Sequence[int]:
    _options(uplo, order, diagonal)
    if not ap.shape:
        raise ValueError("ap must have at least one axis, [..., L], got a 0-d tensor")
    length = int(ap.shape[-1])
    n = (math.isqrt(8 * length + 1) - 1) // 2
    if (shorter := n * (n + 1) // 2) != length:
        raise ValueError(
            f"ap's last axis has length {length}, which fits no triangle; the nearest that do are {shorter} "
            f"and {shorter + n + 1}"
        )
    n += not diagonal
    return *ap.shape[:-1], n, n


def _run(source: torch.Tensor, mode: str, *options: Any) -> torch.Tensor:
    return _plan(describe(source), mode, options, None)(None, source)


class _Lines(NamedTuple):
    """The rows or columns of a triangle, each of which lies in one piece in packed storage."""

    n: int
    are_rows: bool
    growing: bool  # line j holds positions 0..j, and otherwise j..n-1
    skip: int  # 1 leaves the diagonal out

    def holds(self, line: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        return position <= line - self.skip if self.growing else position >= line + self.skip

    def counted(self, line: torch.Tensor, position: torch.Tensor, otherwise: torch.Tensor | int) -> torch.Tensor:
        """Places in packed storage, counted from 1."""
        triangular = line * (line + 1) // 2
        before = triangular - line * self.skip if self.growing else line * self.n - triangular - (line + 1) * self.skip
        return (before + 1 + position).where(self.holds(line, position), otherwise)

    def views(self, matrix: torch.Tensor) -> list[torch.Tensor]:
        *batch, line_stride, stride = (matrix if self.are_rows else matrix.mT).stride()
        shape, origin = matrix.shape[:-2], int(matrix.storage_offset())
        bounds = ((0, j + 1 - self.skip) if self.growing else (j + self.skip, self.n) for j in range(self.n))
        return [  # three times as quick as indexing
            matrix.as_strided((*shape, high - low), (*batch, stride), origin + j * line_stride + low * stride)
            for j, (low, high) in enumerate(bounds)
        ]


def _pack_in_torch(matrix: torch.Tensor, lines: _Lines) -> torch.Tensor:
    if matrix.stride(-2) < matrix.stride(-1):
        matrix, lines = matrix.mT, lines._replace(are_rows=not lines.are_rows)
    if lines.are_rows:
        return torch.cat(lines.views(matrix), -1)
    # Copying column by column would miss the cache on every element, so gather from one matrix at a time.
    n, elements, done = lines.n, matrix.flatten(-2), 0
    packed = matrix.new_empty(*matrix.shape[:-2], n * (n + 1) // 2 - n * lines.skip)
    for columns, rows in pieces(n, n):
        line, position = numbers(columns, matrix)[:, None], numbers(rows, matrix)
        places = (position * n + line)[lines.holds(line, position)]
        _gather(elements, places, packed[..., done:done + len(places)])
        done += len(places)
    return packed


def _unpack_in_torch(packed: torch.Tensor, lines: _Lines, symmetric: bool) -> torch.Tensor:
    if packed.ndim > 1 and (symmetric or not lines.are_rows):
        matrix, padded = packed.new_empty(*packed.shape[:-1], lines.n, lines.n), torch.nn.functional.pad(packed, (1, 0))
        for rows, columns in pieces(lines.n, lines.n):
            line, position = (numbers(rows, packed)[:, None], numbers(columns, packed))[::1 if lines.are_rows else -1]
            mirrored = lines.counted(position, line, 0) if symmetric else 0
            _gather(padded, lines.counted(line, position, mirrored).flatten(), matrix[..., rows, columns].flatten(-2))
        return matrix
    matrix = packed.new_zeros(*packed.shape[:-1], lines.n, lines.n)
    for side in (matrix, matrix.mT) if symmetric else (matrix,):
        views = lines.views(side)
        for view, line in zip(views, packed.split([view.shape[-1] for view in views], -1), strict=True):
            view.copy_(line)
    return matrix


def _gather(source: torch.Tensor, places: torch.Tensor, out: torch.Tensor) -> None:
    torch.gather(source, -1, places.expand(*source.shape[:-1], -1), out=out)


def _in_torch(source: torch.Tensor, mode: str, lines: _Lines) -> torch.Tensor:
    if mode.startswith("unpack"):
        return _unpack_in_torch(source, lines, mode == "unpack_symmetric")
    packed = _pack_in_torch(source, lines)
    if mode == "pack_sum":
        on_diagonal = _pack_in_torch(torch.eye(lines.n, dtype=torch.bool, device=source.device), lines)
        packed += _pack_in_torch(source.mT, lines).masked_fill_(on_diagonal, -0.0)  # adding -0.0 changes no bit
    return packed


@planner
def _plan(description: Description, mode: str, options: tuple[str, str, bool], out: Description | None) -> Plan:
    (uplo, order, diagonal), packing = options, mode.startswith("pack")
    name = "a" if packing else "ap"
    source = Layout.of(name, description)
    result = Result((_packed_shape if packing else _matrix_shape)(source, uplo, order, diagonal), out, {name: source})
    backend = for_device(source.device)
    if not result.layout.numel:
        return result.written_by(None)

    matrix, packed = (source, result.layout) if packing else (result.layout, source)
    lines = _Lines(matrix.shape[-1], order == "row", (uplo.upper() == "U") == (order == "column"), int(not diagonal))
    number = float_name(source.dtype, backend.target) if mode == "pack_sum" else ""
    if backend is TORCH:
        return result.computed_by(lambda source: _in_torch(source, mode, lines), numeric=bool(number))
    bucket = backend.size_bucket(result.layout.nbytes)
    return result.written_by(_launch(backend, matrix, packed, lines, mode, number, bucket))


def _launch(
    backend: Backend, matrix: Layout, packed: Layout, lines: _Lines, mode: str, number: str, bucket: int
) -> Callable[..., None]:
    """A function of the source and the result."""
    from tilemove.triton_kernels.common.small_triangles import LONGEST_SIDE, small_triangles
    from tilemove.triton_kernels.common.transposed_triangles import transposed_triangles
    from tilemove.triton_kernels.triangle import triangle

    target, n, packing = backend.target, lines.n, mode.startswith("pack")
    word = base_word(matrix, packed, numeric=bool(number))
    parts = matrix.dtype.itemsize // word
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
    plain = packed_stride == 1 and not matrix.sign and not packed.sign

    def picks() -> bool:
        """Where lines are runs on both sides, a box of them is quicker than picking."""
        suits = plain and target.box_masks_only and not runs and word <= PICKED_WORD
        return suits and can_pick(backend, matrix.device, bucket)

    matrix_reach = (n - 1) * sum(strides) + 1
    dense = matrix_reach <= 2 * n * n if packing else sorted(strides) == [1, n]
    if 2 < n <= LONGEST_SIDE and batch and dense and (picks() or (plain and target.has_warps)):
        entries, reach = (packed.shape[-1], matrix_reach) if packing else (n * n, packed.shape[-1])
        batch = batch if packing else [axis._replace(x=axis.y, y=axis.x) for axis in batch]
        args |= {"per_side": reciprocal(n), "entries": entries, "reach": reach, **line_args}
        args |= _batch_arguments(batch, "source", "target")
        return Launch(backend, small_triangles, (word, word), args).caller()

    args |= _batch_arguments(batch, "matrix", "packed")
    if n > LONGEST_SIDE and (word > 1 or not packing) and min(strides) == 1 and picks():
        launch = Launch(backend, transposed_triangles, (word, word), args | {"row_stride": max(strides)})
    else:
        align, realignable = 1, plain and n * word >= 4 * SHORTEST_RUN
        if target.vectorises and 1 in strides:
            align = vector_words(word, matrix.phase, n, line_stride * position_stride, *(axis.x for axis in batch))
        launch = Launch(backend, triangle, (word, word), args | line_args | {
            "packed_stride": stride_argument(packed_stride), "ALIGN": align,
            "MATRIX_SIGN": matrix.sign, "PACKED_SIGN": packed.sign,
            "LAYOUT": "strided" if not runs else "misaligned" if realignable else "short runs",
        })
    move = launch.caller()
    return move if packing else lambda packed, matrix: move(matrix, packed)


def _batch_arguments(batch: Sequence[Axis], x: str, y: str) -> dict[str, Any]:
    in_tile = axis_arguments(batch[-1] if batch else None, "batch", f"{x}_batch_stride", f"{y}_batch_stride")
    return in_tile | outer_arguments(batch[:-1], x, y)


def _unpack_gradient(grad: torch.Tensor, shape: Sequence[int], *options: Any) -> torch.Tensor:
    matrix = dispatch(TPTTR, grad, *options)
    # Without the diagonal, n = 0 and n = 1 both pack to nothing.
    return matrix[..., :0, :0] if shape[-1] == 0 else matrix


def _pack_gradient(
    grad: torch.Tensor, shape: Sequence[int], uplo: str, order: str, diagonal: bool, symmetric: bool
) -> torch.Tensor:
    return dispatch(SYMMETRIC_BACKWARD if symmetric else TRTTP, grad, uplo, order, diagonal)


def _vmap(
    shape: Callable[..., Any], op: Operator, count: int, dims: Sequence[int], x: torch.Tensor, *options: Any
) -> tuple[torch.Tensor, int]:
    x = x.movedim(dims[0], 0)
    shape(x.new_empty(x.shape[1:], device="meta"), *options)  # the batch must not pass for an axis of the matrix
    return op(x, *options), 0


TRTTP: Operator = register_linear(
    "trttp(Tensor a, str uplo, str order, bool diagonal) -> Tensor",
    run=lambda a, *options: _run(a, "pack", *options),
    shape=_packed_shape,
    adjoint=lambda grad, shape, *options: _unpack_gradient(grad, shape, *options, False),
    vmap=functools.partial(_vmap, _packed_shape),
    moved_axes=lambda a, *options: [-2, -1],
)
TPTTR: Operator = register_linear(
    "tpttr(Tensor ap, str uplo, str order, bool diagonal, bool symmetric) -> Tensor",
    run=lambda ap, uplo, order, diagonal, symmetric: _run(ap, _unpacking(symmetric), uplo, order, diagonal),
    shape=_matrix_shape,
    adjoint=_pack_gradient,
    vmap=functools.partial(_vmap, _matrix_shape),
    moved_axes=lambda ap, *options: [-1],
)
SYMMETRIC_BACKWARD: Operator = register_linear(
    "_tpttr_symmetric_backward(Tensor grad, str uplo, str order, bool diagonal) -> Tensor",
    run=lambda grad, *options: _run(grad, "pack_sum", *options),
    shape=_packed_shape,
    adjoint=lambda grad, shape, *options: _unpack_gradient(grad, shape, *options, True),
    vmap=functools.partial(_vmap, _packed_shape),
    moved_axes=lambda grad, *options: [-2, -1],
)
