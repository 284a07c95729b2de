"""Tuning on one machine for many: `tilemove winners`, and `launch.record` with `tilemove tune --replay`."""

import json
import multiprocessing
import os
import threading

import numpy
import pytest
import torch

from tests.commands import FORMATS, run
from tests.gpu.processes import new_process, roll
from tests.oracles import advance_step as decoding
from tests.samples import PROGRAMS
from tests.support import half
from tilemove import launch
from tilemove.launch._runtime import backends, winners
from tilemove.perf.bench import replay


def test_list_export_import_and_clear(gpu, capsys, tmp_path_factory, monkeypatch):
    gpu.executing, file = False, tmp_path_factory.mktemp("shipped") / "winners.json"
    assert run(capsys, "winners") == (0, "nothing has been tuned\n")
    roll()
    cells = [cell.strip() for cell in run(capsys, "winners")[1].splitlines()[2].split("|")[1:-1]]
    assert cells[:5] == ["sm90, offline", "simt.roll.roll_kernel", "medium", "int64 int64", "ROWS=8 COLUMNS=256"]
    assert cells[5].count("ROWS=") == 3 and cells[6] == "current"
    assert run(capsys, "winners", "--export", file) == (0, f"wrote 1 entries to {file}\n")

    gpu.winners = tmp_path_factory.mktemp("another machine")
    assert run(capsys, "winners", "--import", file)[1].startswith("imported 1 entries\n")
    new_process(gpu)
    roll()
    roll(columns=1023)  # a kind that the file lacks
    assert gpu.timed == 0 and [launched.args["COLUMNS"] for launched in gpu.launches[-2:]] == [256, 1024]
    assert "nothing tunes here" in run(capsys, "winners")[1]
    with monkeypatch.context() as scope:
        scope.setenv("TILEMOVE_AUTOTUNE", "1")
        roll(rows=301, columns=1023)
    assert gpu.timed == 3

    assert run(capsys, "winners", "--clear")[1].startswith("removed 3 entries")
    new_process(gpu)
    roll()
    assert gpu.timed == 3


def test_stored_results_of_each_format_are_listed_and_read(gpu, capsys):
    entries = [json.loads((FORMATS / f"winner-v{version}.json").read_text()) for version in (1, 2, 3)]
    for entry in entries:
        winners.store(entry)
        winners._known.clear()
        assert winners.recall(entry["key"]) == entry["tiling"]
    code, shown = run(capsys, "winners")
    (old,) = (line for line in shown.splitlines() if "strided_copy" in line)
    assert code == 0 and "medium" in old and "not kept" in old and "stale" in old and "gpu-4096B-4w" in shown
    assert run(capsys, "winners", "--import", FORMATS / "winners-v1.json")[1].startswith("imported 2 entries, of which")


@pytest.mark.parametrize(("damage", "message"), [
    (lambda file: file.pop("winners"), "lacks winners"), (lambda file: file.update(version=7), "format version 7"),
    (lambda file: file["winners"][1].update(key="[]"), "is damaged"),
    (lambda file: file["winners"][1].update(tiling=None), "names the config None"),
])
def test_a_damaged_file_imports_nothing(gpu, capsys, tmp_path_factory, damage, message):
    content, file = json.loads((FORMATS / "winners-v1.json").read_text()), tmp_path_factory.mktemp("shipped") / "file"
    damage(content)
    file.write_text(json.dumps(content))
    code, shown = run(capsys, "winners", "--import", file)
    assert code == 2 and message in shown and not winners.files()


def variants(gpu):
    found = {launched.compiled.hash for launched in gpu.launches}
    gpu.launches.clear()
    return found


def strided_int32_step():
    tensors = {name: tensor.int() for name, tensor in decoding.values(9).items()}
    tensors |= {name: tensors[name].repeat_interleave(2)[::2] for name in decoding.STATE}
    launch.advance_step(**tensors, num_seqs=9, num_queries=9, block_size=4)


@pytest.mark.parametrize(("arguments", "call"), [
    ("--op advance_step --shape 9,8 --args int32=True,state_stride=2,block_size=4", strided_int32_step),
    (
        "--op roll --shape 9,8 --args shifts=1,dims=0,strides=(20,2),offset=1",
        lambda: launch.roll(half(9, 20)[:, 1:17:2], 1, 0),
    ),
    (
        "--op gather_rows --shape 9,8 --args index_dtype='int32' --backward",
        lambda: launch.gather_rows(half(9, 8).requires_grad_(), torch.arange(9).int()).backward(half(9, 8)),
    ),
], ids=["int32 state", "strides", "gradient"])
def test_tune_compiles_the_variants_of_a_real_call(gpu, capsys, monkeypatch, arguments, call):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")
    gpu.executing = False
    assert run(capsys, "tune", *arguments.split())[0] == 0
    tuned = variants(gpu)
    call()
    assert tuned and variants(gpu) == tuned


def serve():
    """Direct calls, gradients, a compiled function, `enable` and another thread."""
    x = torch.ones(300, 1024, requires_grad=True)
    launch.feeds_repeat(x, torch.full((300,), 2), 700, check=False).sum().backward()
    launch.roll(x.detach()[:, 1:], numpy.int64(3), torch.tensor([1]), fill=1.5, out=torch.empty(1023, 300).mT)
    torch.compile(lambda x: launch.trttp(x[:9, :9]), backend="aot_eager")(x.detach())
    with launch.enable():
        x.detach().flip(0).roll(1, 0)
    thread = threading.Thread(target=launch.ragged_range, args=(torch.tensor([0, 2, 9]),))
    thread.start()
    thread.join()


