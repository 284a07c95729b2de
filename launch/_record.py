"""`record`: the calls of a real run, kept for `tilemove tune --replay`."""

import contextlib
import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from tilemove.launch._plan.arguments import integer, integers, is_sequence, leaves
from tilemove.launch._private import parameters_of
from tilemove.launch._roll_rows import stays_a_tensor
from tilemove.launch._runtime import recorded_calls, stored
from tilemove.launch._runtime.backends import for_device
from tilemove.launch._runtime.recorded_calls import Call
from tilemove.launch._torch.library import name_of
from tilemove.launch._torch.listeners import LISTENERS
from tilemove.launch._torch.routing import is_plain

# Where such a size is None, the indices decide it, so calls with equal layouts may still differ.
SIZES = ("output_size", "max_length")


@contextlib.contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[None]:
    """Write each distinct call that any thread makes in this block to a file, for `tilemove tune --replay`.

    The file holds layouts, options and a summary of each index, and no tensor's values. If the block raises, an
    earlier recording stays as it was.

    Args:
        path: The file. Ranks may record to one path: what others write to it while this block is open is kept.

    Returns:
        A context manager.

    Raises:
        ValueError: `path` cannot be written. This is raised before the block runs.

    >>> import json, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with record(path := pathlib.Path(folder, "calls.json")):
    ...         rolled = [roll(torch.zeros(4), 1) for _ in range(3)]
    ...     len(json.loads(path.read_text())["calls"])
    1
    """
    file, calls = stored.writable(path), dict[str, Call]()

    def note(called: Any, args: Sequence[object], keywords: Mapping[str, object]) -> None:
        tensors = [leaf for leaf in leaves((*args, *keywords.values())) if isinstance(leaf, torch.Tensor)]
        if not inspect.isfunction(called):
            call, names = Call(operator=name_of(called)), [parameter.name for parameter in parameters_of(called)]
            arguments = dict(zip(names, args, strict=True))
        elif is_plain(*tensors):
            call, names = Call(launcher=called.__name__), list(inspect.signature(called).parameters)
            arguments = _launcher_arguments(called, args, keywords)
        else:
            return  # its operator was noted
        has_waited = any(name in names and arguments.get(name) is None for name in SIZES)
        key = json.dumps([call, recorded_calls.encoded(arguments, with_summaries=has_waited)])
        if key not in calls:
            readable = not any(for_device(tensor.device).capturing() for tensor in tensors)
            call["arguments"] = recorded_calls.encoded(arguments, with_summaries=readable)
            calls[key] = call

    earlier, finished = recorded_calls.identity(file), False
    LISTENERS.append(note)
    try:
        yield
        finished = True
    finally:
        LISTENERS.remove(note)
        recorded_calls.save(list(calls.values()), file, earlier, replaces=finished)


def _launcher_arguments(
    launcher: Callable[..., object], args: Sequence[object], keywords: Mapping[str, object]
) -> dict[str, Any]:
    """Return a launcher's arguments by name, with plain integers for whatever stood for them."""
    signature = inspect.signature(launcher)
    arguments = dict(signature.bind(*args, **keywords).arguments)
    for name, value in arguments.items():
        if value is not None and "SupportsIndex" in str(signature.parameters[name].annotation):
            dims = () if arguments.get("dims") is None else integers("dims", arguments["dims"])
            if not (name == "shifts" and stays_a_tensor(arguments["x"], value, dims)):
                arguments[name] = integers(name, value) if is_sequence(value) else integer(name, value)
    return arguments
