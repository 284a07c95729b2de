"""Integers that may be symbolic, and may depend on data, so that a trace cannot branch on them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilemove.launch._plan.variables import Variable

# Past any axis, and within what the dispatcher's integers hold.
FAR = (1 << 62) - 1
_TORCH_2_7 = torch.__version__.startswith("2.7.")


def surely(condition: Any) -> bool:
    """Whether `condition` holds for every value of its symbols. A check that it leaves open is made at run time."""
    if not torch.compiler.is_dynamo_compiling() and not isinstance(condition, torch.SymBool):
        return bool(condition)
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # it loads SymPy

    if _TORCH_2_7 and torch.compiler.is_dynamo_compiling():  # which cannot trace `statically_known_true`
        from torch.fx.experimental.symbolic_shapes import guard_size_oblivious

        return guard_size_oblivious(condition)
    return statically_known_true(condition)


def has_value(value: Any) -> bool:
    """Whether a trace may branch on `value`: it does not depend on data."""
    return not isinstance(value, (torch.SymInt, torch.SymBool)) or value.node.has_hint()


def if_negative(value: Any, then: Any, otherwise: Any) -> Any:
    """`then if value < 0 else otherwise`, as arithmetic where `value` depends on data."""
    if not has_value(value) and not surely(value >= 0):
        return otherwise + torch.sym_min(torch.sym_max(-value, 0), 1) * (then - otherwise)
    return then if value < 0 else otherwise


def larger(a: Any, b: Any) -> Any:
    return torch.sym_max(a, b) if isinstance(a, torch.SymInt) or isinstance(b, torch.SymInt) else max(a, b)


def smaller(a: Any, b: Any) -> Any:
    return torch.sym_min(a, b) if isinstance(a, torch.SymInt) or isinstance(b, torch.SymInt) else min(a, b)


def isqrt(value: Any) -> Any:
    return value.isqrt() if isinstance(value, Variable) else math.isqrt(value)


def exceeds_int64(value: Any) -> bool:
    return not isinstance(value, torch.SymInt) and value >= 1 << 63


def is_far(value: Any) -> bool:
    return type(value) is int and surely(abs(value) > FAR)


def clamped_to_int64(values: Sequence[int]) -> list[int]:
    return [(FAR if value > 0 else -FAR) if is_far(value) else value for value in values]


def modulo(shift: int, period: Any) -> int:
    """An equivalent shift, by Horner's rule: a traced period is held in 64 bits, and the shift need not be."""
    period, rest = period + (period == 0) if torch.jit.is_tracing() else torch.sym_max(period, 1), 0
    for bit in range(abs(shift).bit_length() // 16 * 16, -1, -16):
        rest = (rest * 65536 + (abs(shift) >> bit & 65535)) % period
    return rest if shift > 0 else -rest
