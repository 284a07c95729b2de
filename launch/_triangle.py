"""`trttp` and `tpttr`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._contracts.triangle import SYMMETRIC_BACKWARD, TPTTR, TRTTP, Lines
from tilemove.launch._plan.layout import (
    Layout,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling import planners
from tilemove.launch._tiling.triangles import Triangles
from tilemove.launch._torch.tracers import launcher


@launcher
def trttp(
    a: torch.Tensor, uplo: str = "U", *, order: str = "column", diagonal: bool = True, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Pack a triangle of each square matrix into a vector. `strttp` is another name for it, for every dtype.

    Args:
        a: `[..., n, n]`. The other triangle may hold anything.
        uplo: "U" for the upper triangle or "L" for the lower, in either case.
        order: "column" packs column after column, as LAPACK does. "row" packs row after row, as `torch.triu_indices`
            does.
        diagonal: Whether the triangle includes the diagonal.
        out: A tensor of the result's shape, dtype and device to write into, with any strides.

    Returns:
        A new contiguous tensor `[..., n(n+1)/2]`, or `[..., n(n-1)/2]` without the diagonal; or `out`.

    Raises:
        TypeError: An argument is of the wrong type or dtype.
        ValueError: `a` is not square in its last two axes, `uplo` or `order` is unknown, or `out` does not fit the
            result or overlaps `a`.

    >>> trttp(torch.tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), "L").tolist()
    [1, 4, 7, 5, 8, 9]
    """
    return TRTTP(a, uplo, order, diagonal, out)


@launcher
def tpttr(
    ap: torch.Tensor, uplo: str = "U", *, order: str = "column", diagonal: bool = True, symmetric: bool = False,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Unpack what `trttp` packed into square matrices. `stpttr` is another name for it, for every dtype.

    Args:
        ap: `[..., n(n+1)/2]`, or `[..., n(n-1)/2]` without the diagonal. A length of 0 unpacks to `n = 0`, or to
            `n = 1` without the diagonal.
        uplo: "U" for the upper triangle or "L" for the lower, in either case.
        order: "column" means packed column after column, as LAPACK does. "row" means packed row after row, as
            `torch.triu_indices` does.
        diagonal: Whether `ap` holds the diagonal. If not, the result's is zeros.
        symmetric: Whether the other triangle becomes the mirror image, unconjugated. If not, it is zeros.
        out: A tensor of the result's shape, dtype and device to write into, with any strides.

    Returns:
        A new contiguous tensor `[..., n, n]`, or `out`.

    Raises:
        TypeError: An argument is of the wrong type or dtype.
        ValueError: `ap` is 0-d or its last axis fits no triangle, `uplo` or `order` is unknown, or `out` does not fit
            the result or overlaps `ap`.

    >>> tpttr(torch.tensor([1, 2, 3]), symmetric=True).tolist()
    [[1, 2], [2, 3]]
    """
    return TPTTR(ap, uplo, order, diagonal, symmetric, out)


@TRTTP.launches
def _pack(backend: Backend, packed: Layout, matrix: Layout, *options: Any) -> list[Launch]:
    return _build_launch(backend, matrix, packed, options, packs=True, mirrors=False)


@TPTTR.launches
def _unpack(backend: Backend, matrix: Layout, packed: Layout, *options: Any) -> list[Launch]:
    return _build_launch(backend, matrix, packed, options[:-1], packs=False, mirrors=options[-1])


@SYMMETRIC_BACKWARD.launches
def _pack_sum(backend: Backend, packed: Layout, matrix: Layout, *options: Any) -> list[Launch]:
    return _build_launch(backend, matrix, packed, options, packs=True, mirrors=True)


def _build_launch(
    backend: Backend, matrix: Layout, packed: Layout, options: Sequence[Any], packs: bool, mirrors: bool
) -> list[Launch]:
    lines = Lines.of(matrix.shape[-1], *options)
    line, position = matrix.strides[-2:][:: 1 if lines.are_rows else -1]
    call = Triangles(matrix, packed, packs, lines.growing, lines.skip, line, position, mirrors)
    return planners(backend).triangles(backend, call)
