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
