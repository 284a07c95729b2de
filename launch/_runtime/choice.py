"""Which kernel and config a launch gets: a pinned one, a stored winner, the tuner's choice, or the default."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
import triton
from triton.runtime.autotuner import Autotuner

from tilemove.launch._runtime import configs, tuning, winners
from tilemove.launch._runtime.backends import Backend, forget_plans, is_out_of_memory
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._runtime.variants import LOG, layouts_in, word_type
from tilemove.triton_kernels.tuning import TIMED

# Under `tune --exhaustive`, the keys that have had all their configs timed.
_exhausted: set[str] | None = None


class Candidate(NamedTuple):
    launch: Launch
    config: triton.Config | None

    @property
    def title(self) -> str:
        name = configs.name_of(self.launch.kernel)
        return name if self.config is None else f"{name} [{configs.label(self.config)}]"


class Trial(NamedTuple):
    """A candidate that is compiled and bound for the tuner, and the tensors that it updates."""

    call: tuning.Call
    state: Sequence[torch.Tensor]


@contextlib.contextmanager
def exhaustively() -> Iterator[None]:
    """Time all of a kernel's configs in this block, whatever is stored."""
    global _exhausted
    _exhausted = set()
    forget_plans()
    try:
        yield
    finally:
        _exhausted = None


def may_be_tuned(launch: Launch) -> bool:
    return len(configs.GIVEN.get(launch.kernel, ())) > 1 or bool(launch.args.get("size_class"))


def in_order_of_choice(
    backend: Backend, operator: str, launch: Launch, trial_of: Callable[[Candidate], Trial]
) -> Iterator[tuple[Candidate, str]]:
    """Give the best candidate, with its origin; and then those that serve if it does not compile."""
    if not isinstance(launch.kernel, Autotuner):
        yield Candidate(launch, None), "default"
        return
    is_given, ranked = launch.kernel in configs.GIVEN, _ranked(launch)
    if is_given and len(ranked) == 1:
        yield ranked[0], "pinned"
        return
    if backend.prefers is not None:
        yield ranked[min(backend.prefers, len(ranked) - 1)], "default"
    elif may_be_tuned(launch) and backend.may_tune():
        yield from _winner(backend, operator, launch, ranked, trial_of)
    yield from ((candidate, "default") for candidate in (ranked if is_given else ranked[:TIMED]))
    if launch.alternative and not is_given:
        yield _ranked(launch.alternative())[0], "default"


def _ranked(launch: Launch) -> list[Candidate]:
    return [Candidate(launch, config) for config in configs.ranked(launch.kernel, launch.args)]


def _winner(
    backend: Backend, operator: str, launch: Launch, ranked: list[Candidate], trial_of: Callable[[Candidate], Trial]
) -> Iterator[tuple[Candidate, str]]:
    """Give the stored or newly tuned candidate, if there is one."""
    is_given = launch.kernel in configs.GIVEN
    others = _ranked(launch.alternative()) if launch.alternative and launch.is_close and not is_given else []
    timed = ranked if is_given else ranked[:TIMED] + others[:1]

    def label(candidate: Candidate) -> str:
        return configs.label(candidate.config) if candidate.launch is launch else candidate.title

    words = [str(word_type(layout)) for arg in launch.args.values() for layout in layouts_in(arg)[:1]]
    key = winners.tuning_key(
        backend.name, launch.kernel, launch.args["size_class"], words, [label(candidate) for candidate in timed]
    )
    exhausts = _exhausted is not None and key not in _exhausted
    recalled = winners.recall(key)
    stored = next((candidate for candidate in ranked + others if label(candidate) == recalled), None)
    if stored and not exhausts:
        yield stored, "tuned" if key in winners.TUNED_HERE else "stored"
    elif not backend.capturing() and (exhausts or not winners.forbid_tuning()):
        start = time.perf_counter()
        if times := _timed(operator, ranked + others if exhausts else timed, trial_of):
            winner = min(times, key=times.__getitem__)
            timings = {label(candidate): us if math.isfinite(us) else None for candidate, us in times.items()}
            winners.remember(key, label(winner), timings)
            if _exhausted is not None:
                _exhausted.add(key)
            seconds = time.perf_counter() - start
            LOG.info("%s: %s: won among %d configs, tuned in %.2f s", operator, winner.title, len(times), seconds)
            yield winner, "tuned"


def _timed(
    operator: str, candidates: Sequence[Candidate], trial_of: Callable[[Candidate], Trial]
) -> dict[Candidate, float] | None:
    """Return each candidate's microseconds. None means that none ran, or that the device is too full for the timer."""
    trials, times = {}, dict.fromkeys(candidates, math.inf)
    for candidate in candidates:
        try:
            trials[candidate] = trial_of(candidate)
        except Exception as error:  # each release of each compiler has its own kinds of error
            log_failure(operator, candidate, error)
    try:
        for launch in dict.fromkeys(candidate.launch for candidate in trials):
            own = {candidate.config: trial for candidate, trial in trials.items() if candidate.launch is launch}
            calls, state = {config: trial.call for config, trial in own.items()}, next(iter(own.values())).state
            with torch.inference_mode():  # state made in that mode can be restored only in it
                found = tuning.microseconds(launch.kernel, calls, int(launch.args["size_class"]), state)
            times |= {Candidate(launch, config): us for config, us in found.items()}
    except RuntimeError as error:
        if is_out_of_memory(error):
            return None
        raise
    return times if min(times.values()) < math.inf else None


def log_failure(operator: str, candidate: Candidate, error: Exception) -> None:
    LOG.info("%s: %s: does not compile: %s", operator, candidate.title, str(error).strip()[-300:])
