import doctest
import inspect
import re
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


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"]\(([^)#:]+)[#)]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


@pytest.mark.parametrize("page", pages.NAMES)
def test_no_table_or_plot_is_stale(page):
    """It fails too for a case with no figure. Other tests hold the stored modelled times to the code."""
    assert (ROOT / page).read_text() == pages.rewritten(page), "run `python -m figures`"
