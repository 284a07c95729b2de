"""`gather_segments` and `scatter_segments`: a packed batch, and its partners in a table with a row for each request."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._contracts.indices import (
    check_index,
    check_offsets,
    checked_size,
    count_segments,
    entries,
    first_where,
    on_host,
    per_segment,
    segment_finder,
    size_argument,
)
from tilemove.launch._contracts.pieces import pieces
from tilemove.launch._contracts.rows import take_rows
from tilemove.launch._contracts.scatter import check_source_rows
from tilemove.launch._op import Op
from tilemove.launch._plan.symbolic import surely
from tilemove.launch._torch.batching import batch_in_rows


def _check_table(table: Any, offsets: Any, **each_segment: Any) -> None:
    if len(table.shape) < 2:
        raise ValueError(f"table must have shape [R, W, ...], got {tuple(table.shape)}")
    segments = count_segments("offsets", offsets, "table", table)
    for name, tensor in each_segment.items():
        per_segment(name, tensor, segments, "table", table)
    if each_segment["rows"] is None and surely(table.shape[0] < segments):
        raise ValueError(f"table has {table.shape[0]} rows, too few for {segments} segments; give rows to name them")


def _gathered_shape(table: Any, offsets: Any, size: int | None, rows: Any, starts: Any) -> Sequence[Any]:
    _check_table(table, offsets, rows=rows, starts=starts)
    size_argument("output_size", size)
    return size, *table.shape[2:]


def _check_scatter(table: Any, offsets: Any, values: Any, rows: Any, starts: Any, lengths: Any) -> None:
    _check_table(table, offsets, rows=rows, starts=starts, lengths=lengths)
    check_source_rows("values", values, "table", table, leading=2)


def _checked_partners(
    table: torch.Tensor, offsets: torch.Tensor, rows: Any, starts: Any, lengths: Any = None
) -> tuple[torch.Tensor, ...]:
    """From indices on the host, the segments that have partners: their numbers, rows, starts and lengths."""
    counts, width = offsets.long().diff(), table.shape[1]
    rows = torch.arange(len(counts), device="cpu") if rows is None else rows.long()
    starts = torch.zeros_like(counts) if starts is None else starts.long()
    if lengths is not None:
        counts, rows = counts.minimum(lengths), rows.where(lengths > 0, -1)
    check_index("rows", rows, len(table), "rows in table")
    used = (rows >= 0) & (counts > 0)
    if (s := first_where(used & ((starts < 0) | (starts > width - counts)))) is not None:
        raise ValueError(f"segment {s} has {counts[s]} places from {starts[s]} on, but table covers [0, {width})")
    return used.nonzero()[:, 0], rows[used], starts[used], counts[used]


def _read_gather(table: torch.Tensor, offsets: Any, size: Any, rows: Any, starts: Any, check: bool | None) -> int:
    checked = {} if check is False else {"rows": rows, "starts": starts}
    offsets, *others = on_host("output_size" if size is None else None, offsets=offsets, **checked)
    size = checked_size("offsets", offsets, size, check)
    if checked:
        _checked_partners(table, offsets, *others)
    return size


def _read_scatter(
    table: torch.Tensor, offsets: Any, values: torch.Tensor, rows: Any, starts: Any, lengths: Any, check: bool | None
) -> None:
    offsets, *others = on_host(offsets=offsets, rows=rows, starts=starts, lengths=lengths)
    check_offsets("offsets", offsets, len(values))
    segments, rows, starts, counts = _checked_partners(table, offsets, *others)
    firsts, order = (rows * table.shape[1] + starts).sort(stable=True)
    if (k := first_where(firsts.diff() < counts[order[:-1]])) is not None:
        earlier, later = order[k:k + 2]
        raise ValueError(
            f"segments {segments[earlier]} and {segments[later]} both write table[{rows[later]}, {starts[later]}]"
        )


def _partner_finder(
    table: torch.Tensor, offsets: torch.Tensor, size: int, rows: Any, starts: Any, lengths: Any = None
) -> Callable[[slice], tuple[torch.Tensor, ...]]:
    """For some of `size` places, it gives each partner's row and column, and whether there is one."""
    find = segment_finder(offsets, size)

    def locate(piece: slice) -> tuple[torch.Tensor, ...]:
        places, segment, low, _, inside = find(piece)
        if lengths is not None:
            inside &= places - low < entries(lengths, [segment], inside)
        row = segment if rows is None else entries(rows, [segment], inside)
        column = places - low + (0 if starts is None else entries(starts, [segment], inside))
        return row, column, inside & (row >= 0) & (row < len(table)) & (column >= 0) & (column < table.shape[1])

    return locate


def _gather(table: torch.Tensor, offsets: torch.Tensor, size: int, rows: Any, starts: Any) -> torch.Tensor:
    return take_rows(table, [size], _partner_finder(table, offsets, size, rows, starts), leading=2)


def _scatter(table: torch.Tensor, offsets: torch.Tensor, values: torch.Tensor, *each_segment: Any) -> None:
    locate = _partner_finder(table, offsets, len(values), *each_segment)
    for (piece,) in pieces(len(values) if table.numel() else 0):
        row, column, found = locate(piece)
        chosen = slice(None) if found.all() else found.nonzero()[:, 0]
        table[row[chosen], column[chosen]] = values[piece][chosen]


GATHER_SEGMENTS = Op(
    "gather_segments(Tensor table, Tensor offsets, SymInt? output_size, Tensor? rows, Tensor? starts, bool? check)"
    " -> Tensor",
    shape=_gathered_shape,
    read_values=_read_gather,
    reference=_gather,
    vmap=batch_in_rows(2, 1),
    moved_axes=lambda table, *others: [0, 1],
)
SCATTER_SEGMENTS = Op(
    "scatter_segments(Tensor(a!) table, Tensor offsets, Tensor values, Tensor? rows, Tensor? starts, Tensor? lengths,"
    " bool? check) -> ()",
    data=("table", "values"),
    sources={"table": "values"},
    shape=_check_scatter,
    read_values=_read_scatter,
    reference=_scatter,
)
