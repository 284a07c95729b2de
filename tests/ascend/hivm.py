"""The verdict of Ascend's buffer planner, `bishengir-compile` from the ascendnpu-ir package, on a kernel."""

import functools
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from triton.runtime.cache import get_cache_manager

from tilemove.perf.inspection.ascend.device import ARCH
from tilemove.triton_kernels.ascend.counts import block_sums_kernel
from tilemove.triton_kernels.ascend.segment_sum import join_segments_kernel, segment_sum_kernel

VERSIONS = ("1.0.0", "1.1.0", "1.2.0")  # the compilers of CANN 8.5, 9.0 and 9.1
ON_910B = f"--target={ARCH}", "--enable-auto-multi-buffer=true"
SWITCHES = ("auto-bind-sub-block", "hfusion-compile", "hivm-compile", "triton-kernel-compile")
INNERMOST_LOOP = r"^( *)(?:%\S+ = )?scf\.for (%\w+) = .*\n((?:\1 (?!.*scf\.for).*\n)*)\1}"
ROW_LOAD = r"@load_gm_to_ubuf|hivm\.hir\.load"
# In the Linalg. Only a truth value is widened with zeros.
CHANGED = {
    r"arith\.extui %\S+ : tensor<[\dx]+xi(?!1>)": "an unsigned vector is widened with its sign",
    r"arith\.(div|rem)[su]i .* : tensor<[\dx]+xi(8|16|32)>": "a vector of 32 bits or fewer is divided in float32",
}
# These add up a whole tile, so they need its padding to be zero.
SUMMING = (block_sums_kernel, segment_sum_kernel, join_segments_kernel)
# The last step is CANN's hivmc, which makes the binary. This stand-in keeps its input.
HIVMC = '#!/bin/sh\n[ "$1" = --version ] || cp "$1" planned.mlir\n'


class Rejected(RuntimeError):
    pass


def compiler(version):
    """One environment holds one version of a package, so each has a folder of its own inside it."""
    folder = Path(sys.prefix, "ascendnpu-ir", version)
    if not (found := folder / "ascendnpuir" / "bin" / "bishengir-compile").exists():
        raise FileNotFoundError(f"run .ci/ascend, or `pip install --no-deps --target {folder} ascendnpu-ir=={version}`")
    return found


@functools.cache
def planned(linalg, version, options=ON_910B):
    """The kernel in the HIVM dialect, its tiles placed in the unified buffer. Workers share these in Triton's cache."""
    program = compiler(version)
    cache = get_cache_manager(hashlib.sha256(repr((linalg, version, options, SWITCHES)).encode()).hexdigest())
    if kept := cache.get_file("planned.mlir"):
        return Path(kept).read_text()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.mlir").write_text(re.sub(r', mix_mode = "\w+"', "", linalg))
        for name in ("hivmc", "hivmc-a5"):
            Path(folder, name).write_text(HIVMC)
            Path(folder, name).chmod(0o755)
        done = subprocess.run(
            [program, "kernel.mlir", *options, "-o", "kernel", *(f"--enable-{switch}=true" for switch in SWITCHES)],
            cwd=folder, env={"PATH": os.pathsep.join([folder, str(program.parent), os.defpath])}, capture_output=True,
            text=True, timeout=300,
        )
        if not (saved := Path(folder, "planned.mlir")).exists():
            errors = "\n".join(dict.fromkeys(re.findall(r"error: (.*)", done.stderr + done.stdout)))
            raise Rejected(f"ascendnpu-ir {version}: {errors or done.stderr}")
        cache.put(text := saved.read_text(), "planned.mlir", binary=False)
        return text


def of(run, version=VERSIONS[-1], options=ON_910B):
    return planned(run.launched.compiled.asm["ttadapter"], version, options)


def double_buffered(hivm):
    """A 910B's code selects one of two buffers, and a 950's counts the turns of the loop to find it."""
    return bool(re.search(r"arith\.select .*address_space<ub>|hivm\.multi_buffer_counter_for", hivm))


def fills(hivm):
    """The code of each fill that precedes the load of a partial tile. Only 1.1.0 and later mark them."""
    branches = re.findall(r"scf\.if .*\n((?:(?!.*scf\.).*\n)*?) *} {hivm.unlikely_condition}", hivm)
    return [body for body in branches if "@broadcast_scalar" in body]


def waits_for_stores(code):
    """Whether the vector unit waits for every store so far, which leaves a second buffer idle."""
    return "set_flag[<PIPE_MTE3>, <PIPE_V>" in code


def divides_in_floating_point(hivm):
    return bool(re.search(r"call @vdiv\w*float|hivm\.hir\.vdiv .*xf32", hivm))  # 1.0.0 leaves the calls to hivmc


def element_loops(hivm):
    """The bodies of the innermost loops that go through a tile one element at a time, unless to copy a row for each."""
    loops = [loop for loop in re.findall(INNERMOST_LOOP, hivm, re.MULTILINE) if not re.search(ROW_LOAD, loop[2])]
    return [body for _, index, body in loops if re.search(rf"memref\.(load|store) .*\[.*{index}\b.*\].*<ub>", body)]


def changed_by_the_compilers(linalg):
    """The operations that the emulator runs as written, and CANN's compilers do not."""
    return [effect for pattern, effect in CHANGED.items() if re.search(pattern, linalg)]


def check(run, versions=VERSIONS):
    """What must hold for every kernel that any test launches."""
    changes = changed_by_the_compilers(run.launched.compiled.asm["ttadapter"])
    assert not changes, (run.launched.name, changes)
    for version in versions:
        hivm, where = of(run, version), (run.launched.name, version)
        assert not divides_in_floating_point(hivm), where
        assert len(fills(hivm)) <= (run.launched.source.fn in SUMMING), where
        assert not any(map(waits_for_stores, fills(hivm))), where
