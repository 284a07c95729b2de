"""Read the PTX of one Triton kernel."""

import functools
import re
from dataclasses import dataclass

TYPE = re.compile(r"[bsuf]\d+|pred")
STACK = "%stack"  # each byte of a thread's stack is kept as a register of this family
STATEMENT = re.compile(r"(?:@(!?)(\S+)\s+)?(\S+)\s*(.*)", re.S)
OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|[^,\s]+")


@dataclass(frozen=True)
class Instruction:
    opcode: str  # with all its modifiers: "ld.global.v4.b32"
    parts: list[str]
    types: list[str]
    operands: list[list[str]]  # each is one name, a vector's names, or an address's base and offset
    guard: str | None
    negated: bool
    where: str


@dataclass(frozen=True)
class Kernel:
    name: str
    parameters: dict[str, int]  # bytes
    registers: dict[str, str]  # the type of each family of registers, such as "%rd"
    threads: int
    code: list[Instruction]
    labels: dict[str, int]
    texts: dict[str, str]  # the constants that an assert prints


@functools.lru_cache(maxsize=32)
def parse(ptx: str) -> Kernel:
    files = dict(re.findall(r'\.file\s+(\d+)\s+"(?:[^"]*/)?([^"/]*)"', ptx))
    entry = re.search(r"\.entry (\w+)\((.*?)\)\s*\.reqntid (\d+)[^{]*\{(.*?)// -- End function", ptx, re.S)
    if not entry:
        raise NotImplementedError("the PTX has no entry with a .reqntid")
    name, header, threads, body = entry.groups()
    parameters = {name: int(bits) // 8 for bits, name in re.findall(r"\.param \.[a-z](\d+) (?:.* )?(\w+)", header)}
    body = re.sub(r"//.*", "", body)
    body = re.sub(r"(?m)^\s*(\.loc\s.*|[$\w]+:)", r"\1;", body)

    registers = {STACK: "b16"}
    labels: dict[str, int] = {}
    code: list[Instruction] = []
    source = ""
    for statement in body.split(";"):
        text = " ".join(statement.lstrip("{} \t\n").split())
        if text.startswith(".loc "):
            _, file, line, *_ = text.split()
            source = f"{files.get(file)}:{line}"
        elif text.startswith(".reg "):
            _, kind, names = text.split(maxsplit=2)
            registers |= {family(name): kind[1:] for name in re.findall(r"[%a-z]\w*", names)}
        elif text.endswith(":"):
            labels[text[:-1]] = len(code)
        elif not text.startswith((".pragma", ".local ", ".param ")) and (match := STATEMENT.fullmatch(text)):
            negated, guard, opcode, rest = match.groups()
            parts = opcode.split(".")
            operands = [re.findall(r"[^\s,+{}[\]]+", operand) for operand in OPERAND.findall(rest)]
            types = [part for part in parts if TYPE.fullmatch(part)]
            where = f"{name}, {source}, `{text}`"
            code.append(Instruction(opcode, parts, types, operands, guard, bool(negated), where))
    texts = {
        symbol: bytes(map(int, values.split(","))).decode().rstrip("\0")
        for symbol, values in re.findall(r"\.global .*\.b8 (\w+)\[\d+\] = \{(.*)\}", ptx)
    }
    return Kernel(name, parameters, registers, int(threads), code, labels, texts)


def family(register: str) -> str:
    return register.rstrip("0123456789")
