"""`perf.measure`, `perf.write_csv` and the sweep scripts."""

import csv
import importlib
import sys

import pytest
import torch
import triton

from tests import modelled
from tests.commands import FORMATS, run
from tests.support import HOME, LONG
from tilemove import launch, perf
from tilemove.launch._runtime import backends
from tilemove.perf import ops
from tilemove.perf.bench import sweep_results
from tilemove.perf.bench.observing import Observed
from tilemove.perf.cases.workload import Workload
from tilemove.triton_kernels.simt.roll import roll_kernel

unpriced_poison = modelled.unpriced_poison
pytestmark = pytest.mark.skipif(HOME.type != "cpu", reason="these are for a host with no accelerator")
COLUMNS = "provider op kernel config us us_p10 us_p90 bytes gb_s over_copy source device correct".split()  # noqa: SIM905
X = torch.arange(64 * 40.0).view(64, 40)


@pytest.fixture(autouse=True)
def no_device():
    with backends.forced(None):
        yield


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_with_no_device_it_times_plain_torch_and_a_wrong_peer_has_no_time():
    peers = {"torch": lambda: X.roll(3, 1), "wrong": lambda: X.roll(2, 1)}
    ours, right, wrong = rows = perf.measure(lambda: launch.roll(X, 3, 1), peers=peers, n=64)
    assert [list(row) for row in rows] == [["n", *COLUMNS]] * 3
    assert (ours["provider"], ours["op"], ours["kernel"], ours["bytes"]) == (
        "tilemove",
        "roll",
        "plain torch",
        2 * X.nbytes,
    )
    assert ours["source"] == "measured" and "plain torch" in ours["device"]
    assert ours["gb_s"] == pytest.approx(ours["bytes"] / ours["us"] / 1e3) and right["us_p10"] <= right["us_p90"]
    assert [row["correct"] for row in rows] == [True, True, False] and wrong["us"] is wrong["over_copy"] is None


def test_our_wrong_result_has_no_time():
    with backends.forced(backends.Backend("idle", backends.SIMT, interpret=lambda *args: None)):
        (row,) = perf.measure(lambda: launch.roll(X, 3, 1))
    assert (row["correct"], row["us"], row["kernel"]) == (False, None, "simt.roll.roll_kernel")


@pytest.mark.parametrize("model", [None, "sm90"])
def test_written_tensors_are_left_as_after_one_call(model):
    tokens, positions, slots = torch.zeros(3, 2, dtype=torch.int64)
    lengths, table, sampled = torch.tensor([3, 6]), torch.tensor([[5, 2], [7, 3]]), torch.tensor([40, 41])
    (row,) = perf.measure(
        lambda: launch.advance_step(tokens, sampled, positions, lengths, slots, table, 2, 2, 4), model=model
    )
    assert row["correct"] and (lengths.tolist(), slots.tolist()) == ([4, 7], [23, 14])


def test_a_modelled_row_is_what_inspect_gives():
    from tilemove.perf.inspection import reporting

    report = reporting.report(ops.KINDS["roll"]("", X.shape, X.dtype, {"shifts": 3, "dims": 1}), "sm90")
    (row,) = perf.measure(lambda: launch.roll(X, 3, 1), peers={"torch": lambda: X.roll(3, 1)}, model="sm90")
    assert (row["us"], row["source"], row["device"], row["correct"]) == (
        report["modelled_us"],
        "modelled",
        "H100",
        True,
    )
    assert [(row["kernel"], row["config"])] == [(kernel["name"], kernel["config"]) for kernel in report["kernels"]]


@pytest.mark.loses_configs
def test_all_configs_have_a_row_each():
    given = [triton.Config({"ROWS": rows, "COLUMNS": 64}) for rows in (32, 3, 1)]
    with launch.configs(roll_kernel, given):
        rows = perf.measure(lambda: launch.roll(X, 3, 1), all_configs=True, model="sm90")
    assert [(row["config"], row["correct"], row["us"] is None) for row in rows] == [
        ("ROWS=32 COLUMNS=64", True, False), ("ROWS=3 COLUMNS=64", None, True), ("ROWS=1 COLUMNS=64", True, False),
    ]


@pytest.mark.parametrize("op", ["roll", "slice_v3", "trttp", "feeds_repeat", "cat", "scatter_kv_cache", "gather_rows"])
def test_bytes_are_the_sweeps(op):
    case = next(case for case in ops.FORWARD if case.op == op and case.demo).shrunk(1 << 16)
    workload = Workload(case, torch.device("cpu"))
    assert Observed(workload.bind(workload.ours())).nbytes == pytest.approx(case.traffic(), rel=0.02)


