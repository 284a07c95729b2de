"""What each PTX instruction does. Those that neither our kernels nor Inductor's use are left out, and raise."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemove.perf.inspection.gpu.machine import WARP, Array, Batch, Handler, dtype_of
from tilemove.perf.inspection.gpu.memory import EPOCH_SHIFT, Fault
from tilemove.perf.inspection.gpu.parser import STACK, Instruction

INT, BITS, ANY = r"[su](16|32|64)", r"b(16|32|64)", r"([bsuf](16|32|64)|pred)"

_handlers: list[tuple[str, Handler]] = []


@functools.cache
def handler_for(opcode: str) -> Handler:
    for pattern, handler in _handlers:
        if re.fullmatch(pattern, opcode):
            return handler
    raise NotImplementedError(f"unknown PTX instruction {opcode}")


def handles(pattern: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _handlers.append((pattern, handler))
        return handler

    return register


def computes(pattern: str, function: Callable[..., Array], *kinds: str) -> None:
    """An instruction whose one result is a function of its sources."""
    handles(pattern)(lambda batch, i: batch.write(i.operands[0][0], function(*batch.sources(i, *kinds))))


def _count(like: Array, shift: Array) -> Array:
    return np.minimum(shift, 8 * like.itemsize).astype(like.dtype)  # NumPy, like PTX, shifts everything out


def _widened(a: Array) -> Array:
    return a.astype(object if a.itemsize == 8 else f"{a.dtype.kind}{2 * a.itemsize}")


def _halves(a: Array) -> Array:
    return a.copy().view("f2").reshape(-1, 2)


def _bfloat16(bits: Array) -> Array:
    """Of float32 bits, rounded to the nearest even."""
    return np.where(bits & 0x7FFFFFFF > 0x7F800000, 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("u4")


def _with_one_nan(function: Callable[..., Array], a: Array, b: Array) -> Array:
    """A GPU's sums drop NaN payloads, so they do not depend on the order of the operands."""
    result = function(a, b)
    return np.where(np.isnan(result), result.dtype.type("nan"), result)


def _select(a: Array, b: Array, predicate: Array) -> Array:
    return np.where(predicate, a, b)


def _extract(a: Array, position: Array, length: Array) -> Array:
    position, length, bits = position & 255, length & 255, 8 * a.itemsize
    above = bits - np.minimum(position + length, bits)
    return np.where(length == 0, 0, a << _count(a, above) >> _count(a, above + position))


def _insert(a: Array, b: Array, position: Array, length: Array) -> Array:
    field = ~(~(a * 0) << _count(a, length & 255)) << _count(a, position & 255)
    return b & ~field | a << _count(a, position & 255) & field


def _permute(a: Array, b: Array, selector: Array) -> Array:
    pool, result = _widened(b) << 32 | a, np.zeros(1, "u8")
    for place in range(4):
        choice = selector >> 4 * place
        byte = pool >> 8 * (choice & 7) & 255
        result = result | np.where(choice & 8, (byte >> 7) * 255, byte) << 8 * place
    return result


_function: Any
for _name, _function in {"add": np.add, "sub": np.subtract}.items():
    computes(rf"{_name}\.{INT}", _function)
    computes(rf"{_name}(\.rn)?\.f(16|32|64)", functools.partial(_with_one_nan, _function))
for _name, _function in {"min": np.minimum, "max": np.maximum, "neg": np.negative, "abs": np.abs}.items():
    computes(rf"{_name}\.{INT}", _function)
computes(r"min\.relu\.s32", lambda a, b: np.maximum(np.minimum(a, b), 0))
for _name, _function in {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert}.items():
    computes(rf"{_name}\.({BITS}|pred)", _function)
for _name, _function in {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
}.items():
    computes(rf"setp\.{_name}\.({INT}|{BITS})", _function)
for _bits in (16, 32):
    for _sign in "su":
        _narrow, _wide = f"{_sign}{_bits}", f"{_sign}{2 * _bits}"
        computes(rf"mul\.wide\.{_narrow}", lambda a, b: _widened(a) * b)
        computes(rf"mad\.wide\.{_narrow}", lambda a, b, c: _widened(a) * b + c, _narrow, _narrow, _wide)
for _bits in (16, 32, 64):
    computes(rf"selp\.[bsuf]{_bits}", _select, f"b{_bits}", f"b{_bits}", "pred")
    computes(rf"shl\.b{_bits}", lambda a, n: a << _count(a, n), f"b{_bits}", "u32")
    computes(rf"bfi\.b{_bits}", _insert, f"b{_bits}", f"b{_bits}", "u32", "u32")
    for _kind in (f"s{_bits}", f"u{_bits}", f"b{_bits}"):
        computes(rf"shr\.{_kind}", lambda a, n: a >> _count(a, n), _kind, "u32")
        computes(rf"bfe\.{_kind}", _extract, _kind, "u32", "u32")
