"""Copying a strided x before it is moved, where the two launches are at least twice as quick as one."""

from typing import Any

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling import planners
from tilemove.launch._tiling.moves import Move, Rows


def dense_copy(backend: Backend, x: Layout) -> tuple[Layout, Launch]:
    """Return a contiguous scratch tensor, and the launch that copies x into it."""
    dense = Layout.fresh("dense", x.shape, x.dtype, x.device)
    return dense, planners(backend).strided_move(backend, Move.between(x, dense))


def move_rows_staged(
    backend: Backend, name: str, rows: Rows, indexes: dict[str, Layout | None], /, **args: Any
) -> list[Launch]:
    """As the planners' `move_rows`, for one pair of tensors."""
    planner, ((x, y),) = planners(backend), rows.pairs
    direct = planner.move_rows(backend, name, rows, indexes, **args)
    if not planner.gains_by_staging(rows, direct):
        return [direct]
    dense, copy = dense_copy(backend, x)
    return [copy, planner.move_rows(backend, name, rows._replace(pairs=[(dense, y)]), indexes, **args)]
