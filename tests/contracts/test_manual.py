"""The examples of the manual that run kernels, as they stand there, under either Triton."""

import contextlib
import csv
import re
import shlex

import pytest
import torch
import triton

from tests.commands import ROOT, python, run
from tests.support import ASCEND_TRITON, HOME, LONG
from tilemove import launch
from tilemove.launch._runtime import winners
from tilemove.perf import _measure

FIVE = ["roll", "slice_v3", "strttp", "feeds_repeat", "advance_step"]
FOLDER, OTHER_FOLDER = ("ascend", "simt") if ASCEND_TRITON else ("simt", "ascend")
in_an_emulator = pytest.mark.skipif(HOME.type != "cpu", reason="an emulator cannot replace a device's driver")


def blocks(page, language, *titles):
    """Return the code blocks of the sections with these titles."""
    text = (ROOT / "docs" / page).read_text()
    sections = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", text, re.DOTALL | re.MULTILINE))
    return re.findall(rf"```{language}\n(.*?)```", "".join(sections[title] for title in titles), re.DOTALL)


def kernel_examples(*titles):
    return "\n".join(code for code in blocks("kernels.md", "python", *titles) if f".{OTHER_FOLDER}." not in code)


@pytest.mark.parametrize("name", FIVE)
def test_each_kernel_has_an_example_with_no_launcher(name):
    source = kernel_examples(name)
    assert f"from tilemove.triton_kernels.{FOLDER}.{name} import {name}_kernel" in source
    assert f"{name}_kernel[" in source and "assert torch.equal(" in source and "launch." not in source


def test_the_kernels_launch_as_the_manual_shows():
    source = kernel_examples("Launching a kernel", *FIVE)
    if ASCEND_TRITON or HOME.type == "cuda":
        exec(source, names := {})
        assert torch.equal(names["state"], names["after"])
        return
    find_fault = "from tilemove.launch._runtime.installation import interpreter_fault as fault; print(fault() or '')\n"
    result = python(find_fault + source, TRITON_INTERPRET="1")
    if fault := result.stdout.strip():
        pytest.skip(fault)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """An emulated device on which each config is timed as quicker than the last. Gives a function that replaces it."""
    falling, cache_manager = iter(range(1000, 0, -1)), winners.get_cache_manager

    def tuners_timer(call, quantiles, **options):
        call()
        return [next(falling)] * len(quantiles)

    def sweeps_timer(call, prepare):
        spread = dict.fromkeys(("p10", "median", "p90"), next(falling))
        return {"device_us": spread, "call_us": spread}

    def move_to(name):
        def own_cache(key):
            with monkeypatch.context() as scope:  # compiled kernels stay in the usual cache
                scope.setenv("TRITON_CACHE_DIR", str(tmp_path / name))
                return cache_manager(key)

        for field, value in {"get_cache_manager": own_cache, "_known": {}, "TUNED_HERE": set()}.items():
            monkeypatch.setattr(winners, field, value)

    with contextlib.ExitStack() as stack:
        if not ASCEND_TRITON:
            from tests.gpu import emulator  # Triton-Ascend has no NVIDIA backend to import

            stack.enter_context(emulator.running())
        monkeypatch.setattr(type(triton.runtime.driver.active), "get_benchmarker", lambda self: tuners_timer)
        monkeypatch.setattr(_measure, "Timer", lambda device: sweeps_timer)
        monkeypatch.delenv("TILEMOVE_AUTOTUNE")
        monkeypatch.chdir(tmp_path)
        move_to("tuning machine")
        yield move_to


@in_an_emulator
@pytest.mark.parametrize("folder", [pytest.param(FOLDER, marks=[] if ASCEND_TRITON else [LONG])])
def test_the_worked_example_of_tuning(folder, machine, capsys):
    (table,), (commands,) = (blocks("tuning.md", language, "A worked example") for language in ("text", "sh"))
    export, import_ = (shlex.split(line, comments=True)[1:] for line in commands.splitlines())
    first, *others = blocks("tuning.md", "python", "A worked example")
    exec(first, names := {})
    (entry,) = names["launches"]
    assert (entry.name, entry.origin) == (f"{folder}.roll.roll_kernel", "default")
    assert ASCEND_TRITON or capsys.readouterr().out == table

    with launch.configs(entry.kernel, None):  # the example's own calls last until this block ends
        exec("\n".join(others), names)
        mine, x = names["mine"], names["x"]
        assert [(each.config, each.origin) for each in names["tuned"] + names["pinned"]] == [
            (mine, "tuned"), (mine, "pinned"),
        ]
        with open("roll.csv") as file:
            rows = [(row["n"], row["provider"], row["config"], row["correct"]) for row in csv.DictReader(file)]
        ours = [("64", "tilemove", config, "True") for config in (entry.config_text, "ROWS=4 COLUMNS=512")]
        assert rows == [*ours, ("64", "torch", "", "True")]

        assert run(capsys, *export)[0] == 0
        machine("server")
        assert run(capsys, *import_)[0] == 0
        with launch.configs(entry.kernel, names["candidates"]), launch.explain() as served:
            assert torch.equal(launch.roll(x, 3, 0), x.roll(3, 0))
        assert [(each.config, each.origin) for each in served] == [(mine, "stored")]


TRY_THE_NEW_KERNEL = """
import importlib, torch
from tests import support
from tests.ascend import emulator, hivm
emulator.install()
emulator.observers.append(lambda run: hivm.check(run, hivm.VERSIONS[:1]))
for package in ("launch", "launch._contracts", "triton_kernels.ascend"):
    importlib.import_module(f"tilemove.{package}").__path__.append(f"{folder}/{package.replace('.', '/')}")
from tilemove.launch._shift_rows import shift_rows
from tilemove.launch._tiling.ascend.rows import KERNELS
from tilemove.triton_kernels.ascend.shift_rows import shift_rows_kernel
KERNELS["shift_rows"] = shift_rows_kernel, None

def oracle(x, shift):
    return torch.stack([x[i - shift] if 0 <= i - shift < len(x) else x[0] * 0 for i in range(len(x))])

for rows, shift, layout in ((90, 2, "padded"), (120, -31, "transposed"), (5, 2**70, "padded")):
    support.check_move(*support.bound(shift_rows, oracle, shift), (rows, 3, 5), torch.bfloat16, layout, "padded")
"""


@in_an_emulator
@pytest.mark.skipif(not ASCEND_TRITON, reason="tests/package/test_docs.py runs the kernel for GPUs")
def test_the_ascend_kernel_that_the_manual_adds(tmp_path):
    for source in blocks("adding.md", "python", "1. The contract", "2. The launcher", "3. The kernels"):
        file = tmp_path / source.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    result = python(f"folder = {str(tmp_path)!r}{TRY_THE_NEW_KERNEL}")
    assert result.returncode == 0, result.stderr