computes(r"add\.[su]16x2", lambda a, b: (a + b) & 0xFFFF | (a >> 16) + (b >> 16) << 16, "b32", "b32")
computes(rf"mul\.lo\.{INT}", np.multiply)
computes(rf"mad\.lo\.{INT}", lambda a, b, c: a * b + c)
computes(rf"mul\.hi\.{INT}", lambda a, b: (_widened(a) * _widened(b) >> 8 * a.itemsize).astype(a.dtype))
computes(r"shf\.l\.wrap\.b32", lambda a, b, n: (_widened(b) << 32 | a) << (n & 31) >> 32)
computes(r"shf\.r\.wrap\.b32", lambda a, b, n: (_widened(b) << 32 | a) >> (n & 31))
computes(r"cvt\.rn\.f16x2\.f32", lambda a, b: _widened(a.astype("f2").view("u2")) << 16 | b.astype("f2").view("u2"))
computes(r"cvt\.f32\.bf16", lambda a: a.astype("u4") << 16, "b16")
computes(r"cvt\.rn\.bf16\.f32", _bfloat16, "b32")
computes(r"cvt\.rn\.bf16x2\.f32", lambda a, b: _bfloat16(a) << 16 | _bfloat16(b), "b32", "b32")
computes(r"add\.rn\.f16x2", lambda a, b: (_halves(a) + _halves(b)).view("u4").ravel(), "b32", "b32")
computes(r"popc\.b(32|64)", lambda a: np.sum([a >> bit & 1 for bit in range(8 * a.itemsize)], 0).astype("u4"))
computes(r"prmt\.b32", _permute)
computes(r"cvta(\.to)?\.(global|local)\.u64", lambda a: a)
handles(r"createpolicy\..*")(lambda batch, i: None)  # a cache hint changes no result


@handles(r"cvt(\.[su](8|16|32|64)){2}|cvt\.f32\.f16|cvt\.rn\.f16\.f32")
def _convert(batch: Batch, i: Instruction) -> None:
    batch.write(i.operands[0][0], batch.sources(i)[0].astype(dtype_of(i.types[0])))


def checked_divisors(batch: Batch, b: np.ndarray) -> np.ndarray:
    if (batch.mask & (b == 0)).any():
        raise Fault("division by zero")
    return b


