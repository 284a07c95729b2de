"""Installing tilemove leaves a host's Triton alone, and a wrong or missing Triton gets that host's remedy."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from packaging.requirements import Requirement

from tilemove.launch._runtime import backends, installation

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ELSEWHERE = 'Run `pip install "triton>=3.6"`'
ASCEND = "pip uninstall -y triton triton-ascend && pip install triton-ascend=="


def test_only_the_extras_for_other_hosts_bring_a_triton():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    groups = {"": project["dependencies"], **project["optional-dependencies"]}
    risky = {"triton", "triton-ascend", "torch-npu"}  # torch_npu pins a torch, which may pin a triton
    brought = {
        extra: risky & {Requirement(line).name.replace("_", "-") for line in lines} for extra, lines in groups.items()
    }
    assert brought == {"": set(), "npu": set(), "perf": set(), "triton": {"triton"}, "dev": {"triton"}}


@pytest.fixture
def host(monkeypatch):
    def having(packages, origin="triton/__init__.py"):
        spec = SimpleNamespace(origin=origin) if {"triton", "triton-ascend"} & set(packages) else None
        monkeypatch.setattr(installation, "version", packages.get)
        monkeypatch.setattr(installation, "find_spec", lambda name: spec)

    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    return having


@pytest.mark.parametrize(("triton", "ascend", "refused"), [
    ("3.6.0", None, False), ("3.10.0+git1a2b", None, False), ("3.5.1", None, True),
    (None, "3.2.0", False), ("3.6.0", "3.2.0", True), ("3.2.0", "3.2.0.dev20260322", True),
    ("3.2.0", "3.2.1", False), ("3.5.0", "3.2.1", False), ("3.5.0", "3.2.2", False), ("3.6.0", "3.6.0", False),
    ("3.6.0", "3.6.0+dev20261215", False),
])
def test_which_tritons_are_refused(host, triton, ascend, refused):
    host({"triton": triton, "triton-ascend": ascend})
    if refused:
        with pytest.raises(ImportError, match=f"triton {triton} "):
            installation.require_triton()
    else:
        assert installation.require_triton() is None


@pytest.mark.parametrize(("packages", "origin", "remedy"), [
    ({}, None, ELSEWHERE),
    ({"triton": "3.3.1"}, "__init__.py", ELSEWHERE),
    ({"torch_npu": "2.9.0"}, None, ASCEND + "VERSION`. CANN 8.5 takes 3.2.0"),
    ({"torch_npu": "2.9.0", "triton": "3.2.0"}, "__init__.py", ASCEND + "VERSION`"),
    ({"triton-ascend": "3.2.2"}, None, ASCEND + "3.2.2`"),  # what `pip uninstall triton` leaves
    ({"triton-ascend": "3.6.0+dev20261215"}, None, "CANN 9.2 the 3.6.0 build that vllm-ascend pins"),
    ({"triton-ascend": "3.2.0", "triton": "3.6.0"}, "__init__.py", ASCEND + "3.2.0`"),
])
def test_the_remedy_suits_the_host(host, packages, origin, remedy):
    host(packages, origin)
    with pytest.raises(ImportError) as caught:
        installation.require_triton()
    assert remedy in str(caught.value) and (ELSEWHERE in str(caught.value)) != (ASCEND in str(caught.value))


def test_cann_alone_marks_an_ascend_host(host, monkeypatch):
    host({})
    monkeypatch.setenv("ASCEND_HOME_PATH", "cann")
    with pytest.raises(ImportError, match=ASCEND):
        installation.require_triton()


def test_an_accelerator_with_no_triton_gets_the_remedy_and_not_the_torch_forms(host):
    host({})
    with pytest.raises(ImportError, match="Triton is not installed"):
        backends._detect.__wrapped__(torch.device("cuda", 0))
