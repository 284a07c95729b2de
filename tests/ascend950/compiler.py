"""Compiling for the Ascend 950's SIMT mode, as far as `bishengir-compile` from the ascendnpu-ir package goes."""

import os
import subprocess
import tempfile
from pathlib import Path

import triton
from triton._C.libtriton import ir, passes

VERSION, ARCH, CORES, SHARED_BYTES = "1.2.0", "Ascend950PR_9579", 56, 120 << 10
FOLDER = Path(__file__).parents[2] / ".venv-ascend" / "ascendnpu-ir" / VERSION
# What Triton-Ascend passes in this mode.
FLAGS = [
    f"--target={ARCH}", "--enable-hivm-compile=false", "--enable-triton-ir-compile", "--pure-simt",
    "--threads-per-warp=32", f"--shared-mem-dynamic-size={SHARED_BYTES}",
]
# The last step is CANN's hivmc, which makes the binary. This stand-in keeps its input.
HIVMC = '#!/bin/sh\n[ "$1" = --version ] || cp "$1" planned.mlir\n'
SECONDS_A_TOOL = 120


class Rejected(RuntimeError):
    pass


def require_tools():
    if not triton.__version__.startswith("3.6."):
        raise RuntimeError(
            f"the 950's compiler reads the IR of Triton 3.6, not of {triton.__version__}: run `pip install --no-deps "
            "--target .venv/triton-3.6 triton==3.6.0`, and put that folder on PYTHONPATH"
        )
    if not (found := FOLDER / "ascendnpuir" / "bin" / "bishengir-compile").exists():
        raise FileNotFoundError(f"run .ci/ascend, or `pip install --no-deps --target {FOLDER} ascendnpu-ir=={VERSION}`")
    return found


def simplified(module):
    """Triton's IR after the passes that Triton-Ascend runs on it."""
    manager, common, ttir = ir.pass_manager(module.context), passes.common, passes.ttir
    for add in (
        common.add_inliner, ttir.add_combine, common.add_canonicalizer, ttir.add_reorder_broadcast, common.add_cse,
        common.add_licm, common.add_symbol_dce, ttir.add_loop_unroll,
    ):
        add(manager)
    manager.run(module, "ttir")
    return module.str_nodebug()


def planned(ttir, warps, optimization, loops):
    """The code of one thread, in the LLVM dialect.

    An `optimization` of 0 leaves the compiler's passes as they are. If it `loops`, each core runs a share of the grid.
    """
    compiler = require_tools()
    chosen = [f"--enable-bishengir-simt-optimization={optimization}"] * bool(optimization)
    chosen += ["--enable-auto-blockify-loop"] * loops
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ttir.mlir").write_text(ttir)
        Path(folder, "hivmc-a5").write_text(HIVMC)
        Path(folder, "hivmc-a5").chmod(0o755)
        done = subprocess.run(
            [compiler, "kernel.ttir.mlir", *FLAGS, f"--num-warps={warps}", *chosen, "-o", "kernel"],
            cwd=folder, env={"PATH": os.pathsep.join([folder, str(compiler.parent), os.defpath])},
            capture_output=True, text=True, timeout=SECONDS_A_TOOL,
        )
        if not (saved := Path(folder, "planned.mlir")).exists():
            raise Rejected(f"ascendnpu-ir {VERSION}: {(done.stderr + done.stdout)[:2000]}")
        return saved.read_text()
