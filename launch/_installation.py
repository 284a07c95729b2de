"""Which Triton is installed. `triton` and `triton-ascend` write to the same folder."""

from importlib import metadata

REINSTALL = "pip uninstall -y triton triton-ascend && pip install triton-ascend"


def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def refuse_mixed_tritons() -> None:
    upstream, ascend = version("triton"), version("triton-ascend")
    # From 3.2.1 on, Triton-Ascend asks for one Triton version, to lie over it.
    if upstream and ascend and f"triton=={upstream}" not in _requirements("triton-ascend"):
        raise ImportError(
            f"triton {upstream} and triton-ascend {ascend} are both installed, and each overwrites the other's files. "
            f"On an Ascend host run `{REINSTALL}`; elsewhere uninstall both and install triton."
        )


def _requirements(distribution: str) -> list[str]:
    return [line.split(";")[0].replace(" ", "") for line in metadata.requires(distribution) or []]
