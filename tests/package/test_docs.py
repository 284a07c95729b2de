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
from tilemove import launch, perf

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


def docstring_section(function, heading):
    """Return the indented text under a heading such as `Args:`, or nothing."""
    found = re.search(rf"^{heading}:\n((?: {{4}}.*\n)+)", inspect.getdoc(function) + "\n", re.MULTILINE)
    return found[1] if found else ""


@pytest.mark.parametrize(("package", "name"), [
    pytest.param(package, name, id=name) for package in (launch, perf) for name in package.__all__
])
def test_each_public_function_has_args_returns_and_raises(package, name):
    function = getattr(package, name)
    entries = re.findall(r"^ {4}([\w*, ]+):", docstring_section(function, "Args"), re.MULTILINE)
    described = [parameter for entry in entries for parameter in re.findall(r"\w+", entry)]
    assert sorted(described) == sorted(inspect.signature(function).parameters)
    assert docstring_section(function, "Returns") and docstring_section(function, "Raises")


def test_the_kernel_in_the_readme_is_the_real_one():
    blocks = re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    quoted = [part.strip() for block in blocks if "_kernel(" in block for part in block.split("\n\n\n")]
    sources = [path.read_text() for path in ROOT.glob("triton_kernels/simt/*.py")]
    assert quoted and [part for part in quoted if not any(f"\n{part}\n" in source for source in sources)] == []


TRY_THE_NEW_OPERATOR = """
import importlib, sys, torch
from tests import support
from tilemove.launch._runtime import backends
for package in ("launch", "launch._contracts", "triton_kernels.simt"):
    importlib.import_module(f"tilemove.{package}").__path__.append(f"{sys.argv[1]}/{package.replace('.', '/')}")
from tilemove.launch._shift_rows import shift_rows

def oracle(x, shift):
    return torch.stack([x[i - shift] if 0 <= i - shift < len(x) else x[0] * 0 for i in range(len(x))])

paths = [backends.TORCH]
if not support.ASCEND_TRITON:  # it has no usable interpreter
    from tilemove.launch._tiling.simt.rows import KERNELS
    from tilemove.triton_kernels.simt.shift_rows import shift_rows_kernel
    KERNELS["shift_rows"] = shift_rows_kernel
    paths.append(support.interpreter())
for backend in paths:
    backends.force(backend)
    for rows, shift in ((9, 2), (12, -3), (11, 4), (5, 2**70)):
        ours, theirs = support.bound(shift_rows, oracle, shift)
        support.check_move(ours, theirs, (rows, 3, 5), torch.bfloat16, "transposed", "padded")
    support.check_gradient(*support.bound(shift_rows, oracle, 2), (7, 3))
"""


def test_the_operator_that_the_manual_adds(tmp_path):
    files = re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/adding.md").read_text(), re.DOTALL)
    for name, source in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    subprocess.run([sys.executable, "-c", TRY_THE_NEW_OPERATOR, tmp_path], cwd=ROOT, check=True)


def anchors(page):
    """Return the names by which a link reaches each heading of a page."""
    headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links, broken = 0, []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "figures/README.md"]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"]\(([^)#:]*)(?:#([^)]+))?\)", prose):
            links, target = links + 1, page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert links and broken == []


@pytest.mark.parametrize("page", pages.NAMES)
def test_no_table_or_plot_is_stale(page):
    """It fails too for a case with no figure. Other tests hold the stored modelled times to the code."""
    assert (ROOT / page).read_text() == pages.rewritten(page), "run `python -m figures`"
