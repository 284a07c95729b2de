"""`trttp` and `tpttr`, and their gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._contracts.pieces import numbers, pieces
from tilemove.launch._op import Op
from tilemove.launch._plan.layout import float_name
from tilemove.launch._plan.symbolic import isqrt, surely
from tilemove.launch._torch.library import Operator

CHOICES = {"uplo": ("U", "L", "u", "l"), "order": ("column", "row")}


def _packed_shape(a: Any, uplo: str, order: str, diagonal: bool) -> Sequence[int]:
    if len(a.shape) < 2 or surely(a.shape[-1] != a.shape[-2]):
        raise ValueError(f"a must be square in its last two axes, [..., n, n], got shape {tuple(a.shape)}")
    n = a.shape[-1]
    return *a.shape[:-2], n * (n + (1 if diagonal else -1)) // 2


def _matrix_shape(ap: Any, uplo: str, order: str, diagonal: bool, symmetric: bool = False) -> Sequence[int]:
    if not ap.shape:
        raise ValueError("ap must have at least one axis, [..., L], got a 0-d tensor")
    length = int(ap.shape[-1]) if isinstance(ap.shape[-1], torch.SymInt) else ap.shape[-1]
    n = (isqrt(8 * length + 1) - 1) // 2
    if (shorter := n * (n + 1) // 2) != length:
        raise ValueError(
            f"ap's last axis has length {length}, which fits no triangle; the nearest that do are {shorter} "
            f"and {shorter + n + 1}"
        )
    n += not diagonal
    return *ap.shape[:-1], n, n


class Lines(NamedTuple):
    """The rows or columns of a triangle, each of which lies in one piece in packed storage."""

    n: int
    are_rows: bool
    growing: bool  # line j holds positions 0..j, and otherwise j..n-1
    skip: int  # 1 leaves the diagonal out

    @classmethod
    def of(cls, n: int, uplo: str, order: str, diagonal: bool) -> "Lines":
        return cls(n, order == "row", (uplo.upper() == "U") == (order == "column"), int(not diagonal))

    def holds(self, line: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        return position <= line - self.skip if self.growing else position >= line + self.skip

    def counted(self, line: torch.Tensor, position: torch.Tensor, otherwise: torch.Tensor | int) -> torch.Tensor:
        """Indices in packed storage, counted from 1."""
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


def _pack_lines(matrix: torch.Tensor, lines: Lines) -> torch.Tensor:
    if matrix.stride(-2) < matrix.stride(-1):
        matrix, lines = matrix.mT, lines._replace(are_rows=not lines.are_rows)
    if lines.are_rows:
        return torch.cat(lines.views(matrix), -1)
    # Copying column by column would miss the cache on every element, so gather from one matrix at a time.
    n, elements, done = lines.n, matrix.flatten(-2), 0
    packed = matrix.new_empty(*matrix.shape[:-2], n * (n + 1) // 2 - n * lines.skip)
    for columns, rows in pieces(n, n):
        line, position = numbers(columns, matrix)[:, None], numbers(rows, matrix)
        at = (position * n + line)[lines.holds(line, position)]
        _gather(elements, at, packed[..., done:done + len(at)])
        done += len(at)
    return packed


def _unpack_lines(packed: torch.Tensor, lines: Lines, symmetric: bool) -> torch.Tensor:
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


def _gather(source: torch.Tensor, at: torch.Tensor, out: torch.Tensor) -> None:
    torch.gather(source, -1, at.expand(*source.shape[:-1], -1), out=out)


def _pack(a: torch.Tensor, *options: Any) -> torch.Tensor:
    return _pack_lines(a, Lines.of(a.shape[-1], *options))


def _unpack(ap: torch.Tensor, uplo: str, order: str, diagonal: bool, symmetric: bool) -> torch.Tensor:
    return _unpack_lines(ap, Lines.of(_matrix_shape(ap, uplo, order, diagonal)[-1], uplo, order, diagonal), symmetric)


def _summed_shape(grad: Any, *options: Any) -> Sequence[int]:
    float_name(grad.dtype)
    return _packed_shape(grad, *options)


def _pack_sum(grad: torch.Tensor, *options: Any) -> torch.Tensor:
    on_diagonal = _pack(torch.eye(grad.shape[-1], dtype=torch.bool, device=grad.device), *options)
    mirrored = _pack(grad.mT, *options).masked_fill_(on_diagonal, -0.0)  # adding -0.0 changes no bit
    return _pack(grad, *options).add_(mirrored)


def _unpack_gradient(grad: torch.Tensor, shape: Sequence[int], *options: Any) -> torch.Tensor:
    matrix = TPTTR.dispatch(grad, *options)
    # Without the diagonal, n = 0 and n = 1 both pack to nothing.
    return matrix[..., :0, :0] if shape[-1] == 0 else matrix


def _pack_gradient(
    grad: torch.Tensor, shape: Sequence[int], uplo: str, order: str, diagonal: bool, symmetric: bool
) -> torch.Tensor:
    return (SYMMETRIC_BACKWARD if symmetric else TRTTP).dispatch(grad, uplo, order, diagonal)


def _vmap(
    shape: Callable[..., Any], op: Operator, count: int, dims: Sequence[int], x: torch.Tensor, *options: Any
) -> tuple[torch.Tensor, int]:
    x = x.movedim(dims[0], 0)
    shape(x.new_empty(x.shape[1:], device="meta"), *options)  # the batch must not pass for an axis of the matrix
    return op(x, *options), 0


TRTTP: Op = Op(
    "trttp(Tensor a, str uplo, str order, bool diagonal) -> Tensor",
    choices=CHOICES,
    reference=_pack,
    shape=_packed_shape,
    adjoint=lambda grad, shape, *options: _unpack_gradient(grad, shape, *options, False),
    vmap=functools.partial(_vmap, _packed_shape),
    moved_axes=lambda a, *options: [-2, -1],
)
TPTTR: Op = Op(
    "tpttr(Tensor ap, str uplo, str order, bool diagonal, bool symmetric) -> Tensor",
    choices=CHOICES,
    reference=_unpack,
    shape=_matrix_shape,
    adjoint=_pack_gradient,
    vmap=functools.partial(_vmap, _matrix_shape),
    moved_axes=lambda ap, *options: [-1],
)
SYMMETRIC_BACKWARD: Op = Op(
    "_tpttr_symmetric_backward(Tensor grad, str uplo, str order, bool diagonal) -> Tensor",
    choices=CHOICES,
    reference=_pack_sum,
    numeric=True,
    shape=_summed_shape,
    adjoint=lambda grad, shape, *options: _unpack_gradient(grad, shape, *options, True),
    vmap=functools.partial(_vmap, _packed_shape),
    moved_axes=lambda grad, *options: [-2, -1],
)
