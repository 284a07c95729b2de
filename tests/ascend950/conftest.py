import pytest

from tests.ascend950 import compiler, standin


@pytest.fixture(scope="session", autouse=True)
def tools_and_own_cache(tmp_path_factory):
    """A kernel from an earlier run's cache would hide a change to the compiler, or to how its code is run."""
    compiler.require_tools()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        for name in ("TILEMOVE_KERNELS", "TRITON_INTERPRET"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def simt(request, monkeypatch):
    """A 950 under TILEMOVE_KERNELS=simt. The host reads no values, so kernels must report the bad ones."""
    monkeypatch.setenv("TILEMOVE_KERNELS", "simt")
    with standin.installed(release=getattr(request, "param", "newest")) as host, standin.with_fields(as_device=True):
        yield host
