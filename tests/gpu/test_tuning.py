import contextlib
import os
import subprocess
import sys
import threading

import pytest
import torch
import triton
from triton.errors import TritonError

from tests.gpu.processes import new_process, roll
from tests.oracles import advance_step as decoding
from tests.samples import BATCHED, oracles
from tilemove import launch
from tilemove.launch._runtime import winners
from tilemove.perf import _cli
from tilemove.perf.inspection import offline


def tile(launched):
    return launched.args["ROWS"], launched.args["COLUMNS"]


# Of the three tiles that are timed for `roll()`. The fixture's timer has the last one win.
DEFAULT, SECOND, WINNER = (4, 512), (4, 256), (8, 256)


def test_a_first_call_tunes_and_later_calls_go_straight_to_the_winner(gpu):
    x = torch.randn(300, 1024)
    for _ in range(3):
        assert torch.equal(launch.roll(x, 8, 1), x.roll(8, 1))
    assert gpu.timed == 3 and len(gpu.launches) == 2 * 3 + 3
    assert [tile(launched) for launched in gpu.launches[-3:]] == [WINNER] * 3
    assert gpu.devices == {1} and gpu.api.current == 0


@pytest.mark.parametrize(("shape", "options"), [({}, {}), ({}, {"cann_cores": 3}), ({"drafts": 2}, {})])
def test_tuning_advances_the_state_once(gpu, shape, options):
    with torch.inference_mode():
        fences = decoding.fenced(decoding.values(9, **shape), layout="stepped")
    for _ in range(3):
        decoding.check_step(fences, check=False, **options)
    assert gpu.timed == 3


def test_results_are_kept_by_bucket_width_and_alignment(gpu):
    gpu.executing = False
    roll()
    runs = []
    for change in ((977, 1024), (9000, 1024), (300, 1023), (600, 1023, torch.half)):
        gpu.timed = 0
        roll(*change)
        runs.append(gpu.timed > 0)
    assert runs == [False, True, True, True]


def test_results_outlive_the_process(gpu):
    gpu.executing = False
    roll()
    new_process(gpu)
    roll()
    assert gpu.timed == 0 and tile(gpu.launches[-1]) == WINNER


@pytest.mark.parametrize("damage", [b"", b'{"vers', b"\xff\xfe\x00", b"[]", b'{"version": 1, "tiling": 7}'])
def test_a_damaged_result_costs_one_retune(gpu, damage):
    gpu.executing = False
    roll()
    (stored,) = gpu.winners.rglob(winners.FILE_NAME)
    stored.write_bytes(damage)
    for timed in (3, 0):
        new_process(gpu)
        roll()
        assert gpu.timed == timed


def test_a_cache_that_cannot_be_written_costs_one_tuning_a_process(gpu):
    gpu.executing = False
    gpu.winners /= "a file"  # permissions would not stop root
    gpu.winners.touch()
    roll()
    roll(rows=301)
    assert gpu.timed == 3


COMPILE_ONE = """
import os, torch
from tests.support import TargetMissed, missed
from tilemove import launch
from tilemove.perf.inspection import offline
with offline.gpu("sm90", lambda launched: launched.execute()):
    print(launch.roll(torch.arange(3), 1).tolist(), os.environ["TRITON_CACHE_DIR"])
"""


def test_tritons_own_cache_may_be_damaged_or_unwritable(tmp_path):
    def run(folder):
        environment = {**os.environ, "TRITON_CACHE_DIR": str(folder)}
        done = subprocess.run([sys.executable, "-c", COMPILE_ONE], env=environment, capture_output=True, text=True)
        assert done.stdout.strip() == f"[2, 0, 1] {folder}", done.stderr
        return "Triton's cache is unusable" in done.stderr

    assert not run(tmp_path)
    (metadata,) = tmp_path.rglob("roll_kernel.json")
    metadata.write_text("{")
    assert run(tmp_path) and run(metadata)  # a file is a folder that even root cannot write to


def test_other_failures_do_not_move_the_cache(gpu, monkeypatch):
    attempts = []

    def no_compiler(*args):
        attempts.append(os.environ.get("TRITON_CACHE_DIR"))
        raise FileNotFoundError("gcc")

    monkeypatch.setattr(triton.runtime.driver.active, "on_launch", no_compiler)
    with pytest.raises(FileNotFoundError, match="gcc"):
        launch.roll(torch.arange(3), 1)
    assert attempts == [os.environ.get("TRITON_CACHE_DIR")]


