"""Results as flat rows, and those as a CSV file."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from typing import TypedDict

from tilemove.launch._runtime import stored
from tilemove.perf.cases.records import Kernel, Timing

OURS = "tilemove"
# A spreadsheet takes a cell that starts so for a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Row(TypedDict):
    provider: str
    op: str
    kernel: str
    config: str
    us: float | None
    us_p10: float | None
    us_p90: float | None
    bytes: int
    gb_s: float | None
    over_copy: float | None
    source: str
    device: str
    correct: bool | None


def row(
    provider: str, op: str, kernels: Iterable[Kernel], timing: Timing | None, copy: Timing | None, nbytes: int,
    source: str, device: str, correct: bool | None,
) -> Row:
    """Return one provider's row. A call of several launches names each distinct kernel and config."""
    kernels, spread = list(kernels), timing.get("device_us") if timing and correct else None
    us, copy_us = spread["median"] if spread else None, copy["device_us"]["median"] if copy else None
    return Row(
        provider=provider, op=op, kernel=joined(kernel["name"] for kernel in kernels),
        config=joined(kernel["config"] for kernel in kernels), us=us, us_p10=spread["p10"] if spread else None,
        us_p90=spread["p90"] if spread else None, bytes=nbytes, gb_s=nbytes / us / 1e3 if us else None,
        over_copy=us / copy_us if us and copy_us else None, source=source, device=device, correct=correct,
    )


def joined(names: Iterable[str]) -> str:
    return " + ".join(dict.fromkeys(filter(None, names)))


def write_csv(rows: Iterable[Mapping[str, object]], path: str | os.PathLike[str]) -> None:
    """Write rows to a CSV file in UTF-8, which is replaced whole or not at all.

    Args:
        rows: Flat dicts, such as those of `measure`. Each key becomes a column, and a missing value an empty cell.
            Text that a spreadsheet would take for a formula gets an apostrophe in front.
        path: The file.

    Returns:
        None.

    Raises:
        TypeError: `rows` holds something that is no dict.
        ValueError: `path` cannot be written.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_csv([{"n": 4, "us": 2.5}], path := pathlib.Path(folder, "roll.csv"))
    ...     path.read_text().split()
    ['n,us', '4,2.5']
    """
    file, rows = stored.writable(path), list(rows)
    if strays := [each for each in rows if not isinstance(each, Mapping)]:
        raise TypeError(f"rows must be dicts, as `measure` gives them, but one is a {type(strays[0]).__name__}")
    columns, text = list(dict.fromkeys(key for each in rows for key in each)), io.StringIO()
    if rows:
        csv.writer(text).writerow(map(_cell, columns))
    csv.writer(text).writerows([_cell(each.get(key)) for key in columns] for each in rows)
    stored.write(file, text.getvalue().encode(errors="backslashreplace"))


def _cell(value: object) -> object:
    is_formula = isinstance(value, (str, os.PathLike)) and str(value).lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value
