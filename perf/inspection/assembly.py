"""Figures read from a kernel compiled for a GPU."""

import collections
import functools
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import triton

from tilemove.perf.inspection.trace import Access, Lines

AMD_BITS = {"byte": 8, "short": 16, "dword": 32, "dwordx2": 64, "dwordx3": 96, "dwordx4": 128}


def access_widths(compiled: Any) -> dict[tuple[str, tuple[str, int]], set[int]]:
    """The widths in bits of the global accesses that each (kind, source line) became."""
    text = compiled.asm.get("ptx") or compiled.asm["amdgcn"]
    files = {number: Path(path).name for number, path in re.findall(r'\.file\s+(\d+)\s+(?:"[^"]*" )?"([^"]*)"', text)}
    widths, line, inline = collections.defaultdict(set), ("", 0), False
    for instruction in text.splitlines():
        if "inline asm" in instruction:
            inline = "begin" in instruction  # LLVM numbers the lines within as if they were source lines
        elif not inline and (location := re.match(r"\s*\.loc\s+(\d+)\s+(\d+)", instruction)):
            line = files[location[1]], int(location[2])
        elif ptx := re.search(r"\b(ld|st)\.global\S*?(?:\.v(\d))?\.[busf](\d+)\s", instruction):
            widths["load" if ptx[1] == "ld" else "store", line].add(int(ptx[2] or 1) * int(ptx[3]))
        elif amd := re.search(r"\b(?:global|buffer|flat)_(load|store)_[us]??(byte|short|dword(?:x\d)?)", instruction):
            widths[amd[1], line].add(AMD_BITS[amd[2]])
    return widths


def divisions(compiled: Any) -> int:
    """Integer divisions by a run-time value, in one thread's code."""
    return len(re.findall(r"= [su](?:div|rem)(?: exact)? i\d+ \S+, %", compiled.asm["llir"]))


def resources(compiled: Any) -> tuple[int, int]:
    """A thread's registers, and the bytes that it spills."""
    if "amdgcn" in compiled.asm:
        text, patterns = compiled.asm["amdgcn"], (r"\.vgpr_count:\s+(\d+)", r"\.private_segment_fixed_size:\s+(\d+)")
    else:
        text, patterns = _dump(compiled.asm["cubin"], "-res-usage"), (r"REG:(\d+)", r"STACK:(\d+)")
    registers, spilled = (int(re.findall(pattern, text)[0]) for pattern in patterns)
    return registers, spilled


def machine_instructions(compiled: Any) -> int:
    """The length of the SASS that the PTX became."""
    return len(re.findall(r"/\*[0-9a-f]{4,5}\*/ +(?!NOP)\S", _dump(compiled.asm["cubin"], "-sass")))


@functools.lru_cache(maxsize=32)
def _dump(cubin: bytes, option: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, option, file.name], text=True)


def estimated_requests(compiled: Any, access: Access, bits: int, unit: int) -> int:
    """The bytes that the warps ask for in whole aligned units, if the compiler's thread layout serves `access`.

    A request is one instruction of one warp: all its lanes, each with the `bits` of one vector.
    """
    layouts = _thread_layouts(compiled.asm["ttgir"])
    # Triton 3.6 places a call on its last line, not its first.
    layout = layouts[min(key for key in layouts if key >= (access.kind, access.lines) and key[1][0] == access.lines[0])]
    requests, copies = [], 1
    if layout:
        if access.kind == "load":  # warps that lie past a small tile load it again
            spread = zip(layout.warp_bits, access.mask.shape, strict=True)
            copies = compiled.metadata.num_warps >> sum((moves & size - 1).bit_count() for moves, size in spread)
        together = list(layout.lane_bits)
        together[layout.vector_dim] |= max(bits // (8 * access.word), 1) - 1
        requests = [index & ~within for index, within in zip(access.mask.nonzero(), together, strict=True)]
    first = access.addresses[access.mask].astype(numpy.int64) // unit
    return numpy.unique(numpy.stack([*requests, first]), axis=1).shape[1] * unit * copies


class _ThreadLayout(NamedTuple):
    lane_bits: list[int]  # for each dimension of a tile, the bits of the index that the lane number sets
    warp_bits: list[int]  # and the warp number
    vector_dim: int


@functools.lru_cache(maxsize=8)
def _thread_layouts(ttgir: str) -> dict[tuple[str, Lines], _ThreadLayout | None]:
    """The layout of each load and store; None for a scalar."""
    locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", ttgir, re.MULTILINE))

    def lines(location: str) -> Lines:
        if place := re.fullmatch(r'"(.*)":(\d+):\d+', locations[location]):
            return ((Path(place[1]).name, int(place[2])),)
        return tuple(line for inner in re.findall(r"#loc\d*", locations[location]) for line in lines(inner))

    layouts: dict[tuple[str, Lines], _ThreadLayout | None] = {}
    for kind, types, location in re.findall(r"(?:tt\.|buffer_)(load|store) (.*) loc\((#loc\d*)\)", ttgir):
        layouts[kind, lines(location)] = None
        for name in re.findall(r"(#\w+)>$", types):
            layouts[kind, lines(location)] = _thread_layout(re.findall(rf"^{name} = (.*)", ttgir, re.MULTILINE)[0])
    return layouts


def _thread_layout(text: str) -> _ThreadLayout:
    fields = {name: json.loads(value) for name, value in re.findall(r"(\w+) = (\[[][\d, ]*\])", text)}
    if "lane" in fields:  # a linear layout lists how far each bit of the lane and register numbers moves
        first_register = next(iter(fields["register"]), [1])
        lane_bits = [sum(moves) for moves in zip(*fields["lane"], strict=True)]
        warp_bits = [sum(moves) for moves in zip([0] * len(lane_bits), *fields["warp"], strict=True)]
        return _ThreadLayout(lane_bits, warp_bits, int(numpy.argmax(first_register)))
    sizes = list(zip(fields["sizePerThread"], fields["threadsPerWarp"], fields["warpsPerCTA"], strict=True))
    return _ThreadLayout(
        [size * (lanes - 1) for size, lanes, _ in sizes], [size * lanes * (warps - 1) for size, lanes, warps in sizes],
        fields["order"][0],
    )
