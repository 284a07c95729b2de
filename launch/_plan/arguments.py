"""Checks of Python arguments. They pass symbolic integers through, and `torch.compile` traces them."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy
import torch

from tilemove.launch._plan.symbolic import surely

Integers = SupportsIndex | Iterable[SupportsIndex]


def dense(name: str, value: Any) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if value.layout is not torch.strided or value.is_nested or value.is_quantized:
        kind = "nested" if value.is_nested else "quantized" if value.is_quantized else value.layout
        raise TypeError(f"{name} must be a dense tensor, got a {kind} one")


def integer(name: str, value: Any) -> int:
    if type(value) is int or isinstance(value, torch.SymInt):
        return value  # type: ignore[return-value]
    if isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise TypeError(f"{name} must be an integer on the host, got a tensor on {value.device}")
        if not value.is_floating_point() and not value.is_complex() and math.prod(value.shape) == 1:
            # A trace must read it on each run. Under `jit.trace`, every size is such a tensor.
            return value if torch.jit.is_tracing() else torch.sym_int(value.item())  # type: ignore[return-value]
    elif not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be an integer, got {value!r}")


def integer_or_none(name: str, value: Any) -> int | None:
    return None if value is None else integer(name, value)


def is_sequence(values: Any) -> bool:
    if isinstance(values, (torch.Tensor, numpy.ndarray)):
        return values.ndim > 0
    return isinstance(values, Sequence) and not isinstance(values, (str, bytes))


def leaves(value: Any) -> list[Any]:
    """What nested tuples and lists hold."""
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (tuple, list)) else [value]


def integers(name: str, values: Any) -> tuple[int, ...]:
    """One integer, or a sequence of them."""
    if type(values) is int:
        return (values,)
    if type(values) is tuple or type(values) is list:
        for value in values:
            if type(value) is not int:
                break
        else:
            return tuple(values)
    elif not is_sequence(values):
        return (integer(name, values),)
    return tuple([value if type(value) is int else integer(f"each of {name}", value) for value in values])


def flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if not isinstance(value, numpy.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def flag_or_none(name: str, value: Any) -> bool | None:
    if value is None or value is True or value is False:
        return value
    if not isinstance(value, numpy.bool_):
        raise TypeError(f"{name} must be None, True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, one of {allowed}, got {value!r}")
    if value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, got {value!r}")
    return value


def axis(name: str, value: int, rank: int) -> int:
    if not -rank <= value < rank:
        raise IndexError(f"{name} holds {value}, but a tensor of rank {rank} allows only [{-rank}, {rank})")
    return value % rank


def same_device(name: str, tensor: Any, reference_name: str, reference: Any) -> None:
    if tensor.device != reference.device:
        raise ValueError(
            f"{name} is on {tensor.device} but {reference_name} is on {reference.device}; they must share one device"
        )


def index_dtype(name: str, tensor: Any) -> None:
    if tensor.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must have dtype int32 or int64, got {tensor.dtype}")


def same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and not any(surely(a != b) for a, b in zip(first, second, strict=True))


def matches_result(out: Any, shape: Sequence[int], dtype: torch.dtype, device: torch.device, name: str = "out") -> None:
    if out.dtype != dtype:
        raise TypeError(f"{name} must have the result's dtype {dtype}, got {out.dtype}")
    if out.device != device:
        raise ValueError(f"{name} is on {out.device} but the input is on {device}; they must share one device")
    if not same_shape(out.shape, shape):
        raise ValueError(f"{name} must have the result's shape {tuple(shape)}, got {tuple(out.shape)}")


def fits_memory(shape: Sequence[int | None], dtype: torch.dtype) -> None:
    """Refuse a result whose bytes or strides int64 cannot count. Lengths that are None or symbolic count as 1."""
    lengths = [length for length in shape if length is not None and not isinstance(length, torch.SymInt)]
    if math.prod(length or 1 for length in lengths) * dtype.itemsize >= 1 << 63:
        raise ValueError(f"the result would have shape {tuple(shape)}, which is more than int64 can count")
