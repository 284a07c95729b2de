"""`explain`, `configs` and `synchronize`: seeing and steering what the launchers do."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from tilemove.launch._runtime import backends, installation, launch_log, reports

if TYPE_CHECKING:
    import triton


def explain() -> contextlib.AbstractContextManager[launch_log.Launches]:
    """Note each launch in a block, from any thread, the backward pass, compiled code and `enable`.

    Returns:
        A context manager that gives a list, which prints as a table. Each entry has `op`, `kernel` (None where plain
        torch ran), `name`, `grid`, `config`, `origin` ("default", "tuned", "stored" or "pinned") and `args`. The
        entries keep their launches' tensors alive.

    Raises:
        Nothing of its own.

    >>> with explain() as launches:
    ...     rolled = roll(torch.arange(6), 2)
    >>> [entry.op for entry in launches]
    ['roll']
    """
    return launch_log.opened()


def configs(
    kernel: "triton.KernelInterface", configs: "Sequence[triton.Config] | None"
) -> contextlib.AbstractContextManager[None]:
    """Replace the configs that the launchers try for a kernel, from now on or until the end of a `with` block.

    Every given config is timed, for calls of any size, and the winner is stored for this list alone. One that does not
    compile loses. A single config is a pin: nothing is timed.

    Args:
        kernel: A kernel of `tilemove.triton_kernels`, such as the `kernel` of an entry of `explain`.
        configs: Plain `triton.Config`s, with any of the backend's options. None restores the kernel's own.

    Returns:
        A context manager, whose end restores the configs that the kernel had before.

    Raises:
        TypeError: `kernel` is no kernel of this library, or `configs` is no list of configs.
        ValueError: A config lacks one of the kernel's constants, or the launcher must choose this kernel's tile.

    >>> import triton
    >>> from tilemove.triton_kernels.simt.roll import roll_kernel
    >>> with configs(roll_kernel, [triton.Config({"ROWS": 1, "COLUMNS": 512})]):
    ...     roll(torch.arange(3), 1).tolist()
    [2, 0, 1]
    """
    installation.require_triton()
    from tilemove.launch._runtime.configs import GIVEN, validated

    def give(chosen: "list[triton.Config] | None") -> None:
        if chosen is None:
            GIVEN.pop(kernel, None)
        else:
            GIVEN[kernel] = chosen
        backends.forget_plans()

    chosen, restoring = validated(kernel, configs), contextlib.ExitStack()
    restoring.callback(give, GIVEN.get(kernel))
    give(chosen)
    return restoring  # type: ignore[return-value]


def synchronize() -> None:
    """Wait for the current device, and raise the error of any bad value that a kernel has found on it.

    Returns:
        None. With no accelerator there is nothing to wait for.

    Raises:
        ValueError: On an NPU, an earlier call had a bad index, offset, count or table entry.
        RuntimeError: On a GPU, the same: torch reports the kernel's device-side assert.

    >>> synchronize()
    """
    device = backends.default_device()
    if device.type != "cpu":
        torch.get_device_module(device).synchronize()
    reports.raise_pending(device)
