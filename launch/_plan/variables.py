"""Integers that record what is done with them, so that a plan made for one length can serve others.

A launcher computes with a `Variable` as with an `int`. Arithmetic becomes a line of Python, and a comparison becomes a
*guard*: a bound within which it would come out the same. Any other use, such as `int()` or `range()`, fixes the value.
"""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class Guard(str):
    """A condition under which a plan does not apply."""


@dataclass
class Symbol:
    """A local variable of the plan, and the range that it must lie in."""

    recorder: "Recorder"
    name: str
    definition: str
    low: float = -math.inf
    high: float = math.inf

    def guards(self) -> list[Guard]:
        if self.low == self.high:
            return [Guard(f"{self.name} != {self.low}")]
        bounds = ("<", self.low), (">", self.high)
        return [Guard(f"{self.name} {sign} {bound}") for sign, bound in bounds if abs(bound) != math.inf]


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Symbol | Guard | str] = []
        self._defined: dict[str, Variable] = {}
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"_{next(self._numbers)}"

    def guard(self, condition: str) -> None:
        self.steps.append(Guard(condition))

    def define(self, expression: str, value: int) -> "Variable":
        if expression not in self._defined:
            self.steps.append(symbol := Symbol(self, self.new_name(), expression))
            self._defined[expression] = Variable(symbol, 1, 0, value)
        return self._defined[expression]

    def computed_once(self, number: Any) -> Any:
        """Return the same number as a local variable of the plan, unless it is a constant."""
        return self.define(source(number), number.value) if isinstance(number, Variable) else number


def _recorded(sign: str, function: Callable[[int, int], int], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Variable", other: Any) -> Any:
        left, right = (other, self) if reflected else (self, other)
        value = function(present(left), present(right))
        return self.symbol.recorder.define(f"{source(left)} {sign} {source(right)}", value)

    return method


class Variable:
    """`scale * symbol + offset`. Most of a launcher's arithmetic stays in that form, and so costs a plan nothing."""

    __slots__ = ("offset", "scale", "symbol", "value")

    def __init__(self, symbol: Symbol, scale: int, offset: int, value: int) -> None:
        self.symbol, self.scale, self.offset, self.value = symbol, scale, offset, value

    def _affine(self, scale: int, offset: int, value: int) -> Any:
        return Variable(self.symbol, scale, offset, value) if scale else value

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int):
            return self._affine(self.scale, self.offset + other, self.value + other)
        if other.symbol is self.symbol:
            return self._affine(self.scale + other.scale, self.offset + other.offset, self.value + other.value)
        return self._sum(other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, int):
            return self._affine(self.scale * other, self.offset * other, self.value * other)
        return self._product(other) if isinstance(other, Variable) else NotImplemented

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int) and self.scale % other == 0:
            return self._affine(self.scale // other, self.offset // other, self.value // other)
        return self._quotient(other)

    def __mod__(self, other: Any) -> Any:
        return self.offset % other if isinstance(other, int) and self.scale % other == 0 else self._remainder(other)

    def __rmod__(self, other: int) -> Any:
        return other and self._remainder_of(other)

    def __or__(self, other: Any) -> Any:
        return self if isinstance(other, int) and not other else self._union(other)

    _sum, _product, _union = _recorded("+", operator.add), _recorded("*", operator.mul), _recorded("|", operator.or_)
    _quotient, __rfloordiv__ = _recorded("//", operator.floordiv), _recorded("//", operator.floordiv, reflected=True)
    _remainder, _remainder_of = _recorded("%", operator.mod), _recorded("%", operator.mod, reflected=True)
    __and__, __rshift__ = _recorded("&", operator.and_), _recorded(">>", operator.rshift)
    __radd__, __rmul__, __ror__, __rand__ = __add__, __mul__, __or__, __and__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __lshift__(self, bits: int) -> Any:
        return self * (1 << bits)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __ge__(self, other: Any) -> bool:
        return _guard_sign(self - other)

    def __le__(self, other: Any) -> bool:
        return not _guard_sign(self - other - 1)

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (int, Variable)) and _guard_sign(gap := self - other) and not _guard_sign(gap - 1)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.symbol.low = self.symbol.high = (self.value - self.offset) // self.scale
        return self.value

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))

    def bit_length(self) -> int:
        magnitude, bits = abs(self), self.value.bit_length()
        _guard_sign(magnitude - (1 << bits >> 1)), _guard_sign(magnitude - (1 << bits))
        return bits

    def bit_count(self) -> int:
        return int(self).bit_count()

    def isqrt(self) -> "Variable":
        return self.symbol.recorder.define(f"isqrt({source(self)})", math.isqrt(self.value))


def _guard_sign(number: Any) -> bool:
    """`number >= 0`, which the plan then requires to stay as it is."""
    if not isinstance(number, Variable):
        return number >= 0
    kept, symbol = number if number.value >= 0 else -number - 1, number.symbol
    if kept.scale > 0:
        symbol.low = max(symbol.low, -(kept.offset // kept.scale))
    else:
        symbol.high = min(symbol.high, kept.offset // -kept.scale)
    return number.value >= 0


def present(number: Any) -> Any:
    """Its value in this call, with no guard."""
    return number.value if isinstance(number, Variable) else number


def source(number: Any) -> str:
    if not isinstance(number, Variable):
        return f"({number})" if number is not None and number < 0 else str(number)
    scaled = number.symbol.name if number.scale == 1 else f"({number.scale} * {number.symbol.name})"
    return f"({scaled} + {number.offset})" if number.offset else scaled
