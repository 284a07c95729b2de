"""Running the 950's SIMT code on a CPU. Its few operations of the device become calls into `runtime.c`."""

import ctypes
import functools
import itertools
import math
import re
import subprocess
import tempfile
from pathlib import Path

import torch

from tests.ascend950.compiler import SECONDS_A_TOOL, SHARED_BYTES
from tilemove.launch._plan.arguments import leaves

ARGUMENTS = 256  # as in runtime.c
SHARED_SPACE = "6"
DECLARATIONS = """module {
llvm.func @rt_program() -> i64
llvm.func @rt_core() -> i32
llvm.func @rt_thread() -> i32
llvm.func @rt_inside() -> i32
llvm.func @rt_shared() -> !llvm.ptr
llvm.func @rt_checked(!llvm.ptr, i32, i32, i32) -> !llvm.ptr
llvm.func @rt_barrier()
llvm.func @rt_up(i32, i32) -> i32
llvm.func @rt_idx(i32, i32) -> i32
llvm.func @rt_bfly(i32, i32) -> i32
"""
CALL_IN_EACH_THREAD = r"""%inside = llvm.call @rt_inside() : () -> i32
%is_thread = llvm.trunc %inside : i32 to i1
llvm.cond_br %is_thread, ^thread, ^after
^thread:
llvm.call \1\2 : (\3) -> ()
llvm.br ^after
^after:"""
FOR_A_CPU = [
    (r"^module attributes .*", DECLARATIONS),
    (r"!llvm.ptr<\d>", "!llvm.ptr"),
    (r"(llvm.func .*) attributes \{.*?\}( \{)?$", r"\1\2"),
    (r"(%\w+) = llvm.inttoptr %\w+ \{hivm.shared_memory\}.*", r"\1 = llvm.call @rt_shared() : () -> !llvm.ptr"),
    (r" \{(tt|gpu|hivm)\.[^{}]*\}", ""),
    (r'"hivm.intr.hivm.GET.BLOCK.IDX"\(\)', "llvm.call @rt_program()"),
    (r"hivm_regbaseintrins.block_idx", "llvm.call @rt_core() : () -> i32"),
    (r"hivm_regbaseintrins.thread_id_x", "llvm.call @rt_thread() : () -> i32"),
    (r"hivm_regbaseintrins.sync_threads", "llvm.call @rt_barrier() : () -> ()"),
    (r'"hivm_regbaseintrins.intr.hivm.shfl.(\w+).i32"', r"llvm.call @rt_\1"),
    (r"hivm_regbaseintrins.intrins.launch_func (@\w+) threads in \(.*?\) args(\(.*?\)) : (.*)", CALL_IN_EACH_THREAD),
]
LOAD = r"(?P<head>%\w+ = llvm.load )(?P<pointer>%\w+)(?P<tail>.* : !llvm.ptr<(?P<space>\d)> -> (?P<type>.*))"
STORE = r"(?P<head>llvm.store %\w+, )(?P<pointer>%\w+)(?P<tail>.* : (?P<type>.*), !llvm.ptr<(?P<space>\d)>)"


class MemoryFault(RuntimeError):
    pass


class _Fault(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("address", "bytes", "is_store", "is_shared", "program", "thread")]


def _piped(data, *command):
    done = subprocess.run(command, input=data, capture_output=True, timeout=SECONDS_A_TOOL)
    if done.returncode:
        raise RuntimeError(f"{command[0]}: {done.stderr.decode()[:2000]}")
    return done.stdout


def _library(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        _piped(source, "clang-19", "-shared", "-fPIC", "-w", *flags, "-", "-o", f"{folder}/library.so")
        return Path(folder, "library.so").read_bytes()


def _with_checked_accesses(planned):
    numbers = itertools.count()

    def checked(is_store, access):
        lanes, bits = re.fullmatch(r"(?:vector<(\d+)x)?b?[if](\d+)>?", access["type"]).groups()
        facts = int(lanes or 1) * math.ceil(int(bits) / 8), is_store, access["space"] == SHARED_SPACE
        name = f"%checked{next(numbers)}"
        return "\n".join([
            *(f"{name}_{k} = llvm.mlir.constant({fact:d} : i32) : i32" for k, fact in enumerate(facts)),
            f"{name} = llvm.call @rt_checked({access['pointer']}, {name}_0, {name}_1, {name}_2)"
            " : (!llvm.ptr, i32, i32, i32) -> !llvm.ptr",
            access["head"] + name + access["tail"],
        ])

    text, loads = re.subn(LOAD, functools.partial(checked, False), planned)
    text, stores = re.subn(STORE, functools.partial(checked, True), text)
    assert loads + stores == len(re.findall(r"llvm\.(load|store) ", planned)), "an access would go unchecked"
    return text


def binary(planned):
    """A shared library for this CPU, from what `compiler.planned` gave."""
    text = _with_checked_accesses(planned)
    for pattern, replacement in FOR_A_CPU:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    passes = "--convert-arith-to-llvm", "--convert-cf-to-llvm", "--reconcile-unrealized-casts"
    code = _piped(_piped(text.encode(), "mlir-opt-19", *passes), "mlir-translate-19", "--mlir-to-llvmir")
    return _library(code, "-O0", "-x", "ir")


_loads = itertools.count()


@functools.cache
def _loaded(library, mode=ctypes.RTLD_LOCAL):
    # The loader takes a name that it has seen for the same library.
    with tempfile.NamedTemporaryFile(suffix=f"-{next(_loads)}.so") as file:
        file.write(library)
        file.flush()
        return ctypes.CDLL(file.name, mode)


@functools.cache
def _runtime():
    source = Path(__file__).with_name("runtime.c").read_bytes()
    return _loaded(_library(source, "-O1", f"-DSHARED_BYTES={SHARED_BYTES}", "-x", "c"), ctypes.RTLD_GLOBAL)


def _span(tensor):
    """From its first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize * bool(tensor.numel())


def execute(launched, programs):
    """Start `programs` of an `offline.Launched`. An access that is misaligned, or outside its tensors, raises."""
    runtime, fault, signature = _runtime(), _Fault(), launched.source.signature
    passed = [
        leaf for name, value in launched.args.items() if name.islower()
        for leaf, kind in zip(leaves(value), leaves(signature[name]), strict=True) if kind != "constexpr"
    ]
    values = [leaf.data_ptr() if isinstance(leaf, torch.Tensor) else leaf for leaf in passed]
    ends = [end for tensor in launched.tensors().values() for end in _span(tensor)]
    entry = getattr(_loaded(launched.compiled.kernel), launched.name)
    runtime.rt_run(
        entry, (ctypes.c_int64 * ARGUMENTS)(*values, *launched.grid),
        ctypes.c_int64(programs), 32 * launched.compiled.metadata.num_warps,
        (ctypes.c_int64 * len(ends))(*ends), len(ends) // 2, ctypes.byref(fault),
    )
    if fault.bytes:
        problem = "misaligned" if fault.address % fault.bytes else "out-of-bounds"
        raise MemoryFault(
            f"{launched.name}: {problem} {'store' if fault.is_store else 'load'} of {fault.bytes} bytes in "
            f"{'shared' if fault.is_shared else 'global'} memory, by thread {fault.thread} of program {fault.program}"
        )
