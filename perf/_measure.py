"""`measure`: a user's own call, timed or modelled as the sweep's cases are."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilemove import launch
from tilemove.launch._runtime import backends, installation
from tilemove.launch._runtime.launch_log import Entry
from tilemove.perf.bench import rows
from tilemove.perf.bench.measuring import beside_a_copy
from tilemove.perf.bench.observing import Observed
from tilemove.perf.bench.rows import OURS, Row
from tilemove.perf.bench.timing import Timer
from tilemove.perf.cases.records import Spread, Timing
from tilemove.perf.cases.workload import described
from tilemove.perf.inspection.modelled import MODELS

Call = Callable[[], object]


def measure(
    call: Call, *, peers: Mapping[str, Call] | None = None, all_configs: bool = False, model: str | None = None,
    **labels: object,
) -> list[dict[str, Any]]:
    """Check and time a call that uses tilemove's operators, beside a plain copy of its bytes and beside peers.

    On CPU tensors with no `model`, this times the plain torch forms. Tensors that the call writes are left as after one
    call.

    Args:
        call: A function of no arguments that calls a launcher, and returns the result or writes a tensor.
        peers: Other such functions by name, which should give the same result.
        all_configs: Whether to give a row for each config of the call's last tuned kernel, and not just the chosen one.
        model: "ascend" or "sm90" gives modelled times for CPU tensors, as `tilemove inspect` does. Peers then have no
            row.
        **labels: Values that are copied into every row, such as a size.

    Returns:
        Flat dicts with the same keys: the labels, `provider`, `op`, `kernel`, `config`, `us`, `us_p10`, `us_p90`,
        `bytes`, `gb_s`, `over_copy`, `source`, `device` and `correct`. A wrong result has no time. A config that does
        not compile has none either, and its `correct` is None.

    Raises:
        TypeError: `call` or a peer is not a function.
        ValueError: `model` is unknown or was given device tensors, a label has the name of a column, or `call` reaches
            no operator of ours.

    >>> import torch
    >>> from tilemove import launch
    >>> x = torch.arange(8)
    >>> rows = measure(lambda: launch.roll(x, 3), peers={"torch": lambda: x.roll(3)}, n=8)
    >>> [(row["n"], row["provider"], row["correct"]) for row in rows]
    [(8, 'tilemove', True), (8, 'torch', True)]
    """
    _check_arguments(call, {} if peers is None else peers, model, labels)
    observed = Observed(call)
    try:
        if model and observed.device.type != "cpu":
            raise ValueError(f"model={model!r} takes CPU tensors, but the call's are on {observed.device}")
        found = list(_modelled(observed, model, all_configs) if model else _timed(observed, peers or {}, all_configs))
    finally:
        observed.restore()
        with backends.forced(backends.TORCH) if model else contextlib.nullcontext():
            call()
    return [{**labels, **row} for row in found]


def _check_arguments(call: object, peers: object, model: object, labels: Mapping[str, object]) -> None:
    if not callable(call):
        raise TypeError(f"call must be a function of no arguments, such as a lambda; got a {type(call).__name__}")
    if not isinstance(peers, Mapping) or not all(map(callable, peers.values())):
        raise TypeError("peers must be a dict from names to functions of no arguments")
    if OURS in peers:
        raise ValueError(f"a peer cannot be named {OURS!r}, which is the provider of our own rows")
    if model is not None and model not in tuple(MODELS):
        raise ValueError(f"model must be one of {tuple(MODELS)} or None, got {model!r}")
    if taken := labels.keys() & Row.__annotations__.keys():
        raise ValueError(f"a label cannot be named {min(taken)!r}, which is a column of the rows")
    if model:
        installation.require_triton()


def _launches_of(observed: Observed) -> list[Entry]:
    observed.restore()
    with launch.explain() as launches:
        observed.call()
    return launches


def _each_config(observed: Observed, all_configs: bool) -> Iterator[tuple[Sequence[Entry], bool]]:
    """Give the call's launches and whether they compiled: once, or with each config pinned while the caller runs."""
    launches = _launches_of(observed)
    tuned = next((entry for entry in reversed(launches) if entry.config), None)
    if not all_configs or tuned is None:
        yield launches, True
        return
    from tilemove.launch._runtime.configs import GIVEN

    for config in GIVEN.get(tuned.kernel, tuned.kernel.configs):
        with launch.configs(tuned.kernel, [config]):
            try:
                pinned = _launches_of(observed)
            except ValueError as error:
                logging.getLogger("tilemove").info("%s", error)
                yield [tuned._replace(config=config)], False
            else:
                yield pinned, True


def _operators(launches: Sequence[Entry]) -> str:
    return rows.joined(entry.op for entry in launches)


def _timed(observed: Observed, peers: Mapping[str, Call], all_configs: bool) -> Iterator[Row]:
    timer, backend = Timer(observed.device), backends.for_device(observed.device)
    device, copy = f"{observed.device}, in plain torch" if backend is backends.TORCH else backend.name, None
    for launches, compiled in _each_config(observed, all_configs):
        correct, ours = observed.agrees(observed.results(observed.call)) if compiled else None, None
        if correct:
            timings = beside_a_copy(timer, observed.call, observed.restore, observed.nbytes, observed.device)
            ours, copy = timings["ours"], timings["copy"]
        op = _operators(launches)
        yield rows.row(OURS, op, described(launches), ours, copy, observed.nbytes, "measured", device, correct)
    for name, peer in peers.items():
        correct = observed.agrees(observed.results(peer))
        timing = timer(peer, observed.restore) if correct else None
        yield rows.row(name, op, (), timing, copy, observed.nbytes, "measured", device, correct)


def _modelled(observed: Observed, model: str, all_configs: bool) -> Iterator[Row]:
    from tilemove.perf.inspection import calls, interpreting

    is_right = None
    if model == "sm90":  # its emulator runs only a sample of the programs, so the interpreter gives the result
        with backends.forced(interpreting.BACKEND):
            is_right = observed.agrees(observed.results(observed.call))
    with calls.pricing(model) as price:
        for launches, compiled in _each_config(observed, all_configs):
            ours = copy = correct = None
            if compiled:
                observed.restore()
                verdict, returned = price(observed.call, observed.nbytes)
                correct = observed.agrees(observed.kept(returned)) if is_right is None else is_right
                ours, copy = (_exactly(verdict[name]) for name in ("modelled_us", "copy_us"))
            op, kernels = _operators(launches), described(launches)
            yield rows.row(OURS, op, kernels, ours, copy, observed.nbytes, "modelled", MODELS[model], correct)


def _exactly(us: float) -> Timing:
    return Timing(device_us=Spread(p10=us, median=us, p90=us))
