"""`scatter_rows` and `scatter_kv_cache`: one write in place, to rows or to the slots of a paged cache."""

import math
from typing import Any

import torch

from tilemove.launch._contracts.indices import check_index, index_tensor, on_host
from tilemove.launch._contracts.pieces import pieces
from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import same_device, same_shape
from tilemove.launch._plan.symbolic import surely


def check_caches(key_cache: Any, value_cache: Any) -> None:
    for name, cache in [("key_cache", key_cache)] + [("value_cache", value_cache)] * (value_cache is not None):
        same_device(name, cache, "key_cache", key_cache)
        if len(cache.shape) < 2 or surely(cache.shape[1] < 1):
            raise ValueError(f"{name} must have shape [blocks, B, ...] with B >= 1, got {tuple(cache.shape)}")
        if not same_shape(cache.shape[:2], key_cache.shape[:2]):
            raise ValueError(
                f"{name} must have key_cache's blocks and B, {tuple(key_cache.shape[:2])}, got {tuple(cache.shape)}"
            )


def _check_kind(name: str, source: Any, target_name: str, target: Any) -> None:
    if source.dtype != target.dtype:
        raise TypeError(f"{name} must have {target_name}'s dtype {target.dtype}, got {source.dtype}")
    same_device(name, source, target_name, target)


def check_source_rows(name: str, source: Any, target_name: str, target: Any, leading: int) -> None:
    """`source` has any number of rows, like those after the target's `leading` axes."""
    _check_kind(name, source, target_name, target)
    if not source.shape or not same_shape(source.shape[1:], target.shape[leading:]):
        wanted = ", ".join(["n", *map(str, target.shape[leading:])])
        raise ValueError(f"{name} must have shape [{wanted}], to match {target_name}, got {tuple(source.shape)}")


def _check_source(name: str, source: Any, target_name: str, target: Any, rows: int, is_cache: bool) -> None:
    _check_kind(name, source, target_name, target)
    row = target.shape[2 if is_cache else 1:]
    fits = source.shape and same_shape(source.shape[1:], row)
    if not fits or surely(source.shape[0] < rows if is_cache else source.shape[0] != rows):
        or_more = ", or more rows" if is_cache else ""
        raise ValueError(f"{name} must have shape {(rows, *row)}{or_more}, got {tuple(source.shape)}")


def _check_rows(target: Any, index: Any, rows: Any) -> None:
    if not target.shape:
        raise ValueError("target must have at least one axis, [N, ...], got a 0-d tensor")
    index_tensor("index", index, "target", target, "M")
    _check_source("rows", rows, "target", target, index.shape[0], is_cache=False)


def _check_cache_write(key: Any, value: Any, key_cache: Any, value_cache: Any, slots: Any) -> None:
    if (value is None) != (value_cache is None):
        missing = "value" if value is None else "value_cache"
        raise ValueError(f"value and value_cache go together, but {missing} is None")
    check_caches(key_cache, value_cache)
    index_tensor("slot_mapping", slots, "key_cache", key_cache, "T")
    _check_source("key", key, "key_cache", key_cache, slots.shape[0], is_cache=True)
    if value is not None:
        _check_source("value", value, "value_cache", value_cache, slots.shape[0], is_cache=True)


def _read_index(target: torch.Tensor, index: torch.Tensor, *others: Any) -> None:
    check_index("index", on_host(index=index)[0], len(target), "rows", distinct=True)


def _read_slots(key: Any, value: Any, cache: torch.Tensor, value_cache: Any, slots: torch.Tensor, check: Any) -> None:
    check_index("slot_mapping", on_host(slot_mapping=slots)[0], math.prod(cache.shape[:2]), "slots", distinct=True)


def _scatter(whole_index: torch.Tensor, leading: int, *pairs: tuple[Any, Any]) -> None:
    """Each pair is a source, and a target with so many `leading` axes."""
    lengths = pairs[0][1].shape[:leading]
    for (piece,) in pieces(len(whole_index)):
        index = whole_index[piece].long()
        kept = (index >= 0) & (index < math.prod(lengths))
        chosen = slice(None) if kept.all() else kept.nonzero()[:, 0]
        at = (index[chosen],) if leading == 1 else (index[chosen] // lengths[1], index[chosen] % lengths[1])
        for source, target in pairs:
            if target is not None and target.numel():
                target[at] = source[piece][chosen]


SCATTER_ROWS = Op(
    "scatter_rows(Tensor(a!) target, Tensor index, Tensor rows, bool? check) -> ()",
    data=("target", "rows"),
    sources={"target": "rows"},
    shape=_check_rows,
    read_values=_read_index,
    reference=lambda target, index, rows: _scatter(index, 1, (rows, target)),
)
SCATTER_KV_CACHE = Op(
    "scatter_kv_cache(Tensor key, Tensor? value, Tensor(a!) key_cache, Tensor(b!)? value_cache, Tensor slot_mapping,"
    " bool? check) -> ()",
    data=("key", "value", "key_cache", "value_cache"),
    sources={"key_cache": "key", "value_cache": "value"},
    shape=_check_cache_write,
    read_values=_read_slots,
    reference=lambda key, value, keys, values, slots: _scatter(slots, 2, (key, keys), (value, values)),
)
