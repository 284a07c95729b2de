"""Index tensors and offsets: their shapes, the checks of their values, and the segment search."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilemove.launch._contracts.pieces import numbers
from tilemove.launch._plan.arguments import index_dtype, same_device
from tilemove.launch._plan.memory import check_memory
from tilemove.launch._plan.symbolic import exceeds_int64, surely
from tilemove.launch._runtime.backends import for_device

INT64_MAX = (1 << 63) - 1


def index_tensor(name: str, tensor: Any, reference_name: str, reference: Any, shape: str) -> None:
    """`shape` names the axes, such as "R, W"."""
    index_dtype(name, tensor)
    same_device(name, tensor, reference_name, reference)
    if len(tensor.shape) != shape.count(",") + 1:
        raise ValueError(f"{name} must have shape [{shape}], got {tuple(tensor.shape)}")


def count_segments(name: str, offsets: Any, reference_name: str, reference: Any) -> int:
    index_tensor(name, offsets, reference_name, reference, "S + 1")
    if surely(offsets.shape[0] == 0):
        raise ValueError(f"{name} is empty; it must hold S + 1 offsets, so at least one")
    return offsets.shape[0] - 1


def per_segment(name: str, tensor: Any, segments: int, reference_name: str, reference: Any) -> None:
    if tensor is not None:
        index_tensor(name, tensor, reference_name, reference, "S")
        if surely(tensor.shape[0] != segments):
            raise ValueError(f"{name} must have one entry for each of {segments} segments, got {tensor.shape[0]}")


def size_argument(name: str, size: Any) -> None:
    if size is not None and (surely(size < 0) or exceeds_int64(size)):
        raise ValueError(f"{name} must be None or in [0, 2**63), got {size}")


def is_int32(out: Any) -> bool:
    return isinstance(out, torch.Tensor) and out.dtype is torch.int32


def index_result_dtype(*operands: Any) -> torch.dtype:
    """Of an operator whose last operand is `int32`."""
    return torch.int32 if operands[-1] else torch.int64


def check_not_capturing(device: torch.device, unknown_size: str | None = None) -> None:
    if for_device(device).capturing():
        cause = f"{unknown_size}=None" if unknown_size else "check=True"
        raise ValueError(f"{cause} waits for the device, which graph capture forbids; give sizes, without check")


def on_host(unknown_size: str | None = None, **tensors: torch.Tensor | None) -> list[Any]:
    """The tensors on the CPU, after one wait for them all. Those that are there already are not copied."""
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    check_memory(given)
    check_not_capturing(next(iter(given.values())).device, unknown_size)
    if all(tensor.is_cpu for tensor in given.values()):
        return list(tensors.values())
    flat = torch.cat([tensor.flatten().long() for tensor in given.values()]).cpu()
    parts = dict(zip(given, flat.split([tensor.numel() for tensor in given.values()]), strict=True))
    return [parts[name].view(given[name].shape) if name in given else None for name in tensors]


def first_where(faulty: torch.Tensor) -> int | None:
    return int(faulty.nonzero()[0]) if faulty.any() else None


def check_offsets(name: str, offsets: torch.Tensor, length: int) -> None:
    if (k := first_where(offsets[1:] < offsets[:-1])) is not None:
        raise ValueError(f"{name} decreases from {offsets[k]} to {offsets[k + 1]} at entry {k + 1}")
    if offsets[0] < 0 or int(offsets[-1]) > length:
        raise ValueError(f"{name} runs from {offsets[0]} to {offsets[-1]}, but must stay within [0, {length}]")


def checked_size(name: str, offsets: torch.Tensor, size: int | None, check: bool | None) -> int:
    """The length of the axis that offsets on the host cut: `size`, or by default the last of them."""
    size = max(int(offsets[-1]), 0) if size is None else size
    if check is not False:
        check_offsets(name, offsets, size)
    return size


def check_index(name: str, index: torch.Tensor, rows: int, what: str, distinct: bool = False) -> None:
    if len(index) and int(index.max()) >= rows:
        k = first_where(index >= rows)
        raise ValueError(f"{name}[{k}] is {index[k]}, but there are only {rows} {what}")
    if distinct:
        ordered = index[index >= 0].sort().values
        if (k := first_where(ordered[1:] == ordered[:-1])) is not None:
            raise ValueError(f"{name} holds {ordered[k]} twice; each of the {what} may be written once")


def segment_finder(offsets: torch.Tensor, length: int) -> Callable[[slice], tuple[torch.Tensor, ...]]:
    """For some of `length` rows, it gives each row, its segment, that one's bounds, and whether it is in one."""
    offsets = offsets.long().clamp(0, length)
    # Under the running maximum, offsets that decrease still give a segment that holds the row.
    rising = offsets.cummax(0).values if (offsets[1:] < offsets[:-1]).any() else offsets

    def find(piece: slice) -> tuple[torch.Tensor, ...]:
        rows = numbers(piece, offsets)
        past = torch.searchsorted(rising, rows, right=True)
        segment, inside = (past - 1).clamp(min=0), (past > 0) & (past < len(offsets))
        return rows, segment, offsets[segment], offsets[past.clamp(max=len(offsets) - 1)], inside

    return find


def entries(table: torch.Tensor, indices: Sequence[torch.Tensor], wanted: torch.Tensor) -> torch.Tensor:
    """An index tensor's entries in int64, and -1 where they are not `wanted`."""
    if not table.numel():
        return torch.full_like(indices[0], -1)
    return table[tuple(index.where(wanted, 0) for index in indices)].long().where(wanted, -1)
