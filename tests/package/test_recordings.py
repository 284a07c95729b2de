"""A recording is safe to ship, and a failed run loses no earlier one."""

import json
import stat

import pytest
import torch

from tests.commands import FORMATS, run
from tilemove import launch
from tilemove.perf.bench import replay

pytestmark = pytest.mark.parametrize("path", ["torch"], indirect=True)
CPU = torch.device("cpu")


def record(file, tokens):
    with launch.record(file):
        launch.gather_rows(torch.zeros(50257, 2), torch.tensor(tokens))
        launch.scatter_rows(torch.zeros(50257, 2), torch.tensor(tokens), torch.zeros(len(tokens), 2))
    return file.read_text()


@pytest.mark.parametrize(("first", "second"), [([40001, 318, 9906], [33000, 17, 12345]), ([40001], [50000])])
def test_different_texts_give_the_same_recording(tmp_path, first, second):
    assert record(tmp_path / "first", first) == record(tmp_path / "second", second)
    assert [len(replay.bound(call, CPU).keywords["index"]) for call in replay.load(tmp_path / "first")] == [
        len(first)
    ] * 2


def test_a_private_file_stays_private(tmp_path):
    (file := tmp_path / "calls.json").touch(0o600)
    record(file, [1])
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("calls", [0, 1])
def test_a_failed_run_leaves_the_earlier_recording(tmp_path, calls):
    earlier = record(file := tmp_path / "calls.json", [1])
    with pytest.raises(ZeroDivisionError), launch.record(file):
        for _ in range(calls):
            launch.roll(torch.zeros(3), 1)
        raise ZeroDivisionError
    assert file.read_text() == earlier


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_version_replays_also_with_sorted_keys(tmp_path, version):
    content = json.loads((FORMATS / f"calls-v{version}.json").read_text())
    (file := tmp_path / "sorted.json").write_text(json.dumps(content, sort_keys=True))
    calls = replay.load(file)
    for call in calls:
        replay.bound(call, CPU)()
    assert content["version"] == version and len(calls) == len(content["calls"]) > 0


@pytest.mark.parametrize("name", ["$HOST_$RANK", "cost $5 vs $6", "a|b"])
def test_a_cases_name_is_shown_as_typed(tmp_path, capsys, name):
    import matplotlib

    results = json.loads((FORMATS / "sweep-v3.json").read_text())
    results["cases"][0]["case"] = name
    (file := tmp_path / "sweep.json").write_text(json.dumps(results))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        code, shown = run(capsys, "show", file, "--plot", tmp_path / "plot.svg")
    widths = {line.replace(r"\|", "").count("|") for line in shown.splitlines() if line.startswith("|")}
    assert code == 0 and len(widths) == 1 and f">{name}<" in (tmp_path / "plot.svg").read_text()
