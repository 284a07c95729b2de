"""The JSON files that users keep. Each names its format and version, and is replaced whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    version: int  # the one that is written; all earlier ones are read
    writer: str

    def new(self, **content: Any) -> dict[str, Any]:
        return {"format": self.name, "version": self.version, **content}

    def load(self, path: Path, examine: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
        """`examine` uses all of the content, so that damage shows here."""
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not JSON: {error}") from None
        if not isinstance(content, dict) or content.get("format") != self.name:
            raise ValueError(f"{path} was not written by {self.writer}")
        if content.get("version") not in range(1, self.version + 1):
            raise ValueError(f"{path} has format version {content.get('version')!r}; this release reads {self.version}")
        try:
            examine(content)
        except KeyError as error:
            raise ValueError(f"{path} lacks {error.args[0]}") from None
        except (TypeError, AttributeError, ValueError, IndexError, ArithmeticError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        return content


def writable(path: str | os.PathLike[str]) -> Path:
    """Return `path` in full, or refuse one that could not be written, before any long work."""
    file = Path(path).absolute()
    folder = file.resolve().parent
    allowed = os.access(file, os.W_OK) if is_stream(file) else folder.is_dir() and os.access(folder, os.W_OK)
    if file.is_dir() or not allowed:
        raise ValueError(f"cannot write to {file}: it must be a file in a folder that exists and is writable")
    return file


def save(content: dict[str, Any], path: Path, indent: int | None = 1) -> None:
    write(path, (json.dumps(content, indent=indent, default=repr) + "\n").encode())


def write(path: Path, data: bytes) -> None:
    """Replace a file, through a link and with its mode kept; or write into a pipe or a device."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if is_stream(path):
        path.write_bytes(data)
        return
    file = path.resolve()
    partial = file.with_name(f"{file.name}.{uuid.uuid4().hex}.part")  # other ranks may be writing too
    try:
        partial.touch()
        if file.exists():  # before any byte is in it, so that a private file stays private
            shutil.copymode(file, partial)
        partial.write_bytes(data)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()
