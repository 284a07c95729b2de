"""Put Triton-Ascend's real C++ launcher, built on cann.h, in front of the emulator. It can crash the process."""

import importlib.util
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from unittest import mock

import triton
from triton.backends.ascend import driver as ascend

from tests.ascend import emulator


def _built(source, metadata):
    names = source.fn.arg_names
    constants, signature = (
        {names.index(key) if key in names else key: value for key, value in table.items()}
        for table in (source.constants, source.signature)
    )
    with mock.patch.object(ascend, "NPUUtils"), mock.patch.dict(os.environ, TRITON_ENABLE_TASKQUEUE="0"):
        code = ascend.generate_npu_wrapper_src(constants, signature, metadata)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "launcher.so")
        subprocess.run(
            ["clang++-19", "-w", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-o", library, "-xc++", "-"],
            input=code.replace("precompiled.h", str(Path(__file__).with_name("cann.h"))), text=True, check=True,
        )
        return importlib.util.module_from_spec(importlib.util.spec_from_file_location("__triton_launcher", library))


def install():
    emulator.install()
    driver = triton.runtime.driver.active
    emulated = driver.launcher_cls

    def both(source, metadata):
        launchers = _built(source, metadata).launch, emulated(source, metadata)
        return lambda *args: [launch(*args) for launch in launchers]

    driver.launcher_cls = both