def test_a_replay_warms_up_exactly_what_the_run_uses(gpu, capsys, tmp_path_factory):
    gpu.executing, file = False, tmp_path_factory.mktemp("recorded") / "calls.json"
    with launch.record(file):
        serve()
        serve()
    used, tuned = variants(gpu), set(winners._known)
    assert len(json.loads(file.read_text())["calls"]) == 7 and len(tuned) >= 3

    run(capsys, "winners", "--clear")
    new_process(gpu)
    code, shown = run(capsys, "tune", "--replay", file)
    assert code == 0 and shown.count("won among") == len(tuned) and "replayed 7 calls" in shown
    assert variants(gpu) == used and set(winners._known) == tuned
    new_process(gpu)
    serve()
    assert gpu.timed == 0


def test_every_operators_calls_can_be_recorded_and_replayed(tmp_path):
    def record_into(name, calls):
        with launch.record(tmp_path / name):
            for call in calls:
                call()
        layouts_only = {"object_hook": lambda found: found | {"summary": None} if "strides" in found else found}
        return json.loads((tmp_path / name).read_text(), **layouts_only)["calls"]

    with backends.forced(backends.TORCH):
        first = record_into("first", [lambda p=p: p.ours(*p.inputs(3)) for p in PROGRAMS.values()])
        loaded = replay.load(tmp_path / "first")
        again = record_into("again", [replay.bound(call, torch.device("cpu")) for call in loaded])
        for call in (call for version in (1, 2, 3) for call in replay.load(FORMATS / f"calls-v{version}.json")):
            replay.bound(call, torch.device("cpu"))()
    assert again == first and {call["launcher"] for call in first} >= {"advance_step", "scatter_kv_cache", "roll"}


def test_a_recording_outlives_an_error_and_a_bad_path_is_refused_at_once(tmp_path):
    with pytest.raises(IndexError), launch.record(tmp_path / "calls.json"):
        launch.roll(torch.zeros(3), 1, 0)
        launch.roll(torch.zeros(3), 1, 5)
    assert len(replay.load(tmp_path / "calls.json")) == 1
    with pytest.raises(ValueError, match="cannot write to"), launch.record(tmp_path / "absent" / "calls.json"):
        pytest.fail("the block ran")


def test_ranks_that_record_to_one_path_keep_each_others_calls_and_replace_an_earlier_runs(tmp_path):
    file, context = tmp_path / "calls.json", multiprocessing.get_context("fork")
    together = context.Barrier(4)

    def rank(length):
        with launch.record(file):
            launch.roll(torch.zeros(length), 1)
            launch.roll(torch.zeros(9), 1)
            together.wait(60)

    with backends.forced(backends.TORCH):
        with launch.record(file):
            launch.roll(torch.zeros(77), 1)
        ranks = [context.Process(target=rank, args=(length,)) for length in (1, 2, 3, 4)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        assert [process.exitcode for process in ranks] == [0] * 4
        assert sorted(len(replay.bound(call, torch.device("cpu"))()) for call in replay.load(file)) == [1, 2, 3, 4, 9]


def record_nothing(capsys, path):
    with launch.record(path):
        pass


@pytest.mark.parametrize("write", [lambda capsys, path: run(capsys, "winners", "--export", path), record_nothing])
def test_a_link_and_a_pipe_are_written_through(gpu, capsys, tmp_path_factory, write):
    folder = tmp_path_factory.mktemp("out")
    (folder / "link").symlink_to("file")
    os.mkfifo(folder / "pipe")
    with open(os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for name in ("link", "pipe"):
            write(capsys, folder / name)
        assert json.loads(reader.read()) == json.loads((folder / "file").read_bytes())
    assert (folder / "link").is_symlink() and (folder / "pipe").is_fifo()


def test_a_replay_prints_a_line_for_each_variant_and_not_for_each_call(gpu, capsys, tmp_path_factory, monkeypatch):
    gpu.executing, file = False, tmp_path_factory.mktemp("recorded") / "calls.json"
    with launch.record(file), backends.forced(backends.TORCH):
        for length in range(1, 200):
            launch.roll(torch.zeros(length, dtype=torch.int16), 1)
    monkeypatch.setattr("tilemove.launch._runtime.variants._logged", set())
    *lines, last = run(capsys, "tune", "--replay", file)[1].splitlines()
    assert len(lines) == len(variants(gpu)) < 5 and all("simt.roll.roll_kernel" in line for line in lines)
    assert last.startswith("replayed 199 calls")


def test_an_exhaustive_winner_serves_later_processes(gpu, capsys, monkeypatch):
    from tilemove.triton_kernels.simt.roll import roll_kernel

    monkeypatch.setattr(roll_kernel, "configs", roll_kernel.configs[1:6])
    gpu.executing = False
    roll()
    new_process(gpu)
    arguments = ["--op", "roll", "--shape", "300,1024", "--dtype", "float32", "--args", "shifts=8, dims=1"]
    assert run(capsys, "tune", "--exhaustive", *arguments)[0] == 0 and gpu.timed == 5
    new_process(gpu)
    with launch.explain() as launches:
        roll()
    assert gpu.timed == 0 and (launches[0].origin, launches[0].config_text) == ("stored", "ROWS=2 COLUMNS=1024")
    assert run(capsys, "winners")[1].count("| current") == 1
    monkeypatch.setattr(roll_kernel, "configs", roll_kernel.configs[1:])
    assert "stale: the configs have changed" in run(capsys, "winners")[1]
