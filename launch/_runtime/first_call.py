"""A launch in a new plan: choose a config, have Triton compile the kernel, run it, and have the plan do so."""

import functools
import inspect
import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import triton

from tilemove.launch._plan.layout import Layout
from tilemove.launch._plan.trace import Local, Trace
from tilemove.launch._runtime import chips, choice, configs, launch_log, reports, variants
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.choice import Candidate, Trial
from tilemove.launch._runtime.compiled import LOCK, Relaunch, count_programs
from tilemove.launch._runtime.launch import Arguments, Launch, PlanAgain

# The interpreter takes as long for a program as for a large tile.
INTERPRETED_TILE, INTERPRETED_PROGRAMS = 1 << 17, 4


class Call(NamedTuple):
    """What the launches of one call share. `tensors` are by their layouts' names."""

    trace: Trace
    backend: Backend
    operator: str | None  # None for a launch that no user asked for
    tensors: Mapping[str, Local]
    checks: bool  # whether its kernels report bad values


class _Prepared(NamedTuple):
    relaunch: Relaunch
    programs: int
    args: Arguments  # all of the kernel's, with layouts for its pointers
    values: list[Any]  # the same, with tensors
    options: Arguments  # for the compiler, beside the config's


def _give_up_gathers(backend: Backend, error: Exception) -> None:
    """The 950's compiler rejects some kernels that gather, and every call also has a form that does not."""
    if backend.is_ascend and backend.is_950 and backend.name not in chips.WITHOUT_GATHERS:
        chips.WITHOUT_GATHERS.add(backend.name)
        warnings.warn(
            f"a kernel did not compile for {backend.name}, so calls on short rows now take slower forms: "
            f"{type(error).__name__}: {str(error).strip()[:200]}", stacklevel=2,
        )
        raise PlanAgain from error


def plan_launch(call: Call, launch: Launch) -> bool:
    """Run `launch`, and add it to the plan. Return False if a graph's capture may have put its tuning off."""
    backend, errors = call.backend, []
    with LOCK, backend.entered():
        for candidate, origin in choice.in_order_of_choice(
            backend, str(call.operator), launch, functools.partial(_trial, call)
        ):
            if backend.interpret and backend.prefers is None and candidate.config and origin == "default":
                candidate = _enlarged(call.trace, candidate)
            try:
                prepared = _prepare(call, candidate, call.checks)
                break
            except Exception as error:  # each release of each compiler has its own kinds of error
                choice.log_failure(str(call.operator), candidate, error)
                errors.append(error)
        else:
            if launch.kernel in configs.GIVEN:
                name = configs.name_of(launch.kernel)
                raise ValueError(f"no config that was given for {name} compiles: {errors[0]}") from errors[0]
            _give_up_gathers(backend, errors[0])
            raise errors[0]
    if launch_log.is_open() and call.operator:
        call.trace.call(_noting(call.operator, candidate, origin, prepared), prepared.programs, *prepared.values)
    call.trace.call(prepared.relaunch, prepared.programs, *prepared.values)
    return not (choice.may_be_tuned(launch) and backend.may_tune() and backend.capturing())


@functools.cache
def _defaults(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: None if each.default is each.empty else each.default for each in parameters}


def _tiles(launch: Launch, constants: Arguments) -> int:
    return launch.tiles({**launch.args, **constants}) if callable(launch.tiles) else launch.tiles


def _prepare(call: Call, candidate: Candidate, checks: bool) -> _Prepared:
    (launch, config), backend = candidate, call.backend
    function, settings = configs.function_of(launch.kernel), configs.settings(config) if config else {}
    defaults, tensors, options = _defaults(function.fn), dict(call.tensors), dict(backend.options)
    constants = {name: value for name, value in settings.items() if name in defaults}
    _check_tile(backend, constants)
    args = defaults | launch.args | constants
    if checks and "errors_ptr" in defaults and "errors_ptr" not in launch.args:
        if backend.is_npu:
            word = reports.of_device(backend, next(iter(tensors.values())).value.device).word_of[str(call.operator)]
            args["errors_ptr"], tensors["errors"] = Layout.of(word, "errors"), call.trace.constant(word)
        else:
            args["CHECK"], options["debug"], options["sanitize_overflow"] = call.operator, True, False
    args = {name: value if name.islower() else variants.map_leaves(_fixed, value) for name, value in args.items()}
    tuned = {name: value for name, value in settings.items() if name not in defaults}
    if backend.is_npu and not backend.is_ascend:  # the SIMT mode would take 32 warps
        tuned.setdefault("num_warps", 4)
    programs = count_programs(backend, _tiles(launch, constants))
    relaunch = variants.build(backend, function, args, options | tuned, f"{call.operator}: {candidate.title}")
    values = [
        variants.map_leaves(lambda arg: tensors[arg.name], value) if variants.layouts_in(value) else value
        for value in args.values()
    ]
    return _Prepared(relaunch, programs, args, values, {k: v for k, v in options.items() if k not in tuned})


def _fixed(value: Any) -> Any:
    """A constant is compiled in, so the plan must hold for this value alone."""
    return int(value) if hasattr(value, "symbol") else value


def _check_tile(backend: Backend, constants: Arguments) -> None:
    for name, value in constants.items():
        if type(value) is not int or value < 1 or value.bit_count() > 1:
            raise ValueError(f"{name} must be a power of two, got {value!r}")
    if backend.buffer_bytes and math.prod(constants.values()) > backend.buffer_bytes:
        raise ValueError(f"the tile is larger than the {backend.buffer_bytes} bytes of the chip's buffer")


def _trial(call: Call, candidate: Candidate) -> Trial:
    """A kernel that advances its state is timed without its checks, since many runs would take that out of range."""
    state = candidate.launch.kernel.restore_value
    prepared = _prepare(call, candidate, call.checks and not state)
    bound = functools.partial(prepared.relaunch, *call.trace.present([prepared.programs, *prepared.values]))
    return Trial(bound, [call.tensors[candidate.launch.args[name].name].value for name in state])


def _enlarged(trace: Trace, candidate: Candidate) -> Candidate:
    """Return the candidate with a tile that covers the call in a few programs."""
    launch, constants = candidate.launch, dict(candidate.config.kwargs)  # type: ignore[union-attr]
    if launch.kernel in configs.GIVEN or not callable(launch.tiles):
        return candidate

    def programs(tile: Arguments) -> int:
        return trace.present(_tiles(launch, tile))

    while programs(constants) > INTERPRETED_PROGRAMS and math.prod(constants.values()) < INTERPRETED_TILE:
        doubled = min(({**constants, name: 2 * value} for name, value in constants.items()), key=programs)
        if programs(doubled) >= programs(constants):
            break
        constants = doubled
    return Candidate(launch, triton.Config(constants))


def _noting(operator: str, candidate: Candidate, origin: str, prepared: _Prepared) -> Relaunch:
    kernel, config = candidate.launch.kernel, candidate.config

    def note(programs: int, *values: Any) -> None:
        args = {
            name: variants.with_word_types(planned, value)
            for (name, planned), value in zip(prepared.args.items(), values, strict=True)
            if not (config and name in config.kwargs)
        }
        name = configs.name_of(kernel)
        given = {**args, **prepared.options}
        launch_log.note(launch_log.Entry(operator, kernel, name, (programs,), config, origin, given))

    return note
