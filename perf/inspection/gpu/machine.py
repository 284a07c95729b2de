"""A GPU in NumPy: one array lane for each thread of a batch of programs, each with its own program counter."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilemove.perf.inspection.gpu.memory import PROGRAM_SHIFT, SECTOR, Fault, Memory
from tilemove.perf.inspection.gpu.parser import Instruction, Kernel, family

Array = NDArray[Any]
Handler = Callable[["Batch", Instruction], None]
WARP, BANKS = 32, 32
MOST_STEPS = 5_000_000  # for one batch; more is taken for an endless loop
POISON = 0xA5A5A5A5A5A5A5A5


@dataclass
class Counts:
    """One launch. A depth is a number of global loads that a warp must wait for in turn.

    A load waits for those that give it its address or mask, and for any used before the last branch or barrier.
    """

    kernel: str
    programs: int
    instructions: int = 0  # PTX instructions, once for each warp that has a lane in them
    load_sectors: int = 0  # distinct within each warp's instruction, summed
    store_sectors: int = 0
    load_lines: int = 0  # the same, in lines of 128 bytes
    store_lines: int = 0
    program_load_sectors: int = 0  # distinct within each program, summed: what a perfect L1 cache would miss
    shared_cycles: int = 0  # one for each shuffle, and for each word that a shared access needs from its busiest bank
    depth: int = 0  # of the worst program
    total_depth: int = 0  # summed over programs


class Access(NamedTuple):
    """One global load or store instruction, in all the threads of a batch that execute it."""

    kind: str  # "load" or "store"
    addresses: Array
    warps: Array  # the warp of each address
    width: int  # bytes for each thread

    def requested(self, unit: int) -> int:
        """The bytes that the warps ask for, if each warp fetches whole aligned units and none twice."""
        return unit * len(distinct(self.warps << 48 | self.addresses // unit))


@functools.cache
def dtype_of(kind: str) -> np.dtype[Any]:
    letter = {"b": "u", "s": "i"}.get(kind[0], kind[0])
    return np.dtype(bool if kind == "pred" else f"{letter}{int(kind[1:]) // 8}")


def distinct(values: Array) -> Array:
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])]


class Batch:
    """Programs that run in step. `mask` holds the threads that execute the current instruction."""

    def __init__(
        self, kernel: Kernel, programs: Array, symbols: dict[str, int], parameters: Array, shared_bytes: int,
        memory: Memory, counts: Counts, observe: Callable[[Access], None] | None,
    ) -> None:
        self.kernel, self.symbols, self.memory, self.counts, self.observe = kernel, symbols, memory, counts, observe
        self.parameters = parameters
        self.loaded: list[Array] = []
        self.message = ""  # of an assert that is about to fail
        self.thread = np.arange(len(programs) * kernel.threads)
        self.slot, tid = np.divmod(self.thread, kernel.threads)
        self.lane, self.warps = tid % WARP, len(self.thread) // WARP
        self.stamps = (programs[self.slot] + 1) << PROGRAM_SHIFT | tid // WARP
        self.registers = {"%tid.x": tid.astype("u4")}
        ids = np.unravel_index(programs[self.slot], [symbols[f"%nctaid.{axis}"] for axis in "zyx"])
        self.registers |= {f"%ctaid.{axis}": along.astype("u4") for axis, along in zip("zyx", ids, strict=True)}
        self.shared_bytes, self.pitch = shared_bytes, shared_bytes // 16 * 16 + 16
        self._shared = np.full(len(programs) * self.pitch + 16, POISON & 255, np.uint8)
        self.shared_base = -(-self._shared.ctypes.data // 16) * 16
        self.shared = Memory([(self.shared_base, self.shared_base + len(programs) * self.pitch)])
        self.pc = np.zeros(len(self.thread), np.int32)
        # Depths are kept for each warp: of each register, of all values used, and of those used at its last branch.
        self.depths: dict[str, Array] = {}
        self.used, self.control = np.zeros((2, self.warps), np.int32)
        self.mask: Array = self.pc == 0
        self.depth: Array | None = None

    def run(self, handlers: list[Handler]) -> None:
        """Always advance the threads that are furthest behind, so that they meet again after a branch."""
        code, joins, steps = self.kernel.code, set(self.kernel.labels.values()), 0
        groups = np.array([self._group(instruction) for instruction in code] + [1])
        while (ready := self._ready(groups)).any():
            at = int(self.pc[ready].min())
            active = ready & (self.pc == at)
            issuing, start = active.reshape(-1, WARP).any(1), at
            while True:
                self.pc[active] = at + 1
                self._step(code[at], handlers[at], active)
                if self.depth is not None and code[at].parts[:2] != ["ld", "global"]:
                    self.used = np.maximum(self.used, self.depth * issuing)
                at += 1
                if at in joins or code[at - 1].parts[0] in ("bra", "ret"):
                    self.control = self.used
                    break
                if groups[at] > 1:
                    break
            self.counts.instructions += int(issuing.sum()) * (at - start)
            if (steps := steps + at - start) > MOST_STEPS:
                raise Fault(f"{code[start].where}: still running after {steps} steps")
        if (first := self.pc.min()) < len(code):
            raise Fault(f"{code[first].where}: deadlock, since some threads never arrive")
        depths = self.used.reshape(-1, self.kernel.threads // WARP).max(1)
        self.counts.depth = max(self.counts.depth, int(depths.max()))
        self.counts.total_depth += int(depths.sum())
        self.counts.program_load_sectors += len(distinct(np.concatenate(self.loaded))) if self.loaded else 0

    def _group(self, instruction: Instruction) -> int:
        """How many threads must arrive at an instruction before any executes it."""
        if instruction.opcode == "bar.sync":
            return self.kernel.threads
        return WARP if "sync" in instruction.parts else 1

    def _ready(self, groups: Array) -> Array:
        ready, needed = self.pc < len(self.kernel.code), groups[self.pc]
        for size in (WARP, self.kernel.threads):
            rows = self.pc.reshape(-1, size)
            ready &= (needed != size) | (rows == rows[:, :1]).all(1).repeat(size)
        return ready

    def _step(self, instruction: Instruction, handler: Handler, active: Array) -> None:
        guard = instruction.guard
        self.mask = active & (self.read(guard, "pred") != instruction.negated) if guard else active
        self.depth = self.depths.get(guard) if guard else None
        try:
            if self.mask.any():
                handler(self, instruction)
        except Fault as fault:
            raise Fault(f"{instruction.where}: {fault}") from None

    def read(self, name: str, kind: str) -> Array:
        dtype = dtype_of(kind)
        if name in self.depths:
            self.deepen(self.depths[name])
        if name in self.registers:
            value = self.registers[name]
        elif name in self.symbols or name[0] in "-0123456789":
            number = self.symbols[name] if name in self.symbols else int(re.sub("^0[fd]", "0x", name.rstrip("U")), 0)
            value = np.array([number % (1 << 64)], "u8")
        elif family(name) in self.kernel.registers:
            value = np.array([POISON], "u8")
        else:
            raise NotImplementedError(f"unknown PTX operand {name}")
        return value.astype(bool if kind == "pred" else f"u{dtype.itemsize}", copy=False).view(dtype)

    def sources(self, instruction: Instruction, *kinds: str) -> list[Array]:
        """The source operands, as `kinds` and then as the instruction's own type."""
        names = [name for (name,) in instruction.operands[1:]]
        return [self.read(name, kind) for name, kind in zip(names, (*kinds, *instruction.types[-1:] * 4), strict=False)]

    def write(self, name: str, value: Array) -> None:
        """Registers hold unsigned words; a narrower signed value is sign-extended."""
        if name == "_":
            return
        kind = self.kernel.registers[family(name)].replace("f", "b")
        value = (value.view(f"u{value.itemsize}") if value.dtype.kind == "f" else value).astype(dtype_of(kind))
        depth, everyone = self.depth, self.mask.all()
        if not everyone:
            old_depth, value = self.depths.get(name), np.where(self.mask, value, self.read(name, kind))
            self.depth = depth  # reading the old value is no dependence
            if depth is not None or old_depth is not None:
                warps = self.mask.reshape(-1, WARP).any(1)
                depth = np.where(warps, 0 if depth is None else depth, 0 if old_depth is None else old_depth)
        self.registers[name] = value
        if depth is None:
            self.depths.pop(name, None)
        else:
            self.depths[name] = depth

    def full(self, value: Array) -> Array:
        """A value that all threads share is kept as one lane."""
        return np.broadcast_to(value, self.thread.shape)

    def deepen(self, depth: Array) -> Array:
        self.depth = depth if self.depth is None else np.maximum(self.depth, depth)
        return self.depth

    def move(self, space: str, operand: list[str], mask: Array, payload: Array, store: bool) -> None:
        """Load or store a row of bytes for each thread in `mask`."""
        base = self.read(operand[0], "s64" if space == "global" else "s32")
        addresses = self.full(base + sum(int(offset) for offset in operand[1:]))[mask].astype("i8")
        warp, rows, depth = self.thread[mask] // WARP, payload[mask], self.deepen(self.control)
        if space == "global":
            self.memory.access(addresses, self.stamps[mask], rows, store)
            requests = len(distinct(warp << 48 | addresses // SECTOR))
            if self.observe:
                self.observe(Access("store" if store else "load", addresses, warp, rows.shape[1]))
            lines = len(distinct(warp << 48 | self.memory.lines(addresses)))
            if store:
                self.counts.store_sectors += requests
                self.counts.store_lines += lines
            else:
                self.counts.load_sectors += requests
                self.counts.load_lines += lines
                self.loaded.append(distinct(self.slot[mask] << 48 | addresses // SECTOR))
                self.depth = depth + 1
        else:
            if addresses.min() < 0 or addresses.max() + rows.shape[1] > self.shared_bytes:
                raise Fault(f"out of bounds: beyond the {self.shared_bytes} bytes of shared memory")
            words = distinct(((warp << 32 | addresses // 4)[:, None] + np.arange(-(-rows.shape[1] // 4))).ravel())
            banks = np.bincount((words >> 32) * BANKS + words % BANKS, minlength=self.warps * BANKS)
            self.counts.shared_cycles += int(banks.reshape(-1, BANKS).max(1).sum())
            addresses += self.shared_base + self.slot[mask] * self.pitch
            self.shared.access(addresses, self.stamps[mask], rows, store)
        payload[mask] = rows
