"""`trttp` and `tpttr`."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._plan.arguments import choice, dense, flag
from tilemove.launch._plan.layout import (
    Axis,
    Description,
    Layout,
    axis_arguments,
    base_word,
    describe,
    float_name,
    needs_wide_offsets,
    outer_arguments,
    unit,
    vector_words,
    word_axes,
)
from tilemove.launch._plan.result import Result
from tilemove.launch._runtime import backends
from tilemove.launch._runtime.launch import Launch, size_class
from tilemove.launch._torch.library import Operator, define_linear, dense_out, dispatch, is_plain
from tilemove.triton_kernels.triangle import triangle

# The longest side whose index products fit int32.
NARROW_SIDE = 32000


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
    dense_out(out)
    options = _options(uplo, order, diagonal)
    if is_plain(a, out):
        return _run(a, "pack", *options, out)
    return dispatch(TRTTP, a, *options, out=out)


def tpttr(
    ap: torch.Tensor, uplo: str = "U", *, order: str = "column", diagonal: bool = True, symmetric: bool = False,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Unpack what `trttp` packed. The other triangle is zero or, if `symmetric`, the mirror image.

    >>> tpttr(torch.tensor([1, 2, 3]), symmetric=True).tolist()
    [[1, 2], [2, 3]]
    """
    dense("ap", ap)
    dense_out(out)
    options, symmetric = _options(uplo, order, diagonal), flag("symmetric", symmetric)
    if is_plain(ap, out):
        return _run(ap, _unpacking(symmetric), *options, out)
    return dispatch(TPTTR, ap, *options, symmetric, out=out)


def _options(uplo: Any, order: Any, diagonal: Any) -> tuple[str, str, bool]:
    uplo, order = choice("uplo", uplo, ("U", "L", "u", "l")), choice("order", order, ("column", "row"))
    return uplo, order, flag("diagonal", diagonal)


def _unpacking(symmetric: bool) -> str:
    return "unpack_symmetric" if symmetric else "unpack"


def _packed_shape(a: Any, uplo: str, order: str, diagonal: bool) -> Sequence[int]:
    _options(uplo, order, diagonal)
    if len(a.shape) < 2 or a.shape[-1] != a.shape[-2]:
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


def _run(
    source: torch.Tensor, mode: str, uplo: str, order: str, diagonal: bool, out: torch.Tensor | None = None
) -> torch.Tensor:
    result, move, packing = _plan(describe(source), mode, uplo, order, diagonal, None if out is None else describe(out))
    target = result.tensor(out, source)
    if move:
        move(*((source, target) if packing else (target, source)))
    return target


@backends.planner
def _plan(
    description: Description, mode: str, uplo: str, order: str, diagonal: bool, out: Description | None
) -> tuple[Result, Launch | None, bool]:
    packing = mode.startswith("pack")
    name = "a" if packing else "ap"
    source = Layout.of(name, description)
    result = Result((_packed_shape if packing else _matrix_shape)(source, uplo, order, diagonal), out, {name: source})
    backend = backends.for_device(source.device)
    if not result.layout.numel:
        return result, None, packing

    matrix, packed = (source, result.layout) if packing else (result.layout, source)
    n = matrix.shape[-1]
    word = base_word(matrix, packed, numeric=mode == "pack_sum")
    parts = matrix.dtype.itemsize // word
    line_stride, position_stride = (stride * parts for stride in matrix.strides[-2:][:: 1 if order == "row" else -1])
    # The parts of an element are one more batch axis. The longest axis goes into the tile.
    batch = word_axes(map(Axis, matrix.shape[:-2], matrix.strides, packed.strides), parts)
    batch.sort(key=lambda axis: axis.size)
    align = 1
    if backend.target != "ascend" and 1 in (line_stride, position_stride):
        align = vector_words(word, matrix.phase, n, line_stride * position_stride, *(axis.x for axis in batch))
    args = {
        "n": n, "line_stride": unit(line_stride), "position_stride": unit(position_stride),
        "packed_stride": unit(packed.strides[-1] * parts),
        **axis_arguments(batch[-1] if batch else None, "batch", "matrix_batch_stride", "packed_batch_stride"),
        **outer_arguments(batch[:-1], "matrix", "packed"),
        "MODE": mode, "GROWING": (uplo.upper() == "U") == (order == "column"), "SKIP": int(not diagonal),
        "FLOAT": float_name(source.dtype, backend.target) if mode == "pack_sum" else "", "ALIGN": align,
        "MATRIX_SIGN": matrix.sign, "PACKED_SIGN": packed.sign,
        "WIDE": n > NARROW_SIDE or needs_wide_offsets(word, matrix, packed),
    }
    return result, Launch(backend, triangle, (word, word), args, size_class(result.layout.nbytes)), packing


def _unpack_gradient(grad: torch.Tensor, shape: Sequence[int], *options: Any) -> torch.Tensor:
    matrix = dispatch(TPTTR, grad, *options)
    # Without the diagonal, n = 0 and n = 1 both pack to nothing.
    return matrix[..., :0, :0] if shape[-1] == 0 else matrix


def _pack_gradient(
    grad: torch.Tensor, shape: Sequence[int], uplo: str, order: str, diagonal: bool, symmetric: bool
) -> torch.Tensor:
    return dispatch(SYMMETRIC_BACKWARD if symmetric else TRTTP, grad, uplo, order, diagonal)


def _vmap_over(op: Any, shape: Any, x: torch.Tensor, batch_dim: int, *options: Any) -> tuple[torch.Tensor, int]:
    x = x.movedim(batch_dim, 0)
    shape(x.new_empty(x.shape[1:], device="meta"), *options)  # the batch must not pass for an axis of the matrix
    return op(x, *options), 0


TRTTP: Operator = define_linear(
    "trttp(Tensor a, str uplo, str order, bool diagonal) -> Tensor",
    run=lambda a, *options: _run(a, "pack", *options),
    shape=_packed_shape,
    adjoint=lambda grad, shape, *options: _unpack_gradient(grad, shape, *options, False),
    vmap=lambda info, dims, a, *options: _vmap_over(TRTTP, _packed_shape, a, dims[0], *options),
)
TPTTR: Operator = define_linear(
    "tpttr(Tensor ap, str uplo, str order, bool diagonal, bool symmetric) -> Tensor",
    run=lambda ap, uplo, order, diagonal, symmetric: _run(ap, _unpacking(symmetric), uplo, order, diagonal),
    shape=_matrix_shape,
    adjoint=_pack_gradient,
    vmap=lambda info, dims, ap, *options: _vmap_over(TPTTR, _matrix_shape, ap, dims[0], *options),
)
SYMMETRIC_BACKWARD: Operator = define_linear(
    "_tpttr_symmetric_backward(Tensor grad, str uplo, str order, bool diagonal) -> Tensor",
    run=lambda grad, *options: _run(grad, "pack_sum", *options),
    shape=_packed_shape,
    adjoint=lambda grad, shape, *options: _unpack_gradient(grad, shape, *options, True),
    vmap=lambda info, dims, grad, *options: _vmap_over(SYMMETRIC_BACKWARD, _packed_shape, grad, dims[0], *options),
)
