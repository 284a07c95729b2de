"""Figures read from a kernel compiled for a GPU."""

import collections
import functools
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import triton

from tilemove.perf._cases import SECTOR
from tilemove.perf._trace import Access, Lines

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
        with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
            cubin.write(compiled.asm["cubin"])
            cubin.flush()
            text = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True)
        patterns = r"REG:(\d+)", r"STACK:(\d+)"
    registers, spilled = (int(re.findall(pattern, text)[0]) for pattern in patterns)
    return registers, spilled


def sector_bytes(compiled: Any, access: Access) -> int:
    """The bytes of the sectors that the warps request for `access`, under the compiler's thread layout."""
    footprints = _warp_footprints(compiled.asm["ttgir"])
    # Triton 3.6 places a call on its last line, not its first.
    operation = min(key for key in footprints if key >= (access.kind, access.lines) and key[1][0] == access.lines[0])
    footprint = footprints[operation] or access.addresses.shape
    places = [index // covered for index, covered in zip(access.mask.nonzero(), footprint, strict=True)]
    sectors = access.addresses[access.mask].astype(numpy.int64) // SECTOR
    return numpy.unique(numpy.stack([*places, sectors]), axis=1).shape[1] * SECTOR


@functools.lru_cache(maxsize=8)
def _warp_footprints(ttgir: str) -> dict[tuple[str, Lines], tuple[int, ...]]:
    """For each load and store, the part of its tile that one warp covers at once; () for a scalar."""
    locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", ttgir, re.MULTILINE))

    def lines(location: str) -> Lines:
        if place := re.fullmatch(r'"(.*)":(\d+):\d+', locations[location]):
            return ((Path(place[1]).name, int(place[2])),)
        return tuple(line for inner in re.findall(r"#loc\d*", locations[location]) for line in lines(inner))

    footprints: dict[tuple[str, Lines], tuple[int, ...]] = {}
    for kind, types, location in re.findall(r"(?:tt\.|buffer_)(load|store) (.*) loc\((#loc\d*)\)", ttgir):
        footprints[kind, lines(location)] = ()
        for name in re.findall(r"(#\w+)>$", types):
            footprints[kind, lines(location)] = _footprint(re.findall(rf"^{name} = (.*)", ttgir, re.MULTILINE)[0])
    return footprints


def _footprint(layout: str) -> tuple[int, ...]:
    fields = {name: json.loads(value) for name, value in re.findall(r"(\w+) = (\[[][\d, ]*\])", layout)}
    if "lane" in fields:  # a linear layout lists how far each bit of the lane number moves
        return tuple(max(2 * max(moves), 1) for moves in zip(*fields["lane"], strict=True))
    return tuple(a * b for a, b in zip(fields["sizePerThread"], fields["threadsPerWarp"], strict=True))
