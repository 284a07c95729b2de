"""Where the commands run the kernels: on the accelerator or, with none, in Triton's interpreter."""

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
