import contextlib
from types import SimpleNamespace

import pytest

from tests.gpu import emulator
from tests.support import HOME
from tilemove.launch._runtime import winners
from tilemove.perf.inspection import offline


@pytest.fixture
def launches():
    if HOME.type != "cpu":
        pytest.skip("the emulator cannot replace a real GPU's driver")
    with emulator.running() as launches:
        yield launches


class FakeDevices:
    """What the launchers use of `torch.cuda`."""

    def __init__(self):
        self.current, self.capturing = 0, False

    def current_device(self):
        return self.current

    def is_current_stream_capturing(self):
        return self.capturing

    @contextlib.contextmanager
    def device(self, index):
        previous, self.current = self.current, index
        try:
            yield
        finally:
            self.current = previous


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Device 1 of a simulated sm_90 host: Triton's real compiler and autotuner, with the PTX run on a CPU.

    `executing = False` makes launches do nothing. Tuning is on, and its results go to `winners`.
    """
    state = SimpleNamespace(api=FakeDevices(), launches=[], devices=set(), executing=True, timed=0, winners=tmp_path)

    def on_launch(launched):
        state.launches.append(launched)
        state.devices.add(state.api.current)
        if state.executing:
            launched.execute()

    def ever_faster(call, **options):  # so the last config wins, which is never the default
        call()
        call()
        state.timed += 1
        return [-state.timed] * 3

    def cache_in_tmp_path(key, manager=winners.get_cache_manager):
        with monkeypatch.context() as scope:
            scope.setenv("TRITON_CACHE_DIR", str(state.winners))
            return manager(key)

    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setattr(winners, "_known", {})
    monkeypatch.setattr(winners, "get_cache_manager", cache_in_tmp_path)
    monkeypatch.setattr(offline.Driver, "get_benchmarker", lambda self: ever_faster)
    with offline.gpu("sm90", on_launch, api=state.api, index=1):
        yield state
