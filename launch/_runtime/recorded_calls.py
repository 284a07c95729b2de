"""The format `tilemove-calls`: the calls that `launch.record` writes, and `tilemove tune --replay` reads.

Version 2 adds memory formats and lists of tensors. Up to version 2 an index has its "values"; from version 3 it has
only a "summary".
"""

import base64
import contextlib
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy
import torch

from tilemove.launch._plan.arguments import leaves
from tilemove.launch._plan.layout import Layout
from tilemove.launch._plan.result import as_words
from tilemove.launch._private import negative_view
from tilemove.launch._runtime import index_summary, stored

FORMAT = stored.Format("tilemove-calls", 3, "launch.record")
FileIdentity = tuple[int, int] | None


class Call(TypedDict, total=False):
    """A call names either a public function or an operator of `torch.ops.tilemove`."""

    launcher: str
    operator: str
    arguments: dict[str, Any]


def encoded(arguments: Mapping[str, object], with_summaries: bool) -> dict[str, Any]:
    """Return a call's arguments as JSON. Summarising its indices waits for the device."""
    fields = {name: _encoded(value) for name, value in arguments.items()}
    for name, value in arguments.items() if with_summaries else ():
        if isinstance(value, torch.Tensor) and value.dtype in (torch.int32, torch.int64):
            summary = index_summary.of_argument(name, value, "table" in arguments)
            fields[name] |= {"summary": summary} if summary else {}
    return fields


def _encoded(value: object) -> Any:
    if isinstance(value, torch.Tensor):
        layout = Layout.of(value)
        return {
            "shape": list(layout.shape), "strides": layout.strides, "dtype": str(layout.dtype).removeprefix("torch."),
            "offset": layout.misalignment // value.itemsize, "conj": value.is_conj(), "neg": value.is_neg(),
        }
    if isinstance(value, numpy.generic):
        value = value.item()
    if isinstance(value, torch.memory_format):
        return {"memory_format": str(value).removeprefix("torch.")}
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    return list(map(_encoded, value)) if isinstance(value, (tuple, list)) else value


def decoded(value: Any, device: torch.device) -> Any:
    """Return an argument, with a tensor of the same layout for each that was recorded. All but indices hold zeros."""
    if isinstance(value, list):
        return [decoded(item, device) for item in value]
    if not isinstance(value, dict):
        return value
    if "memory_format" in value:
        return getattr(torch, value["memory_format"])
    if "real" in value:
        return complex(value["real"], value["imag"])
    shape, strides, offset = value["shape"], value["strides"], value["offset"]
    span = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    memory = torch.empty(span, dtype=getattr(torch, value["dtype"]), device=device)
    as_words(memory).zero_()
    if (values := _index_values(value)) is not None:
        places = torch.arange(span, device=device).as_strided(shape, strides, offset)  # it may be expanded
        memory[places] = values.to(memory)
    tensor = memory.as_strided(shape, strides, offset)
    tensor = tensor.conj() if value["conj"] else tensor
    return negative_view(tensor) if value["neg"] else tensor


def _index_values(tensor: Mapping[str, Any]) -> torch.Tensor | None:
    if "values" in tensor:
        values = numpy.frombuffer(zlib.decompress(base64.b64decode(tensor["values"])), "<i8")
        return torch.tensor(values.reshape(tensor["shape"]), device="cpu")
    return index_summary.made_up(tensor["summary"], tensor["shape"][-1]) if "summary" in tensor else None


def title(call: Call) -> str:
    tensors = [value for value in leaves([*call["arguments"].values()]) if isinstance(value, dict) and "dtype" in value]
    if not tensors:
        raise ValueError("a call has no tensor")
    shape = "x".join(map(str, tensors[0]["shape"]))
    return f"{call.get('launcher') or call['operator']}, {shape} {tensors[0]['dtype']}"


def load(path: Path, examine: Callable[[Call], object]) -> list[Call]:
    """Read a recording. `examine` uses each call, so that damage shows here."""
    return FORMAT.load(path, lambda content: list(map(examine, content["calls"])))["calls"]


def identity(file: Path) -> FileIdentity:
    """Return what changes whenever `file` is written, or None if there is no such file."""
    status = file.stat() if file.is_file() else None
    return status and (status.st_ino, status.st_mtime_ns)


def save(calls: Sequence[Call], file: Path, earlier: FileIdentity, replaces: bool) -> None:
    """Add to a file that another rank has written since `earlier`. That one is replaced only if this `replaces` it."""
    from filelock import FileLock

    with contextlib.nullcontext() if stored.is_stream(file) else FileLock(f"{file.resolve()}.lock"):
        if (found := identity(file)) not in (earlier, None):
            with contextlib.suppress(ValueError):  # it is no recording
                calls = [*load(file, title), *calls]
        elif found and not replaces:
            return
        distinct = {json.dumps(call): call for call in calls}
        stored.save(FORMAT.new(calls=list(distinct.values())), file, indent=None)
