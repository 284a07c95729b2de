"""`copy_rows`. The operator takes a pair of tensors as `target` and `second_target`, and likewise the sources."""

from typing import Any

import torch

from tilemove.launch._contracts.clashes import first_clash
from tilemove.launch._contracts.indices import check_index, index_tensor, on_host
from tilemove.launch._contracts.pieces import numbers, pieces
from tilemove.launch._contracts.scatter import check_source_rows
from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import same_device
from tilemove.launch._plan.memory import overlap
from tilemove.launch._plan.symbolic import surely

SOURCES = {"target": "source", "second_target": "second_source"}


def fewest_rows(first: Any, second: Any) -> int:
    """An index that is beyond either tensor of a pair is beyond both."""
    return first.shape[0] if second is None else min(first.shape[0], second.shape[0])


def _named(side: str, first: Any, second: Any) -> dict[str, Any]:
    return {side: first} | ({} if second is None else {f"second_{side}": second})


def _check(
    target: Any, second_target: Any, target_index: Any, source: Any, second_source: Any, source_index: Any
) -> None:
    if (second_target is None) != (second_source is None):
        single = "target" if second_target is None else "source"
        raise ValueError(f"target and source must both be pairs or both be single, but only {single} is single")
    targets, sources = _named("target", target, second_target), _named("source", source, second_source)
    for name, tensor in targets.items():
        same_device(name, tensor, "target", target)
        if not tensor.shape:
            raise ValueError(f"{name} must have at least one axis, [N, ...], got a 0-d tensor")
        check_source_rows(SOURCES[name], sources[SOURCES[name]], name, tensor, leading=1)
    if target_index is None and source_index is None:
        raise ValueError("target_index and source_index are both None; to copy every row, use Tensor.copy_")
    for name, index in (("target_index", target_index), ("source_index", source_index)):
        if index is not None:
            index_tensor(name, index, "target", target, "M")
    count = (source_index if target_index is None else target_index).shape[0]
    if source_index is not None and surely(source_index.shape[0] != count):
        raise ValueError(f"target_index has {count} entries, but source_index has {source_index.shape[0]}")
    for name, tensor in (targets if target_index is None else sources if source_index is None else {}).items():
        if surely(tensor.shape[0] < count):
            raise ValueError(f"{name} has {tensor.shape[0]} rows and no index, so it is too short for {count} indices")


def _rows(piece: slice, target_index: Any, source_index: Any, limits: tuple[int, int]) -> list[torch.Tensor]:
    """The entries of a piece that are not skipped: the rows that they write, and those that they read."""
    like = source_index if target_index is None else target_index
    indexes = target_index, source_index
    to, read = (numbers(piece, like) if index is None else index[piece].long() for index in indexes)
    kept = (to >= 0) & (to < limits[0]) & (read >= 0) & (read < limits[1])
    return [to, read] if kept.all() else [to[kept], read[kept]]


def _read_values(
    target: Any, second_target: Any, target_index: Any, source: Any, second_source: Any, source_index: Any, check: Any
) -> None:
    limits = fewest_rows(target, second_target), fewest_rows(source, second_source)
    target_index, source_index = indexes = on_host(target_index=target_index, source_index=source_index)
    for side, index, limit in zip(("target", "source"), indexes, limits, strict=True):
        if index is not None:
            check_index(f"{side}_index", index, limit, f"rows in {side}")
    count = len(source_index if target_index is None else target_index)
    written, _ = _rows(slice(0, count), target_index, source_index, limits)
    check_index("target_index", written, limits[0], "rows", distinct=True)
    if second_target is not None and (row := first_clash(target, second_target, written)) is not None:
        raise ValueError(
            f"row {row} of target is written, but shares memory with a row of second_target that is written too"
        )


def _reference(
    target: Any, second_target: Any, target_index: Any, source: Any, second_source: Any, source_index: Any
) -> None:
    limits = fewest_rows(target, second_target), fewest_rows(source, second_source)
    pairs = [(y, x) for y, x in ((target, source), (second_target, second_source)) if y is not None and y.numel()]
    count = len(source_index if target_index is None else target_index)

    if any(overlap(y, x) for y, _ in pairs for _, x in pairs):  # so read all before any is written
        written, read = _rows(slice(0, count), target_index, source_index, limits)
        for y, rows in [(y, x.index_select(0, read)) for y, x in pairs if len(read)]:
            y[written] = rows
        return
    for (piece,) in pieces(count):
        written, read = _rows(piece, target_index, source_index, limits)
        for y, x in pairs if len(read) else ():
            if target_index is None and len(read) == piece.stop - piece.start:
                torch.index_select(x, 0, read, out=y[piece])
            else:
                y[written] = x.index_select(0, read)


COPY_ROWS = Op(
    "copy_rows(Tensor(a!) target, Tensor(b!)? second_target, Tensor? target_index, Tensor source,"
    " Tensor? second_source, Tensor? source_index, bool? check) -> ()",
    data=("target", "second_target", "source", "second_source"),
    sources=SOURCES,
    may_overlap=True,
    shape=_check,
    read_values=_read_values,
    reference=_reference,
)
