"""Tensors of random bits in awkward layouts, fenced outputs, and forced configs."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import pytest
import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode

from tilemove.launch._plan.arguments import leaves
from tilemove.launch._runtime import backends, installation, plans
from tilemove.perf.bench.device_checks import preferring
from tilemove.perf.inspection import interpreting
from tilemove.perf.inspection.trace import watching

POISON, GUARD = 0xA5, 64
DTYPES = [
    torch.bool, torch.uint8, torch.int8, torch.float8_e4m3fn, torch.float8_e5m2, torch.int16, torch.uint16,
    torch.float16, torch.bfloat16, torch.int32, torch.uint32, torch.float32, torch.int64, torch.uint64,
    torch.float64, torch.complex64, torch.complex128,
]
LAYOUTS = ["contiguous", "offset", "padded", "stepped", "transposed", "channels_last"]
HOME = backends.default_device()
ASCEND_TRITON = installation.has_ascend_backend()


class Tiling(NamedTuple):
    """Where a test's calls run, and on which of their ranked configs. With no rank, small calls get their own plans."""

    label: str
    target: str
    rank: int | None = None


REFERENCE, INTERPRETED = Tiling("torch", "torch"), Tiling("interpreter", "interpreter")
GPU, ASCEND = ([Tiling(f"{target}-{rank}", target, rank) for rank in range(3)] for target in ("gpu", "ascend"))
# This Ascend has also not passed the trial of its gather.
SMALL_GPU, SMALL_ASCEND = Tiling("gpu-unforced", "gpu"), Tiling("ascend-unforced", "ascend")
# Every way in which a call can run here, short of the reference. Triton-Ascend has no usable interpreter.
PATHS = [*ASCEND, SMALL_ASCEND] if ASCEND_TRITON else [INTERPRETED, *GPU, SMALL_GPU]

# Runs a test on this host's kernels and on the references.
on_both_paths = pytest.mark.both_paths
LONG, EXTRA = pytest.mark.long, pytest.mark.extra


class TargetMissed(AssertionError):
    """Only this is an expected failure, so a case that misses a speed target must still pass the other checks."""


def missed(reason):
    """The mark of a case that is known to miss its target for `reason`, if there is one."""
    return pytest.mark.xfail(bool(reason), reason=reason or "", raises=TargetMissed, strict=True)


def set_compile_hook(hook):
    if hasattr(triton, "knobs"):
        triton.knobs.runtime.jit_post_compile_hook = hook
    else:
        triton.JITFunction.compiled_hook = hook


def opinfos(*names):
    """PyTorch's descriptions of its operators. Without `expecttest`, which they need, the calling file is skipped."""
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if op.name in names]


def device():
    """Where the tensors of the running test belong."""
    return HOME if backends.for_device(HOME).api is torch.get_device_module(HOME) else torch.device("cpu")


def tensor(values, **options):
    return torch.tensor(values, **options).to(device())


def whole_numbers(*shape):
    return torch.randint(-9, 10, shape).float().to(device())


class Passing(TorchDispatchMode):
    """Any mode sends calls through the dispatcher."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return op(*args, **kwargs or {})


class Program(NamedTuple):
    """`ours` and `oracle` take the tensors that `inputs` makes for a batch size, and may write to them."""

    ours: Callable
    oracle: Callable
    inputs: Callable
    differentiable: bool = True
    writes_views: bool = False  # of axis 0


def on_tilings(tilings):
    """Compiling for an emulated GPU makes a test a long one, and .ci/run has no time for the third configs."""

    def marks(tiling):
        is_emulated = HOME.type == "cpu"
        return [LONG] * (is_emulated and tiling.target == "gpu") + [EXTRA] * (is_emulated and tiling.rank == 2)

    parameters = [pytest.param(tiling, id=tiling.label, marks=marks(tiling)) for tiling in tilings]
    return pytest.mark.parametrize("tiling", parameters, indirect=True)


each_tiling = on_tilings([*PATHS, REFERENCE])
each_target = on_tilings([REFERENCE, *([ASCEND[0], SMALL_ASCEND] if ASCEND_TRITON else [INTERPRETED, GPU[0]])])
second_config = on_tilings([(ASCEND if ASCEND_TRITON else GPU)[1]])
on_this_device = on_tilings([(ASCEND if ASCEND_TRITON else GPU)[0]])
# For the kernels that only `ascend/` has. In the other environment these tests are deselected.
on_ascend = on_tilings(ASCEND[:1])
each_word = pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)


@contextlib.contextmanager
def forced_tiling(tiling):
    """Run as `tiling` says: on its own device if that is here, or else in an emulator or the interpreter."""
    with contextlib.ExitStack() as stack:
        backend = backends.for_device(HOME)
        if tiling.target == "gpu" and (backend.interpret or not backend.api):
            from tests.gpu import emulator  # Triton-Ascend has no NVIDIA backend to import

            stack.enter_context(emulator.running())
            backend = backends.for_device(HOME)
        elif tiling.target == "interpreter" and not backend.interpret:
            backend = interpreter()
        elif tiling.target == "ascend":
            backend = dataclasses.replace(backend, gathers=tiling.rank is not None)
        with backends.forced(backends.TORCH) if tiling is REFERENCE else preferring(tiling.rank, backend):
            yield


def as_device():
    """Treat CPU tensors as a device's, whose values the host does not read."""
    return backends.forced(dataclasses.replace(backends.for_device(HOME), as_device=True))


