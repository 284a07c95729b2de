"""Add calls to a kernel's Linalg that count its vector and scalar work, for the cost model."""

import math
import re
from collections.abc import Iterator

from tilemove.perf.inspection.ascend.model import CoreWork

# A fill stands for a scalar operand.
VECTOR = r"arith\.(?!constant|bitcast)|linalg\.(?!fill)|tensor\.insert_slice|triton_"
SCALAR = r"arith\.(?!constant|index_cast|ext|trunc|bitcast)|tensor\.(extract|insert)$"
DIVISION = r"arith\.(div|rem|floordiv|ceildiv)"
# The vector unit has no 64-bit arithmetic, and orders no integers.
ARITHMETIC = r"arith\.(add|sub|mul|min|max|cmp|sh)|linalg\.reduce"
ORDERING = r"arith\.cmpi [su][lg][te],"


def counted(linalg: str) -> str:
    lines, out, in_region = linalg.splitlines(), [], False
    free = set(_without_barriers(lines))
    for number, line in enumerate(lines):
        if in_region:  # the body of a vector operation is no scalar work
            in_region = "linalg.yield" not in line
        else:
            in_region = bool(re.search(r"= linalg\.(generic|reduce|map)\b.*[]{]\s*$", line))
            for field, amount in _work(line, number in free).items():
                counter, step = f"%_{field}{number}", f"%_{field}{number}_by"
                out += [
                    f"{counter} = arith.constant {CoreWork._fields.index(field)} : index",
                    f"{step} = arith.constant {amount} : index",
                    f"func.call @rt_count({counter}, {step}) : (index, index) -> ()",
                ]
        out.append(line)
        if line.startswith("module"):
            out += [f"func.func private @{name}(index, index)" for name in ("rt_count", "rt_gather_index")]
    return "\n".join(out)


def _work(line: str, free: bool) -> dict[str, int]:
    """What one operation adds to the fields of `CoreWork`."""
    if "memref.copy" in line:
        return {"free_loads": 1} if free and not re.search(r"<(1x)+[a-z]", line) else {}
    operation = re.match(r"\s*%\S+ = (?:(?:func\.)?call @)?([\w.]+)", line)
    name, tiles = operation[1] if operation else "", re.findall(r"tensor<((?:\d+x)+)(\w+)>", line)
    if not (tiles and re.match(VECTOR, name)):
        if re.match(DIVISION, name) and not _divides_by_a_power_of_two(line):
            return {"divisions": 1}
        return {"arithmetic": 1} if re.match(SCALAR, name) else {}
    if free and name == "tensor.insert_slice":
        return {}  # the row is loaded straight into its tile
    lanes = [math.prod(map(int, shape.split("x")[:-1])) for shape, _ in tiles]
    if name.startswith("triton_gather"):
        return {"vector_instructions": 1, "gathered": lanes[-1]}
    work, wide = {"vector_instructions": 1, "lanes": max(lanes)}, tiles[0][1] == "i64"
    if wide and re.match(DIVISION, name):
        work["divisions"] = max(lanes)
    elif (wide and re.match(ARITHMETIC, name)) or name.startswith("triton_cumsum") or re.search(ORDERING, line):
        work["elements"] = max(lanes)
    return work


def _divides_by_a_power_of_two(line: str) -> bool:
    """MLIR names a constant after its value, as in `%c16_i32`."""
    constant = re.search(r", %c(\d+)(_i\d+)?(_\d+)? ", line)
    return constant is not None and int(constant[1]).bit_count() == 1


def _without_barriers(lines: list[str]) -> Iterator[int]:
    """The numbers of the lines in loops that are marked parallel, which CANN's compilers leave without barriers."""
    depths = [len(line) - len(line.lstrip()) for line in lines]
    for end, line in enumerate(lines):
        if "hivm.parallel_loop" in line and line.lstrip().startswith("}"):
            start = next(at for at in reversed(range(end)) if depths[at] <= depths[end])
            yield from range(start + 1, end)
