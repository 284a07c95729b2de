"""`pytest -p tests.standin.plugin`: the tests get an `npu` whose tensors are not CPU tensors, as on a real host.

So a tensor that is left on the wrong device fails here. Its memory is the host's, torch's operators run on the CPU, and
ours in Triton's interpreter. As on an NPU, results follow torch_npu's layouts, and a kernel that finds a bad value
stores a code, which a later call raises. It needs plain Triton and a C++ compiler.
"""

import contextlib
import ctypes
import dataclasses
import hashlib
import subprocess
import sys
import types
from pathlib import Path

import filelock
import pytest
import torch
import triton


def _library():
    source, home = Path(__file__).with_name("device.cpp"), Path(torch.__file__).parent
    version = hashlib.sha256(source.read_bytes() + torch.__version__.encode()).hexdigest()[:16]
    library = Path(sys.prefix, f"tilemove-standin-{version}.so")
    with filelock.FileLock(f"{library}.lock"):
        if not library.exists():
            subprocess.run([
                "c++", "-std=c++20", "-shared", "-fPIC", source, f"-I{home / 'include'}", f"-L{home / 'lib'}",
                f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}", "-lc10", "-ltorch_cpu",
                "-o", library,
            ], check=True)
    return library


class Event:
    """The stand-in's work is done at once, so every event has arrived."""

    def record(self):
        pass

    def query(self):
        return True


torch.ops.load_library(_library())
torch.utils.rename_privateuse1_backend("npu")
api = types.ModuleType("torch.npu")
vars(api).update(
    is_available=lambda: True, is_initialized=lambda: True, current_device=lambda: 0, device_count=lambda: 1,
    device=lambda index: contextlib.nullcontext(), is_current_stream_capturing=lambda: False,
    synchronize=lambda *device: None, _is_in_bad_fork=lambda: False, manual_seed_all=lambda seed: None,
    get_rng_state=lambda *device: torch.get_rng_state(), set_rng_state=lambda *state: None,
    get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16], Event=Event,
)
torch._register_device_module("npu", api)
_aten = torch.library.Library("aten", "IMPL")
for _key in ("Conjugate", "Negative"):
    for _name in ("_copy_from", "_copy_from_and_resize"):
        _aten.impl(_name, torch.library.fallthrough_kernel, _key)
torch.autograd.set_multithreading_enabled(False)
pytest.register_assert_rewrite("tests.support")

# As on a real host, the device exists before tilemove is imported.
from tests import support  # noqa: E402
from tilemove import launch  # noqa: E402
from tilemove.launch._runtime import backends, variants  # noqa: E402


def _check_device(tensor):
    assert tensor.device.type == "npu", f"a tensor on {tensor.device} reached the device's kernels"


def _on_the_host(pointer):
    """Return a kernel's argument, with a CPU tensor over the same memory if it is a pointer."""
    if not isinstance(pointer, triton.TensorWrapper):
        return pointer
    tensor, storage = pointer.base, pointer.base.untyped_storage()
    host = torch.empty(0, dtype=tensor.dtype)
    if storage.nbytes():
        buffer = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
        memory = torch.frombuffer(buffer, dtype=torch.uint8)
        host.set_(memory.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    return triton.reinterpret(host, pointer.dtype)


def _interpret(kernel, grid, args):
    on_the_host = {name: variants.map_leaves(_on_the_host, value) for name, value in args.items()}
    support.interpreter().interpret(kernel, grid, on_the_host)


DEVICE = dataclasses.replace(
    support.interpreter(), name="a stand-in npu", cores=40, api=api, check_format=_check_device, interpret=_interpret
)
_detect = backends._detect
backends._detect = lambda device: DEVICE if device.type == "npu" else _detect(device)


def pytest_collection_modifyitems(config, items):
    """Keep the tests that put tensors on the device: those of other targets and of the references stay on the CPU."""

    def is_on_the_device(item):
        params = getattr(getattr(item, "callspec", None), "params", {})
        tiling = params.get("tiling")
        is_random = hasattr(item.function, "hypothesis")  # it draws its own target
        return params.get("path") != "torch" and (tiling is None or tiling is support.INTERPRETED) and not is_random

    config.hook.pytest_deselected(items=[item for item in items if not is_on_the_device(item)])
    items[:] = filter(is_on_the_device, items)


@pytest.fixture(autouse=True)
def nothing_left_pending():
    """A bad value that a kernel has reported fails the test that passed it, and not a later one."""
    yield
    launch.synchronize()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except RuntimeError as error:
        if type(error).__name__ == "InductorError" and "KeyError: 'npu'" in str(error):
            pytest.skip("Inductor has no code generator for the stand-in")
        raise
