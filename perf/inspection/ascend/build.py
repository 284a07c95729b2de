"""Turn the Linalg that Triton-Ascend emits into a host library that calls runtime.c for its memory accesses."""

import itertools
import re
import subprocess
import tempfile
from pathlib import Path

from tilemove.perf.inspection.ascend.counting import counted

TOOLS = ("mlir-opt-19", "mlir-translate-19", "clang-19")
PACKAGES = "mlir-19-tools llvm-19 clang-19 libclang-rt-19-dev"
RUNTIME = Path(__file__).with_name("runtime.c")
COPY_RANK = 4

TO_LOOPS = [
    "--allow-unregistered-dialect", "--convert-elementwise-to-linalg", "--empty-tensor-to-alloc-tensor",
    "--one-shot-bufferize=allow-return-allocs-from-loops", "--convert-linalg-to-loops",
]
TO_LLVM = [
    "--allow-unregistered-dialect", "--expand-strided-metadata", "--lower-affine", "--arith-expand",
    "--convert-scf-to-cf", "--convert-math-to-llvm", "--convert-arith-to-llvm",
    "--finalize-memref-to-llvm=use-generic-functions", "--convert-func-to-llvm", "--convert-cf-to-llvm",
    "--reconcile-unrealized-casts",
]
CUMSUM_CALL = r"(%\w+) = (?:func\.)?call @triton_cumsum\w*\((\S+), %\w+(?:, %false)?\).*-> (tensor<(\d+)x(i\d+)>)"
GATHER_CALL = (
    r"(%\w+) = (?:func\.)?call @triton_gather\w*\((\S+), (\S+), \S+\)"
    r" : \((tensor<(\d+)x(\w+)>), (\S+), i32\) -> (\S+)"
)


def kernel_library(linalg: str) -> bytes:
    text = re.sub(GATHER_CALL, _gather_loop, re.sub(CUMSUM_CALL, _cumsum_loop, counted(linalg)))
    text = re.sub(r".*(func\.func private @triton_|annotation\.mark).*", "", text)
    text = re.sub(r"func\.func @\w+", "func.func @kernel", text)
    if unknown := re.search(r".*(call @(?!rt_)|atomic|hivm\.hir|hfusion\.|inttoptr).*", text, re.IGNORECASE):
        raise NotImplementedError(f"not modelled on the CPU: {unknown[0].strip()}")
    text = _instrument(_tool(["mlir-opt-19", *TO_LOOPS], text))
    text = _tool(["mlir-opt-19", *TO_LLVM], text)
    return _shared_library("ir", _tool(["mlir-translate-19", "--allow-unregistered-dialect", "--mlir-to-llvmir"], text))


def runtime_library() -> bytes:
    return _shared_library("c", RUNTIME.read_text())


def _shared_library(language: str, source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        options = ["-O1", "-shared", "-fPIC", "--rtlib=compiler-rt", "-o", str(library)]
        _tool(["clang-19", *options, "-x", language, "-", "-lm"], source)
        return library.read_bytes()


def _tool(command: list[str], text: str) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]}: {done.stderr}")
    return done.stdout


def _cumsum_loop(call: re.Match[str]) -> str:
    """The device takes cumsum from a library."""
    value, source, tile, size, dtype = call.groups()
    return f"""{value} = scf.execute_region -> {tile} {{
      %_first = arith.constant 0 : index
      %_step = arith.constant 1 : index
      %_size = arith.constant {size} : index
      %_zero = arith.constant 0 : {dtype}
      %_empty = bufferization.alloc_tensor() : {tile}
      %_done:2 = scf.for %_i = %_first to %_size step %_step
          iter_args(%_out = %_empty, %_sum = %_zero) -> ({tile}, {dtype}) {{
        %_item = tensor.extract {source}[%_i] : {tile}
        %_value = arith.addi %_sum, %_item : {dtype}
        %_next = tensor.insert %_value into %_out[%_i] : {tile}
        scf.yield %_next, %_value : {tile}, {dtype}
      }}
      scf.yield %_done#0 : {tile}
    }}"""


