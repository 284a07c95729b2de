"""A stand-in for Triton-Ascend and `torch.npu`, written from their source, on top of stock Triton.

Detection, plans and Triton's binding, front end and cache are the real ones, and CPU tensors stand for the NPU's. A
kernel in SIMT mode goes through the 950's compiler and runs on the CPU. Any other is only noted, and writes nothing.
"""

import contextlib
import dataclasses
import functools
import sys
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import BaseBackend, GPUTarget

from tests.ascend950 import compiler, cpu
from tilemove.launch._runtime import backends, reports
from tilemove.perf.inspection import offline

NPU = SimpleNamespace(type="npu", index=0)
MODULE = "triton.backends.ascend.compiler"
PLAIN_FORMAT = 2
DETECT = backends._detect.__wrapped__  # without its cache

_COMMON = {
    "num_warps": 32, "num_ctas": 1, "num_stages": 2, "debug": False, "sanitize_overflow": True,
    "instrumentation_mode": "", "multibuffer": False, "backend_name": "cann", "arch": "",
    "enable_fp_fusion": True, "launch_cooperative_grid": False, "extern_libs": None,
}
_MODES = {"compile_mode": "simd", "force_simt_only": False}
# Each way in which `NPUOptions` is declared: the options that it takes, and those that it only still lists.
RELEASES = {
    "newest": (
        {"compile_mode": "simd_simt_template", "simt_optimization_mode": 0},
        {"force_simt_only": False, "enable_bishengir_simt_optimization": 0},
    ),
    "earlier": (_MODES | {"enable_bishengir_simt_optimization": 0}, {}),
    "with a flag for the mode": ({"force_simt_only": False, "enable_bishengir_simt_optimization": 0}, {}),
    "with no choice of passes": (_MODES, {}),  # as 3.2.0
    "with that choice retired": (_MODES, {"enable_bishengir_simt_optimization": 0}),
    "with no modes": ({}, {}),
}


@functools.cache
def _options_class(release):
    taken, retired = RELEASES[release]
    defaults = _COMMON | taken | retired
    fields = [(name, object, dataclasses.field(default=defaults[name], init=name not in retired)) for name in defaults]
    return dataclasses.make_dataclass("NPUOptions", fields, frozen=True, namespace={"hash": lambda self: repr(self)})


def is_simt(options):
    return getattr(options, "compile_mode", None) == "simt_only" or getattr(options, "force_simt_only", False)


def optimization(options):
    return getattr(options, "simt_optimization_mode", 0) or getattr(options, "enable_bishengir_simt_optimization", 0)


def _loops(options):
    """The newest release always starts a program for each core, and has the compiler add a loop over the grid."""
    return hasattr(options, "simt_optimization_mode")


class AscendBackend(BaseBackend):
    binary_ext = "npubin"

    @staticmethod
    def supports_target(target):
        return target.backend == "npu"

    def hash(self):
        return str(self.target)

    def parse_options(self, given):
        """Triton itself refuses a keyword that the result lacks."""
        declared = sys.modules[MODULE].NPUOptions
        taken = [field.name for field in dataclasses.fields(declared) if field.init]
        return declared(**{name: given[name] for name in taken if name in given})

    def add_stages(self, stages, options, language):
        def simplify(module, metadata):
            metadata.update(name=module.get_entry_func_name(), shared=0)
            return compiler.simplified(module)

        def build(ttir, metadata):
            if not is_simt(options):
                return b""
            return cpu.binary(compiler.planned(ttir, options.num_warps, optimization(options), _loops(options)))

        stages.update(ttir=simplify, npubin=build)

    def load_dialects(self, context):
        pass

    def get_module_map(self):
        return {}

    def get_codegen_implementation(self, options):
        return {}

    def pack_metadata(self, metadata):
        return {}


class Host(offline.Driver):
    """Triton's driver. `launches` gains an `offline.Launched` for each."""

    def __init__(self, chip, cores, release):
        super().__init__(GPUTarget("npu", chip, 32), self._run)
        self.release, self.launches = release, []
        self.utils.get_device_properties = lambda device: {
            "max_shared_mem": 1, "num_aicore": cores // 2, "num_vectorcore": cores,
        }

    def get_current_device(self):
        return f"{self.target.arch}, {self.release}"  # Triton keeps compiled kernels by device

    def _run(self, launched):
        self.launches.append(launched)
        if is_simt(launched.compiled.metadata):
            loops = _loops(launched.compiled.metadata)
            cpu.execute(launched, min(launched.programs, compiler.CORES) if loops else launched.programs)


@contextlib.contextmanager
def installed(chip=compiler.ARCH, cores=compiler.CORES, release="newest"):
    """Have each call look for its backend as on a host with `chip`, and give that host."""
    host, others = Host(chip, cores, release), torch.get_device_module
    npu = SimpleNamespace(
        get_device_name=lambda index: chip, device=lambda index: contextlib.nullcontext(), current_device=lambda: 0,
        is_current_stream_capturing=lambda: False,
    )
    with (
        mock.patch.dict(triton.backends.backends, ascend=triton.backends.Backend(AscendBackend, Host)),
        _module(MODULE, SimpleNamespace(NPUOptions=_options_class(release))),
        mock.patch.object(torch, "get_device_module", lambda device=None: npu if device == "npu" else others(device)),
        mock.patch.object(backends, "_npu_format_getter", lambda: lambda tensor: PLAIN_FORMAT),
        mock.patch.object(backends, "_detect", lambda device: DETECT(NPU)),
        mock.patch.object(reports, "_by_device", {}),
        offline.installed(host, None),
    ):
        yield host


@contextlib.contextmanager
def _module(name, module):
    """`patch.dict` would also forget every module that was imported in the block."""
    sys.modules[name] = module
    try:
        yield
    finally:
        del sys.modules[name]


def with_fields(**fields):
    """Keep the backend in force, but for `fields`."""
    return backends.forced(dataclasses.replace(backends.for_device(NPU), **fields))
