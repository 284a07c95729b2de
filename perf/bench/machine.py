"""Where the commands run the kernels: on the accelerator or, with none, in Triton's interpreter."""

from collections.abc import Sequence

from tilemove.launch._runtime import backends, installation


def kernel_backend() -> backends.Backend:
    """Raises ImportError or ValueError, with the remedy, where no kernel can run."""
    backend = backends.for_device(backends.default_device())
    if backend is not backends.TORCH and not backend.interpret:
        return backend
    installation.require_triton()
    installation.refuse_ascend_interpreter()
    from tilemove.perf.inspection import interpreting

    return interpreting.BACKEND


def folders_to_report() -> Sequence[str | None]:
    """Return both folders of kernels on an Ascend 950, which runs either, and elsewhere None for the usual one."""
    device = backends.default_device()
    is_950 = device.type == "npu" and backends.for_device(device).is_950
    return (backends.ASCEND, backends.SIMT) if is_950 else (None,)
