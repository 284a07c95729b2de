"""`record`: the calls of a real run, kept for `tilemove tune --replay`."""

import base64
import contextlib
import inspect
import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import torch

from tilemove.launch._plan.arguments import integer, integers, is_sequence, leaves
from tilemove.launch._plan.layout import Layout
from tilemove.launch._roll_rows import stays_a_tensor
from tilemove.launch._runtime import stored
from tilemove.launch._runtime.backends import for_device
from tilemove.launch._torch.listeners import LISTENERS
from tilemove.launch._torch.routing import is_plain

FORMAT = stored.Format("tilemove-calls", 2, "launch.record")
# Their values decide sizes, and which config is quickest. No other tensor's values are kept.
STEERING = (
    "index", "target_index", "source_index", "slot_mapping", "offsets", "cu_seq_lens", "query_start_loc", "repeats",
)
STEERING_A_TABLE = ("rows", "starts", "lengths")  # elsewhere, `rows` is data


@contextlib.contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[None]:
    """Write each distinct call that any thread makes in this block to `path`, for `tilemove tune --replay`.

    Ranks may record to one path: what others write to it while this block is open is kept.

    >>> import json, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with record(path := pathlib.Path(folder, "calls.json")):
    ...         rolled = [roll(torch.zeros(4), 1) for _ in range(3)]
    ...     len(json.loads(path.read_text())["calls"])
    1
    """
    file, calls = Path(path).absolute(), {}
    writable = os.access(file if stored.is_stream(file) else file.resolve().parent, os.W_OK)
    if file.is_dir() or not writable:  # say so now, and not after the run
        raise ValueError(f"cannot write to {file}: it must be a file in a folder that exists and is writable")

    def note(called: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        tensors = [leaf for leaf in leaves((*args, *keywords.values())) if isinstance(leaf, torch.Tensor)]
        if not inspect.isfunction(called):
            name = {"operator": called._opname}
            arguments = {parameter.name: arg for parameter, arg in zip(called._schema.arguments, args, strict=True)}
        elif is_plain(*tensors):
            name, arguments = {"launcher": called.__name__}, _launcher_arguments(called, args, keywords)
        else:
            return  # its operator was noted
        key = json.dumps([name, {k: _encoded(value) for k, value in arguments.items()}])
        if key not in calls:
            readable = not any(for_device(tensor.device).capturing() for tensor in tensors)
            steering = STEERING + STEERING_A_TABLE * ("table" in arguments)
            encoded = {k: _encoded(value, readable and k in steering) for k, value in arguments.items()}
            calls[key] = name | {"arguments": encoded}

    earlier = _identity(file)
    LISTENERS.append(note)
    try:
        yield
    finally:
        LISTENERS.remove(note)
        _save(list(calls.values()), file, earlier)


def _identity(file: Path) -> tuple[int, int] | None:
    status = file.stat() if file.is_file() else None
    return status and (status.st_ino, status.st_mtime_ns)


def _save(calls: list[Any], file: Path, earlier: tuple[int, int] | None) -> None:
    """Replace the `earlier` file, but add to one that another rank has written since."""
    from filelock import FileLock

    with contextlib.nullcontext() if stored.is_stream(file) else FileLock(f"{file.resolve()}.lock"):
        if _identity(file) not in (earlier, None):
            with contextlib.suppress(ValueError):  # it is no recording
                calls = FORMAT.load(file, lambda content: [*content["calls"]])["calls"] + calls
        distinct = {json.dumps(call): call for call in calls}
        stored.save(FORMAT.new(calls=list(distinct.values())), file, indent=None)


def _launcher_arguments(launcher: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """By name, with plain integers for whatever stood for them."""
    signature = inspect.signature(launcher)
    arguments = dict(signature.bind(*args, **keywords).arguments)
    for name, value in arguments.items():
        if value is not None and "SupportsIndex" in str(signature.parameters[name].annotation):
            dims = () if arguments.get("dims") is None else integers("dims", arguments["dims"])
            if not (name == "shifts" and stays_a_tensor(arguments["x"], value, dims)):
                arguments[name] = integers(name, value) if is_sequence(value) else integer(name, value)
    return arguments


def _encoded(value: Any, with_values: bool = False) -> Any:
    if isinstance(value, torch.Tensor):
        layout = Layout.of(value)
        encoded = {
            "shape": list(layout.shape), "strides": layout.strides, "dtype": str(layout.dtype).removeprefix("torch."),
            "offset": layout.misalignment // value.itemsize, "conj": value.is_conj(), "neg": value.is_neg(),
        }
        if with_values:
            encoded["values"] = base64.b64encode(zlib.compress(value.cpu().numpy().astype("<i8").tobytes())).decode()
        return encoded
    if isinstance(value, numpy.generic):
        value = value.item()
    if isinstance(value, torch.memory_format):
        return {"memory_format": str(value).removeprefix("torch.")}
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    return list(map(_encoded, value)) if isinstance(value, (tuple, list)) else value
