"""The modelled time of any call on CPU tensors, by the same emulators and models as a case's."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import triton

from tilemove.perf.inspection import gpu_figures, offline, torch_kernels
from tilemove.perf.inspection import pricing as prices
from tilemove.perf.inspection.ascend import device as ascend
from tilemove.perf.inspection.ascend import model as ascend_model
from tilemove.perf.inspection.gpu import model as gpu_model
from tilemove.perf.inspection.replacing import replaced

# Takes a call and its useful bytes, and gives the model's verdict and what the call returned.
Price = Callable[[Callable[[], object], int], tuple[dict[str, Any], object]]


@contextlib.contextmanager
def pricing(target: str) -> Iterator[Price]:
    """Send calls to the emulator of `target`, where they are planned and compiled, but run only to be priced."""
    launched: list[Any] = []
    emulator = (
        ascend.emulated(launched.append, tunes=False, gathers=True, as_device=True) if target == "ascend"
        else offline.gpu(target, lambda one: launched.append(gpu_figures.executed(one)), tunes=False, as_device=True)
    )
    with emulator:
        driver = triton.runtime.driver.active
        running = driver.on_launch

        def price(call: Callable[[], object], nbytes: int) -> tuple[dict[str, Any], object]:
            launched.clear()
            with replaced(driver, "on_launch", running), torch_kernels.Noting() as noted:
                returned = call()
            if target != "ascend":
                return gpu_model.call([sample.work for sample in launched], noted.kernels, nbytes), returned
            each = [ascend_model.launch(run.work, 1) for run in launched]
            each += [ascend_model.torch_kernel(kernel, 1) for kernel in noted.kernels]
            return prices.verdict(each, ascend_model.LAUNCH_US, ascend_model.copy_us(nbytes)), returned

        with offline.ignoring_launches():
            yield price
