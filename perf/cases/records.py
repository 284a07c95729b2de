"""What a sweep keeps of a case. `bench/sweep_results.py` reads and writes the file that holds these."""

from typing import TypedDict


class Spread(TypedDict):
    p10: float
    median: float
    p90: float


class Timing(TypedDict, total=False):
    """Microseconds on the device and as the caller sees them, or else why there are none."""

    device_us: Spread
    call_us: Spread
    took_s: float
    error: str


class Kernel(TypedDict):
    """One launch."""

    name: str
    config: str
    grid: list[int]


class Record(TypedDict, total=False):
    """A timed case, or a check of one on one config. It gains its fields as the work goes on."""

    op: str
    case: str
    tiling: str  # a check's config
    shape: tuple[int, ...]
    dtype: str
    options: dict[str, object]
    arguments: str
    bytes: int
    output_bytes: int
    peers: list[str]
    folder: str  # of the kernels, where a report tries both
    kernels: list[Kernel]
    modelled_us: float
    model: str
    model_version: int
    first_call_s: float
    correct: bool
    timings: dict[str, Timing]
    skipped: bool
    error: str


class Results(TypedDict, total=False):
    format: str
    version: int
    device: str
    interpreted: bool
    versions: dict[str, str]
    planned: dict[str, int]
    by_size: bool
    missing_peers: list[str]
    checks: list[Record]
    cases: list[Record]
