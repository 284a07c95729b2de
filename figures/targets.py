"""The limits for shapes that are common in use, and how the stored figures stand to them."""

import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from figures import probes, results, store
from tilemove.perf.inspection import limits

STAGED, CHECKED = 1.2, 1.05
FIVE_ON_ASCEND = ("roll", "slice_v3", "strided_slice", "trttp", "tpttr", "feeds_repeat")


class Target(NamedTuple):
    what: str
    limit: float
    unit: str
    values: list[float]  # one for each case


def _over_a_copy(target: str, wanted: Callable[[str], bool]) -> list[float]:
    """Return the ratios of the large drawn cases and of the probes whose titles are `wanted`."""
    drawn = [case.ratio for case in results.drawn(target) if case.large and wanted(case.title)]
    fixed = store.load(f"probes-{target}")["cases"]
    return drawn + [fixed[c.title]["us"] / fixed[c.title]["copy_us"] for c in probes.SLOW[target] if wanted(c.title)]


def _beside(target: str, other_us: str) -> list[float]:
    """Return the drawn cases' times over another way's, for those that have such a field."""
    cases = store.load(f"drawn-{target}")["cases"].values()
    return [case["modelled_us"] / case[other_us] for case in cases if other_us in case]


def each() -> Iterator[Target]:
    on_ascend, h100 = store.load("probes-ascend")["cases"], results.drawn("sm90")
    for target, model in (("ascend", "910B"), ("sm90", "H100")):
        yield Target(
            f"{model}: a transposed, permuted or gappy input", STAGED, "x `copy` and then the dense call",
            _beside(target, "staged_us"),
        )
        yield Target(
            f"{model}: the default `check`, at any size", CHECKED, "x `check=False`", _beside(target, "unchecked_us")
        )
    yield Target(
        "H100: `feeds_repeat` and its gradient", 1.5, "x a copy",
        _over_a_copy("sm90", lambda title: title.startswith("feeds_repeat")),
    )
    yield Target(
        "H100: the gradient of `gather_rows`", 3, "x a copy",
        _over_a_copy("sm90", lambda title: title.startswith("gather_rows") and title.endswith("gradient")),
    )
    mean = statistics.geometric_mean(case.ratio for case in h100 if case.large)
    yield Target("H100: the mean of all drawn cases", 1.1, "x a copy", [mean])
    yield Target(
        "H100: each drawn forward call", 1, "x the time that ties with `torch.compile`",
        [case.us / limits.tie_us(case.inductor_us) for case in h100 if case.large and case.inductor_us],
    )
    yield Target(
        "910B: `advance_step`", 1, "x CANN's published time",
        [on_ascend[each.case.title]["us"] / each.us for each in probes.CANN if each.case.op == "advance_step"],
    )
    yield Target(
        "910B: `roll`, the slices, the triangles and `feeds_repeat`, with gradients", 6, "x a copy",
        _over_a_copy("ascend", lambda title: title.partition(",")[0] in FIVE_ON_ASCEND),
    )
    yield Target(
        "910B: `slot_mapping` for up to 512 requests of up to 8 tokens", 7, "µs",
        [on_ascend[case.title]["us"] for case in probes.SLOTS],
    )
    yield Target("CPU tensors, measured", 1.5, "x torch", list(store.load("cpu")["ratios"].values()))
