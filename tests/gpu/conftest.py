import pytest

from tests.gpu import emulator


@pytest.fixture
def launches():
    with emulator.running() as launches:
        yield launches