def interpreter():
    """A backend that interprets the kernels of `simt/`, and checks each access against the tensors of its launch."""
    return backends.Backend("Triton interpreter", backends.SIMT, interpret=_interpret_within_bounds)


def _interpret_within_bounds(kernel, grid, args):
    tensors = [leaf.base for leaf in leaves([*args.values()]) if isinstance(leaf, triton.TensorWrapper)]

    def check(access):
        assert any(map(access.inside, tensors)), f"out-of-bounds {access.kind} at {access.lines}"

    with watching(check):
        interpreting.run(kernel, grid, args)


def without_plans():
    return backends.forced(backends._forced)


@contextlib.contextmanager
def no_new_plans():
    """Every call in the block must fit a plan that was made before it."""
    with mock.patch.object(plans, "Trace", side_effect=AssertionError("a call was planned")):
        yield


def bound(ours, oracle, *args, **keywords):
    """A launcher and its oracle, as functions of their first tensor."""
    return lambda x, **out: ours(x, *args, **keywords, **out), lambda x: oracle(x, *args, **keywords)


half = functools.partial(torch.empty, dtype=torch.half)


def geometry(shape, layout):
    """The strides and storage offset of a named layout."""
    order = list(reversed(range(len(shape))))
    if layout == "transposed":
        order.reverse()
    elif layout == "channels_last" and len(shape) > 2:
        order.insert(0, order.pop(-2))
    strides, stride = [0] * len(shape), 2 if layout == "stepped" else 1
    for axis in order:
        strides[axis] = stride
        stride = stride * max(shape[axis], 1) + {"padded": 3, "stepped": 1}.get(layout, 0)
    return strides, {"offset": 1, "padded": 5}.get(layout, 0)


class Fenced:
    """A strided tensor in a poisoned buffer. `layout` is a name, or strides and an offset."""

    def __init__(self, shape, dtype, layout="contiguous", random=False):
        self.shape, self.item = tuple(shape), dtype.itemsize
        self.strides, self.offset = geometry(shape, layout) if isinstance(layout, str) else layout
        span = sum((size - 1) * stride for size, stride in zip(shape, self.strides, strict=True) if size) + 1
        size = 2 * GUARD + (self.offset + span) * self.item
        self.before = torch.full((size,), POISON, dtype=torch.uint8)
        if random:
            self.before.random_(0, 2 if dtype == torch.bool else 256)
        self.buffer = self.before.to(device(), copy=True)
        self.tensor = self.buffer.view(dtype).as_strided(shape, self.strides, GUARD // self.item + self.offset)

    def _bytes(self, buffer):
        strides = [stride * self.item for stride in self.strides]
        return buffer.as_strided((*self.shape, self.item), (*strides, 1), GUARD + self.offset * self.item)

    def bytes(self):
        return self._bytes(self.buffer.cpu())

    def unchanged(self):
        return torch.equal(self.buffer.cpu(), self.before)

    def fence_intact(self):
        outside = self.buffer.to("cpu", copy=True)
        self._bytes(outside).copy_(self._bytes(self.before))
        return torch.equal(outside, self.before)


def as_bytes(values):
    dense = values.detach().cpu().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
    return dense.view(-1).view(torch.uint8).view(*dense.shape, dense.dtype.itemsize)


def assert_same_bits(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert torch.equal(as_bytes(got), as_bytes(want))


def check_move(launcher, oracle, shape, dtype=torch.float32, layout="contiguous", out_layout="contiguous"):
    """`launcher` must put random bits where `oracle` puts the numbers 1, 2, ...; where it puts 0, zero bits."""
    source = Fenced(shape, dtype, layout, random=True)
    picks = oracle(torch.arange(1, math.prod(shape) + 1).view(shape))
    elements = source.bytes().reshape(-1, dtype.itemsize)
    want = torch.cat([elements.new_zeros(1, dtype.itemsize), elements])[picks]
    if out_layout is None:
        got = launcher(source.tensor)
        assert got.is_contiguous() and got.dtype == dtype
        assert torch.equal(as_bytes(got), want)
    else:
        out = Fenced(picks.shape, dtype, out_layout(picks.shape) if callable(out_layout) else out_layout)
        assert launcher(source.tensor, out=out.tensor) is out.tensor
        assert torch.equal(out.bytes(), want)
        assert out.fence_intact()
    assert source.unchanged()


def check_gradient(ours, oracle, shape, dtype=torch.float32, layout="contiguous"):
    """Whole numbers add exactly in float32, so the gradient must be the exact one, rounded once."""
    wide = torch.complex128 if dtype.is_complex else torch.float64
    reference = torch.zeros(shape, dtype=wide, requires_grad=True)
    result = oracle(reference)
    grad = torch.randint(-250, 250, result.shape).to(wide) * (1 + 2j if dtype.is_complex else 1)
    (want,) = torch.autograd.grad(result, reference, grad)
    x = torch.zeros(shape, dtype=dtype).to(device()).requires_grad_()
    (got,) = torch.autograd.grad(ours(x), x, Fenced(grad.shape, dtype, layout).tensor.copy_(grad.to(dtype)))
    assert_same_bits(got + 0, want.to(dtype) + 0)  # the sum turns -0.0 into 0.0


def kernel_names(launches):
    """What `launch.explain` noted, as names such as "roll" and "shuffle"."""
    return [entry.name.rpartition(".")[2].removesuffix("_kernel") for entry in launches if entry.kernel]
