"""`gather_kv_cache`."""

from typing import Any

import torch

from tilemove.launch._contracts.indices import (
    checked_size,
    count_segments,
    entries,
    first_where,
    index_tensor,
    on_host,
    per_segment,
    segment_finder,
    size_argument,
)
from tilemove.launch._contracts.pieces import numbers
from tilemove.launch._contracts.rows import repeated_rows, take_rows
from tilemove.launch._contracts.scatter import check_caches
from tilemove.launch._op import Op
from tilemove.launch._plan.symbolic import surely


def _shapes(key_cache: Any, value_cache: Any, table: Any, offsets: Any, starts: Any, size: int | None) -> list[Any]:
    check_caches(key_cache, value_cache)
    index_tensor("block_tables", table, "key_cache", key_cache, "R, W")
    segments = count_segments("cu_seq_lens", offsets, "key_cache", key_cache)
    per_segment("seq_starts", starts, segments, "key_cache", key_cache)
    if surely(table.shape[0] < segments):
        raise ValueError(f"block_tables has {table.shape[0]} rows, too few for {segments} sequences")
    size_argument("output_size", size)
    return [(size, *cache.shape[2:]) for cache in (key_cache, value_cache) if cache is not None]


def _read_values(
    key_cache: torch.Tensor, value_cache: Any, table: Any, offsets: Any, starts: Any, size: Any, check: bool | None
) -> int:
    checked = {} if check is False else {"block_tables": table, "seq_starts": starts}
    offsets, *others = on_host("output_size" if size is None else None, cu_seq_lens=offsets, **checked)
    size = checked_size("cu_seq_lens", offsets, size, check)
    if checked:
        _check_values(offsets, *others, *key_cache.shape[:2])
    return size


def _check_values(offsets: torch.Tensor, table: torch.Tensor, starts: Any, blocks: int, page_size: int) -> None:
    lengths, reach = offsets.long().diff(), table.shape[1] * page_size
    starts = torch.zeros_like(lengths) if starts is None else starts.long()
    if (s := first_where((lengths > 0) & ((starts < 0) | (starts > reach - lengths)))) is not None:
        raise ValueError(
            f"sequence {s} reads {lengths[s]} positions from {starts[s]} on, but block_tables covers [0, {reach})"
        )
    firsts = starts // page_size
    used = ((starts + lengths - 1) // page_size + 1 - firsts).where(lengths > 0, 0)
    before = used.cumsum(0) - used
    for (piece,), (sequences,) in repeated_rows(used, int(used.sum())):
        columns = firsts[sequences] + numbers(piece, table) - before[sequences]
        pages = table[sequences, columns].long()
        if (k := first_where((pages < 0) | (pages >= blocks))) is not None:
            s, column = sequences[k], columns[k]
            raise ValueError(
                f"sequence {s} reaches block_tables[{s}, {column}], which is {pages[k]}, not in [0, {blocks})"
            )


def _reference(
    key_cache: torch.Tensor, value_cache: Any, table: torch.Tensor, offsets: torch.Tensor, starts: Any, size: int
) -> list[torch.Tensor]:
    find, (blocks, page_size) = segment_finder(offsets, size), key_cache.shape[:2]

    def locate(piece: slice) -> tuple[torch.Tensor, ...]:
        tokens, segment, low, _, inside = find(piece)
        positions = tokens - low + (0 if starts is None else entries(starts, [segment], inside))
        columns = positions // page_size
        pages = entries(table, [segment, columns], inside & (positions >= 0) & (columns < table.shape[1]))
        return pages, positions % page_size, (pages >= 0) & (pages < blocks)

    return [take_rows(cache, [size], locate, leading=2) for cache in (key_cache, value_cache) if cache is not None]


GATHER_KV_CACHE = Op(
    "gather_kv_cache(Tensor key_cache, Tensor? value_cache, Tensor block_tables, Tensor cu_seq_lens,"
    " Tensor? seq_starts, SymInt? output_size, bool? check) -> Tensor[]",
    data=("key_cache", "value_cache"),
    shape=_shapes,
    read_values=_read_values,
    reference=_reference,
    moved_axes=lambda cache, *others: [0, 1],
)
