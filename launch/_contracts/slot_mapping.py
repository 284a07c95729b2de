"""`slot_mapping`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._contracts.indices import (
    check_index,
    check_offsets,
    count_segments,
    entries,
    first_where,
    index_result_dtype,
    index_tensor,
    on_host,
    per_segment,
    segment_finder,
)
from tilemove.launch._contracts.pieces import pieces
from tilemove.launch._op import Op
from tilemove.launch._plan.symbolic import exceeds_int64, surely


class _Paging(NamedTuple):
    block_size: int
    cp_size: int
    cp_rank: int
    cp_interleave: int


def _shape(table: Any, positions: Any, offsets: Any, rows: Any, *options: Any) -> Sequence[int]:
    paging = _Paging(*options[:4])
    index_tensor("block_tables", table, "block_tables", table, "R, W")
    index_tensor("positions", positions, "block_tables", table, "T")
    segments = count_segments("query_start_loc", offsets, "block_tables", table)
    per_segment("rows", rows, segments, "block_tables", table)
    if rows is None and surely(table.shape[0] < segments):
        raise ValueError(f"block_tables has {table.shape[0]} rows, too few for {segments} requests without `rows`")
    for name in ("block_size", "cp_size", "cp_interleave"):
        if surely((value := getattr(paging, name)) < 1) or exceeds_int64(value):
            raise ValueError(f"{name} must be in [1, 2**63), got {value}")
    if surely(paging.cp_rank < 0) or surely(paging.cp_rank >= paging.cp_size):
        raise ValueError(f"cp_rank must be in [0, cp_size = {paging.cp_size}), got {paging.cp_rank}")
    return positions.shape


class _Lookup(NamedTuple):
    """For each token in a piece."""

    piece: slice
    row: torch.Tensor
    in_request: torch.Tensor
    is_mine: torch.Tensor
    column: torch.Tensor
    block: torch.Tensor  # -1 where there is none
    within: torch.Tensor
    fits: torch.Tensor


def _look_up(table: Any, all_positions: Any, offsets: Any, rows: Any, *options: Any) -> Iterator[_Lookup]:
    paging, dtype = _Paging(*options[:4]), index_result_dtype(*options)
    find = segment_finder(offsets, len(all_positions))
    for (piece,) in pieces(len(all_positions)):
        _, row, _, _, inside = find(piece)
        row, positions = row if rows is None else entries(rows, [row], inside), all_positions[piece].long()
        in_request, turn = inside & (row >= 0) & (row < len(table)), positions // paging.cp_interleave
        is_mine = in_request & (positions >= 0) & (turn % paging.cp_size == paging.cp_rank)
        local = turn // paging.cp_size * paging.cp_interleave + positions % paging.cp_interleave
        column, within = local // paging.block_size, local % paging.block_size
        block = entries(table, [row, column], is_mine & (column < table.shape[1]))
        fits = block <= (torch.iinfo(dtype).max - within) // paging.block_size
        yield _Lookup(piece, row, in_request, is_mine, column, block, within, fits)


def _reference(table: Any, positions: Any, offsets: Any, rows: Any, block_size: int, *options: Any) -> torch.Tensor:
    slots = positions.new_empty(len(positions), dtype=index_result_dtype(*options))
    for found in _look_up(table, positions, offsets, rows, block_size, *options):
        slots[found.piece] = (found.block * block_size + found.within).where((found.block >= 0) & found.fits, -1)
    return slots


def _read_values(table: Any, positions: Any, offsets: Any, rows: Any, *options: Any) -> None:
    tensors = on_host(block_tables=table, positions=positions, query_start_loc=offsets, rows=rows)
    (table, all_positions, offsets, rows), dtype = tensors, index_result_dtype(*options[:-1])
    check_offsets("query_start_loc", offsets, len(all_positions))
    if rows is not None:
        check_index("rows", rows, len(table), "rows of block_tables")
    for found in _look_up(*tensors, *options[:-1]):
        positions, first = all_positions[found.piece], found.piece.start
        if (t := first_where(found.in_request & (positions < 0))) is not None:
            raise ValueError(f"positions[{first + t}] is {positions[t]}; it must not be negative")
        if (t := first_where(found.is_mine & (found.column >= table.shape[1]))) is not None:
            raise ValueError(
                f"positions[{first + t}] is {positions[t]}, beyond the {table.shape[1]} columns of block_tables"
            )
        if (t := first_where(found.is_mine & ((found.block < 0) | ~found.fits))) is not None:
            fault = "names no block" if found.block[t] < 0 else f"gives a slot that {dtype} cannot hold"
            raise ValueError(
                f"positions[{first + t}] reaches block_tables[{found.row[t]}, {found.column[t]}], "
                f"which is {found.block[t]} and {fault}"
            )


SLOT_MAPPING = Op(
    "slot_mapping(Tensor block_tables, Tensor positions, Tensor query_start_loc, Tensor? rows, SymInt block_size,"
    " SymInt cp_size, SymInt cp_rank, SymInt cp_interleave, bool int32, bool? check) -> Tensor",
    data=(),
    dtype=index_result_dtype,
    shape=_shape,
    read_values=_read_values,
    reference=_reference,
)