@handles(rf"(div|rem)\.{INT}")
def _divide(batch: Batch, i: Instruction) -> None:
    a, b = batch.sources(i)
    b = checked_divisors(batch, b)
    remainder = np.fmod(a, b)
    batch.write(i.operands[0][0], remainder if i.parts[0] == "rem" else (a - remainder) // b)


@handles(rf"mov\.{ANY}")
def _copy(batch: Batch, i: Instruction) -> None:
    targets, sources = i.operands
    if len(targets) == len(sources):
        return batch.write(targets[0], batch.read(sources[0], i.types[0]))
    bits = int(i.types[0][1:])
    words = np.stack([batch.full(batch.read(name, f"b{bits // len(sources)}")) for name in sources], 1)
    for name, value in zip(targets, words.view(f"u{bits // 8 // len(targets)}").T, strict=True):
        batch.write(name, value)


@handles(r"(ld|st)\.(global|shared(::cta)?)(\.(ca|cg|nc|L1::evict_\w+|L2::cache_hint))*(\.v[24])?\.[bsuf]\d+")
def _access(batch: Batch, i: Instruction) -> None:
    if i.parts[0] == "st":
        words = np.stack([batch.full(batch.read(name, i.types[0])) for name in i.operands[1]], 1)
        return batch.move(i.parts[1], i.operands[0], batch.mask, words.view("u1"), store=True)
    words = np.zeros((len(batch.thread), len(i.operands[0])), dtype_of(i.types[0]))
    batch.move(i.parts[1], i.operands[1], batch.mask, words.view("u1"), store=False)
    for name, value in zip(i.operands[0], words.T, strict=True):
        batch.write(name, value)


@handles(r"(ld|st)matrix\.sync\.aligned\.m8n8\.x[124](\.trans)?\.shared\.b16")
def _matrices(batch: Batch, i: Instruction) -> None:
    """Lane 8m + r addresses row r of matrix m; lane t's register m holds elements 2t and 2t + 1 of it."""
    store = i.parts[0] == "stmatrix"
    address, names = i.operands if store else i.operands[::-1]
    rows = np.zeros((batch.warps, 4, 8, 8), "u2")
    matrices = rows.swapaxes(2, 3) if "trans" in i.parts else rows
    for m, name in enumerate(names if store else ()):
        matrices[:, m] = batch.full(batch.read(name, "b32")).copy().view("u2").reshape(-1, 8, 8)
    batch.move("shared", address, batch.mask & (batch.lane < 8 * len(names)), rows.reshape(-1, 8).view("u1"), store)
    for m, name in enumerate(() if store else names):
        batch.write(name, matrices[:, m].flatten().view("u4"))


def _whole_warps(batch: Batch, members: Array) -> None:
    if (batch.mask & (members.astype("u4") != 0xFFFFFFFF)).any():
        raise NotImplementedError("a member mask that leaves lanes out")


@handles(r"shfl\.sync\.(up|down|bfly|idx)\.b32")
def _shuffle(batch: Batch, i: Instruction) -> None:
    value, b, c, members = batch.sources(i, "b32", "s32", "s32")
    _whole_warps(batch, members)
    batch.counts.shared_cycles += int(batch.mask.sum()) // WARP
    lane, b, segment, mode = batch.lane, b & 31, c >> 8 & 31, i.parts[2]
    limit = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    source = np.where(source >= limit if mode == "up" else source <= limit, source, lane)
    batch.write(i.operands[0][0], batch.full(value)[batch.thread - lane + source])


@handles(r"redux\.sync\.((add|min|max)\.[su]|(and|or|xor)\.b)32")
def _reduce(batch: Batch, i: Instruction) -> None:
    value, members = batch.sources(i)
    _whole_warps(batch, members)
    name = {"add": "add", "min": "minimum", "max": "maximum"}.get(i.parts[2], f"bitwise_{i.parts[2]}")
    batch.write(i.operands[0][0], getattr(np, name).reduce(batch.full(value).reshape(-1, WARP), 1).repeat(WARP))


@handles(r"(ld|st)\.b(8|16|32)")
def _stack(batch: Batch, i: Instruction) -> None:
    """Inductor's kernels sometimes pack truth values through the stack, at constant offsets."""
    (base, *offsets), (register,) = i.operands if i.parts[0] == "st" else i.operands[::-1]
    if base != "%SP":
        raise NotImplementedError(f"unknown PTX address {base} in {i.opcode}")
    places = [f"{STACK}{sum(map(int, offsets)) + k}" for k in range(int(i.parts[1][1:]) // 8)]
    if i.parts[0] == "st":
        for k, place in enumerate(places):
            batch.write(place, batch.read(register, "b32" if len(places) > 2 else "b16") >> 8 * k & 255)
    else:
        parts = [batch.read(place, "b16").astype("u4") << 8 * k for k, place in enumerate(places)]
        batch.write(register, functools.reduce(np.bitwise_or, parts))


@handles(r"bar(\.warp)?\.sync")
def _barrier(batch: Batch, i: Instruction) -> None:
    if "warp" in i.parts:
        return _whole_warps(batch, batch.read(i.operands[0][0], "b32"))
    if i.operands != [["0"]]:
        raise NotImplementedError(f"{i.where}: a named or partial barrier")
    batch.stamps = batch.stamps + (batch.mask.astype("i8") << EPOCH_SHIFT)
    warps = batch.kernel.threads // WARP
    slowest = batch.used.reshape(-1, warps).max(1).repeat(warps)
    batch.control = batch.used = np.where(batch.mask[::WARP], slowest, batch.used)


@handles(r"bra(\.uni)?|ret")
def _jump(batch: Batch, i: Instruction) -> None:
    batch.pc[batch.mask] = batch.kernel.labels[i.operands[0][0]] if i.operands else len(batch.kernel.code)


@handles(r"ld\.param\.[bsu]\d+")
def _parameter(batch: Batch, i: Instruction) -> None:
    (target,), (address,) = i.operands
    numbers = np.minimum(batch.read(address, "u32"), len(batch.parameters) - 1)  # an idle lane's may be poison
    batch.write(target, batch.parameters[numbers].astype(dtype_of(i.types[0])))


@handles(r"st\.param\.b(32|64)")
def _argument(batch: Batch, i: Instruction) -> None:
    """The only function that is called is the assert's, whose first argument is its message."""
    if i.operands[0][0] == "param0":
        number = batch.full(batch.read(i.operands[1][0], i.types[0]))[batch.mask][0]
        batch.message = list(batch.kernel.texts.values())[int(number)]


@handles(r"call(\.uni)?|trap")
def _fail(batch: Batch, i: Instruction) -> None:
    if ["__assertfail"] not in i.operands:
        raise NotImplementedError(f"{i.where}: a call of anything but the assert")
    raise RuntimeError(f"device-side assert triggered: {batch.message}")