@pytest.mark.parametrize(("call", "keywords", "error", "message"), [
    (X.clone, {}, ValueError, "reached no operator"), (X, {}, TypeError, "must be a function"),
    (pytest.fail, {"model": "a100"}, ValueError, "model must be one of"),
    (pytest.fail, {"peers": {"torch": X}}, TypeError, "peers must be"), (pytest.fail, {"us": 3}, ValueError, "'us'"),
    (lambda: launch.roll(X, 1).shape, {}, ValueError, "must return its result"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusals(call, keywords, error, message):
    with pytest.raises(error, match=message):
        perf.measure(call, **keywords)


def test_text_stays_text_in_a_csv(tmp_path):
    texts = ["=1+1", "+x", "-x", "@sum", " =1", 'a,"b"\nc', "µs"]
    perf.write_csv([{"note": text, "n": -3} for text in texts] + [{"=key": None}], path := tmp_path / "rows.csv")
    *rows, last = read(path)
    assert [row["note"] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert {row["n"] for row in rows} == {"-3"} and last == {"note": "", "n": "", "'=key": ""}
    for bad, error in (([3], TypeError), ([{}], ValueError)):
        with pytest.raises(error):
            perf.write_csv(bad, path if error is TypeError else tmp_path / "absent" / "rows.csv")
    assert len(read(path)) == 8


def test_a_sweep_writes_the_same_rows(tmp_path, capsys):
    command = "sweep", "--quick", "--op", "roll", "--shape", "8,8", "--args", "shifts=1, dims=0"
    assert run(capsys, *command, "--output", tmp_path / "mine.csv")[0] == 0
    ours, eager = read(tmp_path / "mine.csv")
    assert list(ours)[3:] == COLUMNS and (ours["kernel"], ours["correct"]) == ("simt.roll.roll_kernel", "True")
    assert eager["provider"] == "eager" and float(eager["us"]) > 0 and (tmp_path / "mine.png").exists()
    old = sweep_results.load(FORMATS / "sweep-v1.json")
    assert [row["case"] for row in sweep_results.flat_rows(old) if row["provider"] == "tilemove"] == [
        case["case"] for case in old["cases"]
    ]


def script(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    module = importlib.import_module(f"tilemove.perf.scripts.{name}")
    return module.walk(name, "size", [2, 3], module.calls)


@LONG
@pytest.mark.loses_configs
@pytest.mark.parametrize("name", ["advance_step", "strttp", "feeds_repeat", "slice_v3", "roll"])
def test_each_script_writes_a_csv_and_a_plot(monkeypatch, tmp_path, name):
    module = importlib.import_module(f"tilemove.perf.scripts.{name}")
    ours, torchs = module.calls(3, torch.device("cpu"))
    assert [row["correct"] for row in perf.measure(ours, peers={"torch": torchs})] == [True, True]
    kernel = getattr(importlib.import_module(f"tilemove.triton_kernels.simt.{name}"), f"{name}_kernel")
    with launch.configs(kernel, kernel.configs[:2]):
        assert script(monkeypatch, name, "--model", "sm90", "--output", tmp_path / "rows.csv") == 0
    rows = read(tmp_path / "rows.csv")
    assert [(row["size"], row["source"], row["correct"]) for row in rows] == [(n, "modelled", "True") for n in "2233"]
    assert (tmp_path / "rows.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("arguments", "message"), [
    ([], "name one to model"), (["--model", "tpu"], "invalid choice"),
    (["--model", "sm90", "--output", "absent/rows.csv"], "cannot write to"),
])
def test_a_script_refuses_bad_input_before_any_work(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(perf, "measure", pytest.fail)
    with pytest.raises(SystemExit):
        script(monkeypatch, "roll", *arguments)
    assert message in capsys.readouterr().err


def test_an_interrupted_script_keeps_its_rows(monkeypatch, tmp_path, capsys):
    def measure(call, size, **options):
        if size == 3:
            raise KeyboardInterrupt
        return [{"size": size}]

    monkeypatch.setattr(perf, "measure", measure)
    assert script(monkeypatch, "roll", "--model", "sm90", "--output", tmp_path / "rows.csv") == 130
    assert read(tmp_path / "rows.csv") == [{"size": "2"}] and "[2/2] size = 3" in capsys.readouterr().err
