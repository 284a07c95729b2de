"""An eager call, from checked arguments to launches. It is written for one call, and a `Trace` makes it a plan."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from tilemove.launch._plan import memory, result
from tilemove.launch._plan.arguments import choice, dense, fits_memory, matches_result
from tilemove.launch._plan.fill import fill_bytes, fill_period
from tilemove.launch._plan.layout import Layout, base_word
from tilemove.launch._plan.signature import Signature
from tilemove.launch._plan.trace import Local, Plan, Trace
from tilemove.launch._private import increment_version
from tilemove.launch._runtime import launch_log, reports
from tilemove.launch._runtime.backends import TORCH, Backend, cpu_stands_for_device, for_device
from tilemove.launch._runtime.launch import Launch, PlanAgain
from tilemove.launch._runtime.plans import Plans

LaunchBuilder = TypeVar("LaunchBuilder", bound=Callable[..., Launch | list[Launch]])


class EagerOp(Signature):
    """Each callback takes the operands:

    - `shape` refuses bad ones, and gives the result's shape, or a list of them for `Tensor[]`. It is given tensors,
      fake tensors or layouts. A size of None stays None in it.
    - `reference` computes the result in plain torch. Unless `numeric`, it gets the data as integers of the same width.
    - `read_values` takes `check` too. It reads index tensors on the host, refuses bad values unless `check` is False,
      and gives the size that was None, if the operator has one.
    - `dtype` is for a result that is not made of data.

    `sources` has, for each written tensor, the one that it receives. `choices` has each string's values. The reference
    and the launcher get a `fill` as its bytes. If the data `may_overlap`, `read_values` has to refuse a clash, and
    the launcher is also told whether it must read all sources before it writes. `name` is the operator's in messages.
    """

    def __init__(
        self, schema: str, *, shape: Callable[..., Any], reference: Callable[..., Any] | None = None,
        numeric: bool = False, read_values: Callable[..., int | None] | None = None,
        dtype: Callable[..., torch.dtype] | None = None, data: Sequence[str] | None = None,
        sources: Mapping[str, str] | None = None, choices: Mapping[str, tuple[str, ...]] | None = None,
        may_overlap: bool = False, name: str | None = None, ties_equals: bool = True, is_explained: bool = True,
    ) -> None:
        super().__init__(schema, data)
        self.name, self._is_explained = name or self.name, is_explained
        self.sharing = self.data if may_overlap else ()
        self.sources, self.choices = sources or {}, choices or {}
        self._shape, self._dtype, self._moved = shape, dtype, set(() if numeric else self.data)
        self._reference: Any = reference
        self._read_values: Any = read_values
        self._plans = Plans(self._plan, ties_equals)

    def launches(self, launcher: LaunchBuilder) -> LaunchBuilder:
        """A decorator. `launcher` takes the backend, the results and the operands, with layouts for the tensors.

        It gives a `Launch`, or several. It is not called if all results are empty.
        """
        self._launcher: Callable[..., Any] = launcher
        return launcher

    def run(self, args: list[Any]) -> Any:
        """Run the operator eagerly through its cached plans. `fill` and a size of None are replaced in `args`."""
        if self.check_at:
            check = args[self.check_at]
            on_host = check is None and args[0].is_cpu and not cpu_stands_for_device()
            if check or on_host or (self.size_at and args[self.size_at] is None):
                self._wait_for_values(args)
        if self.fill_at and args[self.fill_at] is not None:
            args[self.fill_at] = fill_bytes(args[self.fill_at], args[0].dtype)
        try:
            return self._plans.run(args)
        except PlanAgain:
            return self._plans.run(args)

    def check_tensors(self, args: Sequence[Any]) -> None:
        for (name, kind), arg in zip(self.types.items(), args, strict=False):
            if kind == "Tensor" or (kind == "Tensor?" and arg is not None):
                dense(name, arg)

    def results(self, operands: Sequence[Any]) -> dict[str, tuple[Sequence[Any], torch.dtype]]:
        """Check the operands, and give each result's shape and dtype."""
        named = dict(zip(self.operands, operands, strict=False))
        for name, allowed in self.choices.items():
            choice(name, named[name], allowed)
        shapes = self._shape(*named.values())
        if self._dtype:
            results = {"out": (shapes, self._dtype(*named.values()))}
        else:
            described = zip(self.outs, shapes if self.returns_list else [shapes], self.data, strict=False)
            results = {out: (shape, named[name].dtype) for out, shape, name in described if named[name] is not None}
        for shape, dtype in results.values():
            fits_memory(shape, dtype)
        return results

    def _wait_for_values(self, args: list[Any]) -> None:
        self.check_tensors(args)
        self.results(args)
        if self.written:
            named = dict(zip(self.types, args, strict=True))
            memory.check_memory({name: named[name] for name in self.tensors}, self.written, self.sharing)
        size = self._read_values(*args[:len(self.operands) + 1])
        if self.size_at:
            args[self.size_at] = size

    def _plan(self, trace: Trace, args: Sequence[Any]) -> tuple[Plan | None, Any]:
        self.check_tensors(args)
        # Each argument as the plan passes it on, and as the contract and the launcher see it.
        passed = {name: trace.parameter(name, arg) for name, arg in zip(self.types, args, strict=True)}
        repeats = self._repeats(trace, passed)
        own = {name: local for name, local in passed.items() if name != "check" and name not in repeats}
        seen = {name: self._read(trace, name, local) for name, local in own.items()}
        tensors_read = [name for name in self.tensors if seen.get(name)]
        trace.guard_layouts_at_once([(passed[name], seen[name].shape, seen[name].strides) for name in tensors_read])
        for name, first in repeats.items():
            passed[name], seen[name] = passed[first], seen[first]._replace(name=name)
        operands = [seen[name] for name in self.operands]
        given = {name: passed[name] for name in self.tensors if seen[name]}
        device, results = operands[0].device, {}
        for name, (shape, dtype) in self.results(operands).items():
            results[name] = seen[name] or Layout.fresh(name, shape, dtype, device)
            matches_result(results[name], shape, dtype, device, name)
        written = [name for name in (*self.written, *reversed(self.outs)) if name in given]
        memory.record_checks(trace, [(seen[name], passed[name]) for name in given], written, self.sharing)

        backend, lasting = for_device(device), True
        has_work = bool(self.written) or not all(layout.is_empty for layout in results.values())
        if launch_log.is_open() and self._is_explained:
            trace.call(launch_log.note_call, self, *passed.values())
        if any(_is_lazy(passed[name].value) for name in given):
            returned = trace.call(self._run_resolved, *passed.values())
        elif backend is TORCH and has_work:
            if launch_log.is_open():
                trace.call(launch_log.note, trace.constant(launch_log.Entry(self.name)))
            returned = trace.call(self._run_reference, [layout.dtype for layout in results.values()], *passed.values())
        elif has_work and seen.get("fill") and fill_period(seen["fill"]) > base_word(operands[0], results["out"]):
            word, shape = base_word(operands[0], results["out"]), results["out"].shape
            returned = trace.call(self._run_by_parts, word, shape, *passed.values())
        else:
            checks = bool(self.check_at) and passed["check"].value is not False
            if self.check_at:
                trace.guard(f"check is {'' if checks else 'not '}False")
            if self.sharing:
                operands.append(checks and self._sources_may_be_written(trace, seen, passed))
            tensors = dict(given)
            launches = self._launcher(backend, *map(results.get, self.outs), *operands) if has_work else []
            launches = launches if isinstance(launches, list) else [launches]
            lasting = self._plan_launches(trace, backend, launches, tensors, list(results.values()), checks)
            returned = self._returned([tensors[name] for name in results])
        if written:
            trace.call(increment_version, tuple(passed[name] for name in written))
        return trace.plan(returned) if lasting else None, trace.present(returned)

    def _sources_may_be_written(self, trace: Trace, seen: Mapping[str, Layout], passed: Mapping[str, Local]) -> bool:
        targets, sources = ([name for name in names if seen[name]] for names in (self.sources, self.sources.values()))
        pairs = [((seen[y], passed[y]), (seen[x], passed[x])) for y in targets for x in sources]
        return any(y[1] is x[1] or memory.may_overlap(trace, y, x) for y, x in pairs)

    def _plan_launches(
        self, trace: Trace, backend: Backend, launches: Sequence[Launch], tensors: dict[str, Local],
        results: Sequence[Layout], checks: bool,
    ) -> bool:
        """Add results and scratch to `tensors`, and launch. Return False if the plan is not one to keep."""
        first = next(iter(tensors.values()))
        if backend.check_format and launches:
            for tensor in tensors.values():
                trace.call(backend.check_format, tensor)
        if backend.is_npu and launches and self._is_explained:
            trace.call(reports.of_device(backend, first.value.device).poll)
        scratch = (arg for launch in launches for arg in launch.args.values() if isinstance(arg, Layout))
        for layout in (*results, *scratch):
            if layout.name not in tensors:
                tensors[layout.name] = trace.call(result.allocate, first, layout.shape, layout.strides, layout.dtype)
        if not launches:
            return True
        from tilemove.launch._runtime import first_call  # it needs Triton

        call = first_call.Call(trace, backend, self.name if self._is_explained else None, tensors, checks)
        return all([first_call.plan_launch(call, launch) for launch in launches])  # noqa: C419  (each must run)

    def _repeats(self, trace: Trace, passed: Mapping[str, Local]) -> dict[str, str]:
        """The tensors that are an earlier one again, as a cache that is copied to itself. A plan reads those once."""
        firsts: dict[int, str] = {}
        repeats = {}
        for name in self.sharing:
            if passed[name].value is not None and (first := firsts.setdefault(id(passed[name].value), name)) != name:
                trace.guard(f"{passed[name].name} is not {passed[first].name}")
                repeats[name] = first
        return repeats

    def _read(self, trace: Trace, name: str, local: Local) -> Any:
        if not isinstance(local.value, torch.Tensor):
            return trace.read(local.name, local.value)
        is_index = name not in (*self.data, *self.outs)
        if is_index and local.value.is_neg():
            raise ValueError(f"{name} is a negative view; indices must be stored as they read, so call resolve_neg()")
        return Layout.read(trace, name, local, is_index)

    def _returned(self, results: list[Any]) -> Any:
        return results if self.returns_list else results[0] if results else None

    def _listed(self, returned: Any) -> list[Any]:
        return returned if self.returns_list else [returned] * len(self.outs)

    def _run_reference(self, dtypes: Sequence[torch.dtype], *args: Any) -> Any:
        operands = (
            result.as_words(arg) if name in self._moved and arg is not None else arg
            for name, arg in zip(self.operands, args, strict=False)
        )
        if self.written:
            with torch.inference_mode():  # a target may have been made in that mode
                return self._reference(*operands)
        computed = zip(args[-len(self.outs):], self._listed(self._reference(*operands)), dtypes, strict=False)
        return self._returned([result.deliver(result.dense(y).view(dtype), out) for out, y, dtype in computed])

    def _run_by_parts(self, word: int, shape: tuple[int, ...], *args: Any) -> torch.Tensor:
        """A kernel fills with one word. A fill that has several, as a complex128 may, takes a call for each."""
        x, *others, out = args
        out, at = x.new_empty(shape) if out is None else out, (self.fill_at or 0) - 1
        fill = others[at]
        for k, (x_part, y_part) in enumerate(zip(result.parts(x, word), result.parts(out, word), strict=True)):
            others[at] = fill[k * word:(k + 1) * word]
            with torch.inference_mode():  # `out` may have been made in that mode
                self._plans.run([x_part, *others, y_part])
        return out

    def _run_resolved(self, *args: Any) -> Any:
        """Kernels know nothing of conjugate and negative views, so torch resolves those in a pass of its own."""
        named = dict(zip(self.types, args, strict=True))
        for target, source in self.sources.items():
            if named[target] is not None:
                named[target], named[source] = result.as_stored(named[target], named[source])
        views = {name: named[name] for name in self.outs if named[name] is not None and _is_lazy(named[name])}
        named |= {name: named[name].resolve_conj().resolve_neg() for name in self.data if named[name] is not None}
        returned = self._plans.run(list((named | dict.fromkeys(views)).values()))
        computed = zip(self.outs, self._listed(returned), strict=False)
        return self._returned([result.deliver(new, views.get(name)) for name, new in computed])


def _is_lazy(tensor: torch.Tensor) -> bool:
    return tensor.is_conj() or tensor.is_neg()
