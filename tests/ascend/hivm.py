"""The verdict of Ascend's buffer planner, `bishengir-compile` from the ascendnpu-ir package, on a kernel."""

import functools
import importlib.util
import re
import subprocess
import tempfile
from pathlib import Path

from tilemove.perf._ascend.device import ARCH

SWITCHES = ("auto-multi-buffer", "auto-bind-sub-block", "hfusion-compile", "hivm-compile", "triton-kernel-compile")
INNERMOST_LOOP = r"^( *)(?:%\S+ = )?scf\.for (%\w+) = .*\n((?:\1 (?!.*scf\.for).*\n)*)\1}"


class Rejected(RuntimeError):
    pass


@functools.cache
def planned(linalg):
    """The kernel in the HIVM dialect, its tiles placed in the unified buffer."""
    compiler = Path(importlib.util.find_spec("ascendnpuir").origin).parent / "bin" / "bishengir-compile"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.mlir").write_text(re.sub(r', mix_mode = "\w+"', "", linalg))
        done = subprocess.run(
            [compiler, "kernel.mlir", f"--target={ARCH}", "--save-temps=.", "-o", "kernel"]
            + [f"--enable-{switch}=true" for switch in SWITCHES],
            cwd=folder, capture_output=True, text=True, timeout=300,
        )
        # The last step needs CANN and always fails, so the saved module is the sign of success.
        saved = Path(folder, "module.hivm.opt.mlir")
        if not saved.exists():
            raise Rejected("\n".join(dict.fromkeys(re.findall(r"error: (.*)", done.stderr))) or done.stderr)
        return saved.read_text()


def of(run):
    return planned(run.launched.compiled.asm["ttadapter"])


def double_buffered(hivm):
    return bool(re.search(r"arith\.select .*address_space<ub>", hivm))


def divides_in_floating_point(hivm):
    return bool(re.search(r"call @vdiv\w*float", hivm))


def element_loops(hivm):
    """The bodies of the innermost loops that go through a tile one element at a time."""
    loops = re.findall(INNERMOST_LOOP, hivm, re.MULTILINE)
    return [body for _, index, body in loops if re.search(rf"memref\.(load|store) .*\[.*{index}\b.*\].*<ub>", body)]


def check(run):
    """What must hold for every kernel that any test launches."""
    assert not divides_in_floating_point(of(run)), run.launched.name
