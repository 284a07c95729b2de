import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from figures import pages
from tests.support import device
from tilemove import launch

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/reference.md", "docs/pytorch.md"])
def test_examples_in_the_manual(page):
    text = (ROOT / page).read_text().replace("```", "")
    with device():
        result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page, page, 0))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("name", launch.__all__)
def test_each_launcher_is_documented_with_a_working_example(name):
    function = getattr(launch, name)
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    signature = str(inspect.Signature(bare)).replace("'", '"')
    assert function.__name__ + signature in " ".join((ROOT / "docs/reference.md").read_text().split())
    example = doctest.DocTestParser().get_doctest(function.__doc__, {**vars(launch), "torch": torch}, name, name, 0)
    with torch.device(device()):
        result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


TRY_THE_NEW_OPERATOR = """
import importlib, sys, torch
from tests import support
from tilemove.launch._runtime import backends
for package in ("launch", "launch._contracts", "triton_kernels"):
    importlib.import_module(f"tilemove.{package}").__path__.append(f"{sys.argv[1]}/{package.replace('.', '/')}")
from tilemove.launch._shift_rows import shift_rows

def oracle(x, shift, fill=0):
    filled = torch.full_like(x[0], fill)
    return torch.stack([x[i - shift] if 0 <= i - shift < len(x) else filled for i in range(len(x))])

for backend in (backends.TORCH, support.interpreter(), support.interpreter(support.ASCEND)):
    backends.force(backend)
    for rows, shift in ((9, 2), (12, -3), (11, 4), (5, 2**70)):
        ours, theirs = support.bound(shift_rows, oracle, shift)
        support.check_move(ours, theirs, (rows, 3, 5), torch.bfloat16, "transposed", "padded")
        x = torch.randn(rows, 4)
        assert torch.equal(shift_rows(x, shift, fill=1.5), oracle(x, shift, 1.5))
    support.check_gradient(*support.bound(shift_rows, oracle, 2), (7, 3))
"""


def test_the_operator_that_the_manual_adds(tmp_path):
    files = re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/adding.md").read_text(), re.DOTALL)
    for name, source in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    subprocess.run([sys.executable, "-c", TRY_THE_NEW_OPERATOR, tmp_path], cwd=ROOT, check=True)


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"]\(([^)#:]+)[#)]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


@pytest.mark.parametrize("page", pages.NAMES)
def test_no_table_or_plot_is_stale(page):
    """It fails too for a case with no figure. Other tests hold the stored modelled times to the code."""
    assert (ROOT / page).read_text() == pages.rewritten(page), "run `python -m figures`"