def test_triton_prints_the_choice(gpu, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    gpu.executing = False
    roll()
    assert f"best config selected: ROWS: {WINNER[0]}, COLUMNS: {WINNER[1]}" in capsys.readouterr().out


def test_eight_writers_at_once_leave_a_whole_result(gpu):
    children = []
    for rank in range(8):
        if not (child := os.fork()):
            try:
                for _ in range(50):
                    winners.remember("key", f"label {rank}")
                    winners._known.clear()
                    assert winners.recall("key").startswith("label")
            except BaseException:
                os._exit(1)
            os._exit(0)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 8


def test_eight_threads_tune_once(gpu):
    gpu.executing = False
    threads = [threading.Thread(target=roll, args=(300 + k,)) for k in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert gpu.timed == 3 and len(gpu.launches) == 2 * 3 + 8


def test_one_setting_turns_tuning_off(gpu, monkeypatch):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")
    roll()
    assert gpu.timed == 0 and [tile(launched) for launched in gpu.launches] == [DEFAULT]


def test_a_device_too_full_to_time_on_keeps_the_default(gpu, monkeypatch):
    def full(call, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(offline.Driver, "get_benchmarker", lambda self: full)
    decoding.check_step(decoding.fenced(decoding.values(5)), check=False)


@pytest.mark.parametrize("call", [roll, lambda: decoding.step(decoding.fenced(decoding.values(5)), check=False)])
def test_the_timer_is_given_a_relaunch_and_nothing_else(gpu, monkeypatch, call):
    gpu.executing, called = False, []

    def timer(timed, **options):
        sys.setprofile(lambda frame, event, arg: event == "call" and called.append(frame.f_code.co_filename))
        try:
            with Untouched():
                timed()
        finally:
            sys.setprofile(None)
        gpu.timed += 1
        return [1.0] * 3

    monkeypatch.setattr(offline.Driver, "get_benchmarker", lambda self: timer)
    call()
    binding = [file for file in called if file.endswith("runtime/jit.py") or "triton_kernels" in file]
    assert gpu.timed >= 3 and len(gpu.launches) == gpu.timed + 1 and not binding


def failing_to_compile(monkeypatch, tiles, error):
    run = triton.JITFunction.run

    def refuse(self, *args, **options):
        if (options["ROWS"], options["COLUMNS"]) in tiles:
            raise error
        return run(self, *args, **options)

    monkeypatch.setattr(triton.JITFunction, "run", refuse)


@pytest.mark.loses_configs
@pytest.mark.parametrize(("failing", "winner"), [(WINNER, SECOND), (DEFAULT, WINNER)], ids=["another", "the default"])
def test_a_config_that_does_not_compile_loses(gpu, monkeypatch, failing, winner):
    failing_to_compile(monkeypatch, [failing], RuntimeError("PassManager::run failed"))
    x = torch.randn(300, 1024)
    assert torch.equal(launch.roll(x, 8, 1), x.roll(8, 1)) and tile(gpu.launches[-1]) == winner
    timings = winners.read(*winners.files())["rivals"]
    assert len(timings) == 3 and [label for label, us in timings.items() if us is None] == [
        "ROWS={} COLUMNS={}".format(*failing)
    ]


def test_so_does_one_whose_compilers_error_comes_from_the_timer(gpu, monkeypatch):
    def timer(call, **options):
        call()
        if tile(gpu.launches[-1]) == WINNER:
            raise TritonError("ub overflow")  # as Triton-Ascend's MLIRCompilationError is
        return [1.0] * 3

    gpu.executing = False
    monkeypatch.setattr(offline.Driver, "get_benchmarker", lambda self: timer)
    roll()
    assert tile(gpu.launches[-1]) == DEFAULT


@pytest.mark.loses_configs
def test_if_none_compiles_the_error_is_raised_and_nothing_is_stored(gpu, monkeypatch):
    failing_to_compile(monkeypatch, [DEFAULT, SECOND, WINNER], FileNotFoundError("gcc"))
    with pytest.raises(FileNotFoundError, match="gcc"):
        roll()
    assert not winners.files() and not gpu.launches


@pytest.mark.loses_configs
def test_a_stored_winner_that_does_not_compile_gives_way_to_the_default(gpu, monkeypatch):
    gpu.executing = False
    roll()
    new_process(gpu)
    failing_to_compile(monkeypatch, [WINNER], TritonError("ub overflow"))
    roll()
    assert gpu.timed == 0 and tile(gpu.launches[-1]) == DEFAULT


def test_the_tune_command_warms_the_cache(gpu, capsys):
    gpu.executing = False
    arguments = ["--op", "roll", "--shape", "512,1024", "--dtype", "float32", "--args", "shifts=8, dims=1"]
    assert _cli.main(["tune", *arguments]) == 0 and gpu.timed == 3
    new_process(gpu)
    roll()
    assert gpu.timed == 0


def test_a_captured_step_neither_tunes_nor_waits_and_replays_with_new_values(gpu):
    fences = decoding.fenced(decoding.values(5, 4))
    feeds, counts = torch.randn(300, 1024), torch.ones(300, dtype=torch.int64)
    tensors = {name: fence.tensor for name, fence in fences.items()}
    gpu.executing, gpu.api.capturing = False, True
    decoding.step(fences, check=False)
    result = launch.feeds_repeat(feeds, counts, 400, check=False)
    for waiting in (
        lambda: launch.feeds_repeat(feeds, counts), lambda: launch.feeds_repeat(feeds, counts, 400, check=True),
        lambda: decoding.step(fences, check=True),
    ):
        with pytest.raises(ValueError, match="graph capture forbids"):
            waiting()
    assert gpu.timed == 0 and len(gpu.launches) == 3

    for _ in range(2):
        counts.random_(3)
        tensors["sampled_token_ids"].random_(1000)
        want = oracles.advance_step(tensors, 5, 4, 4)
        for launched in gpu.launches:
            launched.execute()
        assert {name: tensors[name].tolist() for name in decoding.STATE} == want
        assert torch.equal(result, oracles.feeds_repeat(feeds, counts.tolist(), 400))

    gpu.api.capturing = False
    decoding.step(fences, check=False)
    assert gpu.timed > 0


class Untouched(torch.overrides.TorchFunctionMode):
    """Fails on anything that could make a tensor or read one's values: torch may only be asked about layouts."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        layout = "__get__ stride data_ptr is_conj is_neg untyped_storage storage_offset _is_zerotensor"
        assert func.__name__ in layout.split(), func
        return func(*args, **kwargs or {})


def test_a_decode_steps_calls_neither_wait_nor_allocate_and_replay_with_new_values(gpu):
    caches, new, context = torch.zeros(2, 6, 4, 8), torch.zeros(2, 4, 8), torch.zeros(2, 24, 8)
    table, (positions, slots) = torch.randperm(6).view(2, 3), torch.zeros(2, 4, dtype=torch.int64)
    queries, keys, cached = torch.tensor([0, 1, 2]), torch.tensor([0, 0, 0]), torch.tensor([0, 0])
    (key_cache, value_cache), (key, value), out = caches, new, tuple(context)
    gpu.executing, gpu.api.capturing = False, True
    for _ in range(2):  # first calls, then relaunches
        with Untouched() if gpu.launches else contextlib.nullcontext():
            gpu.launches.clear()
            launch.ragged_range(queries, 4, starts=cached, check=False, out=positions)
            launch.slot_mapping(table, positions, queries, 4, check=False, out=slots)
            launch.scatter_kv_cache(key, value, key_cache, value_cache, slots, check=False)
            launch.gather_kv_cache(key_cache, value_cache, table, keys, 24, check=False, out=out)
    assert gpu.timed == 0 and len(gpu.launches) == 4
    for waiting in (
        lambda: launch.ragged_range(queries), lambda: launch.slot_mapping(table, positions, queries, 4, check=True),
        lambda: launch.scatter_kv_cache(key, None, key_cache, None, slots, check=True),
        lambda: launch.gather_kv_cache(key_cache, None, table, keys),
        lambda: launch.gather_rows(key, slots, check=True),
    ):
        with pytest.raises(ValueError, match="graph capture forbids"):
            waiting()

    history = torch.randn(2, 2, 6, 8)  # of keys and values, for each sequence
    for step in range(6):
        new[:, :2], cached[:], keys[:] = history[:, :, step], step, torch.arange(3) * (step + 1)
        for launched in gpu.launches:
            launched.execute()
        assert torch.equal(context[:, :2 * step + 2], history[:, :, :step + 1].flatten(1, 2))


@pytest.mark.parametrize("workload", BATCHED.values(), ids=BATCHED)
@pytest.mark.long
def test_batch_sizes_1_to_300_need_few_variants_and_tuning_runs(gpu, workload):
    gpu.executing, variants = False, set()
    for batch in range(1, 301):
        workload(batch)
        variants |= {launched.compiled.hash for launched in gpu.launches}
        gpu.launches.clear()
    assert 1 <= len(variants) <= 12 and len(winners._known) <= 4
    assert len(variants) + len(winners._known) <= 12


def masks(dtype):
    mask = torch.empty(512, 512, dtype=dtype)
    for n in range(1, 301):
        launch.slice_v3(mask, (0, 0), (n, n))


def crops(dtype, *batch, shortest=8):
    images = torch.empty(*batch, 512, 512, dtype=dtype)
    for size in torch.randint(shortest, 513, (300, 2)).tolist():
        corner = [int(torch.randint(513 - length, ())) for length in size]
        launch.slice_v3(images, [0] * len(batch) + corner, [*batch, *size])


@pytest.mark.parametrize("calls", [
    lambda: masks(torch.bool), lambda: masks(torch.float32), lambda: crops(torch.uint8, 3),
    lambda: crops(torch.float32, 3), lambda: crops(torch.half, 32, 3, shortest=64),
], ids=["bool masks", "float masks", "an image", "a float image", "a batch"])
@pytest.mark.long
def test_300_boxes_need_few_variants(gpu, monkeypatch, calls):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")
    gpu.executing, variants = False, set()
    monkeypatch.setattr(triton.runtime.driver.active, "on_launch", lambda call: variants.add(call.compiled.hash))
    calls()
    assert 1 <= len(variants) <= 12


def test_a_relaunch_calls_the_hooks_of_tritons_profiler(launches, monkeypatch):
    seen, x = [], torch.arange(5)
    launch.roll(x, 1)
    monkeypatch.setattr(triton.knobs.runtime.launch_enter_hook, "calls", [lambda data: seen.append(data.get()["name"])])
    assert launch.roll(x, 1).tolist() == [4, 0, 1, 2, 3] and seen == ["roll_kernel"]
