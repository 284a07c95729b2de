"""Which kernels and options a 950 gets, against a stand-in of Triton-Ascend and `torch.npu`."""

import json
import warnings

import pytest
import torch
import triton

from tests.ascend950 import cpu, standin
from tests.oracles import roll
from tilemove import launch
from tilemove.launch._runtime import backends, gather_trial, installation, winners

A_950, A_910B = "Ascend950PR_9579", "Ascend910B2"


@pytest.fixture
def no_stored_results(monkeypatch):
    """Gives the keys of the results that the test stores."""
    stored = []
    monkeypatch.setattr(winners, "_known", {})
    monkeypatch.setattr(winners, "TUNED_HERE", set())
    monkeypatch.setattr(winners, "store", lambda entry: stored.append(json.loads(entry["key"])))
    return stored


def large_roll():
    launch.roll(torch.empty(4096, 2048, dtype=torch.int16), 5, 0)


@pytest.mark.parametrize(("chip", "cores"), [(A_950, 56), ("Ascend950DT_9582", 64), ("Ascend910_9599", 72)])
def test_a_950_runs_ascend_with_two_buffers_on_all_its_cores(explained, chip, cores):
    with standin.installed(chip, cores) as host, warnings.catch_warnings():
        warnings.simplefilter("error")
        backend = backends.for_device(standin.NPU)
        large_roll()
    assert (backend.name, backend.cores, backend.buffer_bytes) == (chip, cores, 216 * 1024)
    assert explained[-1].name.startswith("ascend.") and host.launches[-1].grid == (cores, 1, 1)
    options = host.launches[-1].compiled.metadata
    assert (options.target.arch, options.multibuffer, standin.is_simt(options)) == (chip, True, False)


@pytest.mark.loses_configs
@pytest.mark.parametrize(("chip", "buffer_bytes"), [(A_950, 221184), (A_910B, 196608)])
def test_a_tile_must_fit_the_chips_own_buffer(explained, chip, buffer_bytes):
    with standin.installed(chip):
        large_roll()
        kernel = explained[-1].kernel
        too_large = triton.Config(dict.fromkeys(kernel.configs[0].kwargs, 1 << 18))
        with launch.configs(kernel, [too_large]), pytest.raises(ValueError, match=f"than the {buffer_bytes} bytes"):
            large_roll()


def test_a_910b_is_left_to_its_own_defaults():
    with standin.installed(A_910B, 48):
        assert backends.for_device(standin.NPU).options == {}


def test_each_chip_and_mode_tunes_for_itself(monkeypatch, explained, no_stored_results):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "1")
    monkeypatch.setattr(cpu, "execute", lambda launched, programs: None)
    for chip, folder in [(A_910B, ""), (A_950, ""), (A_950, "simt"), (A_950, "ascend"), (A_910B, "")]:
        monkeypatch.setenv("TILEMOVE_KERNELS", folder)
        with standin.installed(chip), standin.with_fields(gathers=False):
            large_roll()
        assert explained[-1].origin == "tuned"
    assert [key[0] for key in no_stored_results] == [A_910B, A_950, f"{A_950}, SIMT"]


def test_each_chip_tries_its_own_gather(monkeypatch, no_stored_results):
    verdicts, found = iter([True, False]), []
    monkeypatch.setattr(gather_trial, "_keeps_every_bit", lambda device: next(verdicts))
    for chip in (A_910B, A_950, A_910B, A_950):
        with standin.installed(chip):
            found.append(gather_trial.can_gather(backends.for_device(standin.NPU), torch.device("cpu")))
    assert found == [True, False, True, False]
    assert [key[:2] for key in no_stored_results] == [["gather", A_910B], ["gather", A_950]]


@pytest.mark.parametrize(("release", "options"), [
    ("newest", {"compile_mode": "simt_only", "simt_optimization_mode": 101}),
    ("earlier", {"compile_mode": "simt_only", "enable_bishengir_simt_optimization": 101}),
    ("with a flag for the mode", {"force_simt_only": True, "enable_bishengir_simt_optimization": 101}),
])
def test_simt_mode_is_asked_for_as_each_release_spells_it(monkeypatch, explained, release, options):
    monkeypatch.setenv("TILEMOVE_KERNELS", "simt")
    with standin.installed(release=release) as host:
        assert backends.for_device(standin.NPU).options == options
        roll.check((5, 70), 3, 1)
    given = host.launches[-1].compiled.metadata._asdict()
    assert explained[-1].name == "simt.roll.roll_kernel"
    assert given.items() >= {**options, "num_warps": 4}.items()  # the mode's default is 32


@pytest.mark.parametrize(("folder", "chip", "release", "message"), [
    ("simt", A_950, "with no modes", "has no SIMT mode: it takes neither compile_mode nor force_simt_only"),
    ("simt", A_950, "with no choice of passes", "cannot turn off a compiler pass that drops stores"),
    ("simt", A_950, "with that choice retired", "cannot turn off a compiler pass that drops stores"),
    ("simt", A_910B, "newest", "needs an Ascend 950, but this chip is Ascend910B2"),
    ("simd", A_950, "newest", "TILEMOVE_KERNELS must be ascend or simt, got 'simd'"),
])
def test_the_first_call_says_why_the_mode_cannot_be_had(monkeypatch, folder, chip, release, message):
    monkeypatch.setenv("TILEMOVE_KERNELS", folder)
    with standin.installed(chip, release=release) as host, pytest.raises(ValueError, match=message):
        launch.roll(torch.ones(4, 4), 1, 0)
    assert not host.launches


def test_simt_mode_needs_a_front_end_that_takes_tuples(monkeypatch):
    monkeypatch.setenv("TILEMOVE_KERNELS", "simt")
    monkeypatch.setattr(installation, "has_tuples", lambda: False)
    with standin.installed(release="earlier"), pytest.raises(ValueError, match="takes no tuples"):
        launch.roll(torch.ones(4, 4), 1, 0)