def _gather_loop(call: re.Match[str]) -> str:
    """And gather, whose indices it does not check."""
    value, source, indices, source_type, size, _, indices_type, tile = call.groups()
    return f"""{value} = scf.execute_region -> {tile} {{
      %_first = arith.constant 0 : index
      %_step = arith.constant 1 : index
      %_size = arith.constant {size} : index
      %_lanes = tensor.dim {indices}, %_first : {indices_type}
      %_empty = bufferization.alloc_tensor() : {tile}
      %_done = scf.for %_i = %_first to %_lanes step %_step iter_args(%_out = %_empty) -> ({tile}) {{
        %_word = tensor.extract {indices}[%_i] : {indices_type}
        %_index = arith.index_cast %_word : i32 to index
        func.call @rt_gather_index(%_index, %_size) : (index, index) -> ()
        %_item = tensor.extract {source}[%_index] : {source_type}
        %_next = tensor.insert %_item into %_out[%_i] : {tile}
        scf.yield %_next : {tile}
      }}
      scf.yield %_done : {tile}
    }}"""


def _instrument(text: str) -> str:
    """Send each memref.copy through rt_copy, and put rt_scalar before each load and store."""
    ids = itertools.count()
    out: list[str] = []

    def emit(op: str, results: str = "") -> str:
        name = f"%rt{next(ids)}"
        out.append(f"{name}{results} = {op}")
        return name

    def constant(value: int) -> str:
        return emit(f"arith.constant {value} : index")

    def describe(value: str, memref: str) -> tuple[str, str, list[str], list[str], str]:
        dims, dtype, bits = re.findall(r"^memref<((?:[\d?]+x)*)([a-z]+(\d*))", memref)[0]
        rank = dims.count("x")
        base = emit(f"memref.extract_aligned_pointer_as_index {value} : {memref} -> index")
        types = f"memref<{dtype}>" + ", index" * (1 + 2 * rank)
        metadata = emit(f"memref.extract_strided_metadata {value} : {memref} -> {types}", f":{2 + 2 * rank}")
        offset, *rest = (f"{metadata}#{i}" for i in range(1, 2 + 2 * rank))
        return base, offset, rest[:rank], rest[rank:], constant((int(bits or 64) + 7) // 8)

    def call(name: str, args: list[str]) -> None:
        out.append(f"func.call @{name}({', '.join(args)}) : ({', '.join(['index'] * len(args))}) -> ()")

    for line in text.splitlines():
        if copy := re.search(r"memref\.copy (\S+), (\S+) .*?: (memref<.*) to (memref<.*)", line):
            source, source_offset, sizes, source_strides, width = describe(copy[1], copy[3])
            target, target_offset, _, target_strides, _ = describe(copy[2], copy[4])
            if len(sizes) > COPY_RANK:
                raise NotImplementedError(f"copies of rank above {COPY_RANK} are not modelled on the CPU")
            pad = [constant(1)] * (COPY_RANK - len(sizes))
            scalar = constant(int(bool(re.match(r"memref<(1x)*[a-z]", copy[3]))))
            call("rt_copy", [
                width, scalar, *pad, *sizes,
                source, source_offset, *pad, *source_strides, target, target_offset, *pad, *target_strides,
            ])
            continue
        access = re.search(r"memref\.(load|store \S+,) (\S+)\[(.*?)\].*?: (memref<.*)", line)
        if access and not access[2].startswith("%alloc"):
            base, element, _, strides, width = describe(access[2], access[4])
            for index, stride in zip(access[3].split(", "), strides, strict=False):
                step = emit(f"arith.muli {index}, {stride} : index")
                element = emit(f"arith.addi {element}, {step} : index")
            call("rt_scalar", [base, element, width, constant(int(access[1] != "load"))])
        out.append(line)
        if line.startswith("module"):
            out.append(f"func.func private @rt_scalar({', '.join(['index'] * 4)})")
            out.append(f"func.func private @rt_copy({', '.join(['index'] * (6 + 3 * COPY_RANK))})")
    return "\n".join(out)
