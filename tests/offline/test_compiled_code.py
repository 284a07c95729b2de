"""What the kernels compile to for GPUs, read with no GPU."""

import contextlib
import json

import numpy
import pytest
import torch
import triton
import triton.language as tl

from tests import decoding
from tests.operators.calls import each_call
from tilemove import launch
from tilemove.launch import _backend
from tilemove.perf import _assembly, _cli, _device_checks, _inspection, _offline
from tilemove.perf._cases import BACKWARD, FORWARD
from tilemove.perf._trace import watching
from tilemove.perf._workload import Workload

CASES = FORWARD + BACKWARD
# A step of 2 can use half of each sector and a small triangle nearly half; a scattered word uses a quarter at best.
COALESCED = 0.45


@pytest.mark.parametrize("target", _offline.GPU_TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.op}-{case.name}")
def test_benchmark_case(case, target):
    report = _inspection.report(case, target)
    assert report["spill_bytes"] == 0 and report["divisions"] <= 4
    if not case.backward:
        assert report["launches"] <= (3 if case.op == "feeds_repeat" else 1)
    if case.aligned:
        assert report["load_bits"] == 128
        # A segment sum's second pass spreads one row over eight warps; it writes a hundredth of the traffic.
        if not (case.backward and case.op == "feeds_repeat"):
            assert report["narrowest_load_bits"] == report["narrowest_store_bits"] == 128
    if case.shape[0] > 1 or case.op != "advance_step":  # one request cannot fill a sector
        assert min(report["load_sector_use"], report["store_sector_use"]) >= COALESCED


@pytest.mark.parametrize("name", ["by 3 in fp16", "audio shift, odd", "GPT-2 logits, large, odd", "LAPACK, large"])
def test_long_misaligned_runs_move_as_vectors(name):
    report = _inspection.report(next(case for case in _device_checks.AWKWARD + FORWARD if case.name == name), "sm90")
    assert report["load_bits"] == report["store_bits"] == 128


@triton.jit
def wasteful(x_ptr, y_ptr, stride):
    index = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y_ptr + index, tl.load(x_ptr + index % stride * stride + index // stride))


def test_the_figures_show_a_wasteful_kernel():
    launches, x = [], torch.zeros(64, 64, dtype=torch.int32)
    with _offline.gpu("sm90", lambda launched: launches.append((launched, _inspection.sample_payload(launched)))):
        wasteful[(16,)](x, torch.empty_like(x), 64, enable_fp_fusion=False)
    figures = _inspection.compiled_figures(launches)
    assert figures["load_bits"] == 32 and figures["load_sector_use"] < COALESCED and figures["divisions"] >= 2
    assert figures["store_sector_use"] == 1
    assert [forms_vectors(access, 4) for access in launches[0][1][:2]] == [False, True]


def forms_vectors(access, words):
    """Whether the lanes, `words` at a time along some axis, are aligned runs that are masked as one."""
    for axis in (axis for axis, size in enumerate(access.mask.shape) if size % words == 0):
        addresses, mask = (numpy.moveaxis(a, axis, -1).reshape(-1, words) for a in (access.addresses, access.mask))
        runs = addresses[mask[:, 0]].astype(numpy.int64)
        contiguous = (numpy.diff(runs) == access.word).all()
        if (mask == mask[:, :1]).all() and contiguous and not (runs[:, 0] % (words * access.word)).any():
            return True
    return False


@pytest.mark.parametrize("case", _device_checks.AWKWARD + [c for c in FORWARD if "small" in c.name or "odd" in c.name],
                         ids=lambda case: f"{case.op}-{case.name}")
def test_the_compiler_vectorises_only_real_vectors(case):
    """The interpreter ignores alignment hints, so hold the compiled widths against the addresses that it computes."""
    checked = []

    def on_launch(launched):
        widths = _assembly.access_widths(launched.compiled)

        def check(access):
            words = min(widths[access.kind, access.lines[0]], default=0) // (8 * access.word)
            checked.append(words < 2 or forms_vectors(access, words))

        with watching(check):
            launched.interpret()

    workload = Workload(case.shrunk(1 << 16), torch.device("cpu"))
    with _offline.gpu("sm90", on_launch):
        assert workload.matches_torch(workload.bind(workload.unchecked()))
    assert checked and all(checked)


@contextlib.contextmanager
def compiling():
    """Compile each launch for sm_90, and require that there was one."""
    launches = []
    with _offline.gpu("sm90", launches.append):
        yield launches
    assert launches and all(launched.compiled.asm["cubin"] for launched in launches)


DISTINCT = [case for case in FORWARD if case.name in (
    "Swin-T", "audio shift, odd", "image mirror", "ranking, large", "graph edges", "DLRM, odd", "Shampoo, large",
    "K-FAC ResNet-50, odd", "padded decode batch", "EAGLE",
)]


@pytest.mark.parametrize("case", _device_checks.AWKWARD + DISTINCT, ids=lambda case: case.name)
def test_every_gpu_tiling_compiles(case):
    workload = Workload(case.shrunk(1 << 20), torch.device("cpu"), filled=False)
    with compiling() as launches:
        for _, label in _device_checks.jobs([case], "gpu"):
            with _device_checks.preferring(label, _backend.for_device(None)):
                workload.bind(workload.unchecked())()
    assert all(_assembly.resources(launched.compiled)[1] <= 16 for launched in launches)


@each_call
@pytest.mark.parametrize("view", [
    lambda: torch.zeros(6, 6, dtype=torch.complex128).conj().mT,
    lambda: torch._neg_view(torch.zeros(6, 6, dtype=torch.bfloat16)),
    lambda: torch.empty_strided((6, 6), (2**29 + 1, 1), dtype=torch.half),
], ids=["conjugate", "negative", "wide"])
def test_rare_paths_and_their_gradients_compile(ours, oracle, view):
    x = view().requires_grad_()
    with _offline.gpu("sm90", lambda launched: launched.interpret()):
        result = ours(x)
        (gradient,) = torch.autograd.grad(result, x, torch.ones_like(result))
    reference = x.detach().resolve_conj().resolve_neg().contiguous().requires_grad_()
    assert torch.equal(gradient, torch.autograd.grad(oracle(reference), reference, torch.ones_like(result))[0])


def test_many_axes_compile():
    x = torch.zeros([3] * 9)[(slice(2),) * 9]
    with compiling():
        launch.roll(x, 77)
        launch.roll(x, [1] * 9, range(9))
        launch.trttp(x)
        launch.feeds_repeat(x, torch.tensor([1, 2]), 4, check=False)


@pytest.mark.parametrize(("shape", "options"), [({}, {}), ({}, {"cann_cores": 5}), ({"drafts": 2}, {})])
@pytest.mark.parametrize("width", [0, 5])
def test_general_advance_step_compiles(shape, options, width):
    fences = decoding.fenced(decoding.values(9, width=width, **shape), layout="stepped")
    with compiling():
        decoding.step(fences, 3, check=False, **options)


def test_inspect_command(capsys):
    assert _cli.main(["inspect", "--target", "sm90", "--json", "--op", "slice_v3", "--case", "small"]) == 0
    (report,) = json.loads(capsys.readouterr().out)
    wanted = {"op": "slice_v3", "aligned": True, "launches": 1, "load_bits": 128, "store_bits": 128, "spill_bytes": 0}
    assert wanted.items() <= report.items() and {"case", "divisions"} <= report.keys()
