"""The `tilemove` command."""

import argparse
import ast
import dataclasses
import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from tilemove.launch._runtime import backends, installation
from tilemove.perf import ops
from tilemove.perf.bench import overhead, runner, sweep_results, torch_forms
from tilemove.perf.bench.case import Case
from tilemove.perf.bench.machine import kernel_backend
from tilemove.perf.bench.measuring import PEERS
from tilemove.perf.bench.workload import Workload

ALIASES = {kind.alias: op for op, kind in ops.KINDS.items() if kind.alias}
TARGETS = ("ascend", "sm90", "gfx942")
QUICK_BYTES, DEMO_BYTES = 1 << 16, 1 << 21


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return options.run(options)
    except (ValueError, TypeError, IndexError, OSError, ImportError) as error:
        print(f"tilemove {options.command}: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilemove", description="Try, time, tune and inspect tilemove's operators.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(run: Callable[[argparse.Namespace], int], selects: bool = True) -> argparse.ArgumentParser:
        name = run.__name__.strip("_").removesuffix("_command")
        sub = commands.add_parser(name, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run)
        if selects:
            sub.add_argument("--op", action="append", choices=[*ops.KINDS, *ALIASES], help="only this operator")
            sub.add_argument("--case", help="only the cases whose name contains this text")
            sub.add_argument("--shape", action="append", help="your own input shape for one --op, such as 64,56,56,96")
            sub.add_argument("--dtype", help="its dtype (default: float16, or int64 for a table of indices)")
            sub.add_argument("--args", help="the call's arguments, such as 'shifts=(-3, -3), dims=(1, 2)'")
        return sub

    command(_demo, selects=False)
    sweep = command(_sweep_command)
    sweep.add_argument("--quick", action="store_true", help="shrink the cases; needed where there is no accelerator")
    sweep.add_argument("--peer", action="append", choices=PEERS, help="only this peer")
    sweep.add_argument("--output", type=Path, default=Path("tilemove-sweep.json"), help="the plot goes beside it")
    report = command(_report)
    report.add_argument("--output", type=Path, default=Path("tilemove-report.json"))
    report.add_argument("--seconds", type=float, default=450, help="the time limit (default: %(default)s)")
    show = command(_show, selects=False)
    show.add_argument("file", type=Path)
    show.add_argument("--plot", type=Path, help="draw the plot into this file")
    command(_tune)
    inspect = command(_inspect)
    inspect.add_argument("--target", required=True, choices=TARGETS)
    inspect.add_argument("--backward", action="store_true", help="the gradient cases in place of the forward ones")
    inspect.add_argument("--json", action="store_true")
    command(_overhead_command)
    command(_cpu)
    return parser


def _selected(options: argparse.Namespace, cases: Sequence[Case]) -> list[Case]:
    operators = [ALIASES.get(op, op) for op in options.op or ops.KINDS]
    if options.shape:
        if len(operators) != 1:
            raise ValueError("--shape needs exactly one --op")
        return [_own_case(operators[0], shape, options.dtype, options.args or "") for shape in options.shape]
    if options.dtype or options.args:
        raise ValueError("--dtype and --args describe a --shape, but none was given")
    chosen = [case for case in cases if case.op in operators and (options.case or "").lower() in case.name.lower()]
    if not chosen:
        raise ValueError(f"no case of {', '.join(operators)} has {options.case or ''!r} in its name")
    return chosen


def _own_case(op: str, shape: str, dtype_name: str | None, arguments: str) -> Case:
    sizes = shape.strip("()[], ").replace("x", ",").split(",")
    if not all(size.strip().isdecimal() and int(size) for size in sizes):
        raise ValueError(f"--shape must be positive lengths such as 64,56,56,96, got {shape!r}")
    dtype_name = (dtype_name or str(ops.KINDS[op].default_dtype)).removeprefix("torch.")
    if not isinstance(dtype := getattr(torch, dtype_name, None), torch.dtype):
        raise ValueError(f"--dtype must be a torch dtype such as float16, got {dtype_name!r}")
    try:
        call: Any = ast.parse(f"f({arguments})", mode="eval").body
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        call = None
    if call is None or call.args:
        raise ValueError(f"--args must be name=value pairs of Python literals, got {arguments!r}")
    name = "x".join(size.strip() for size in sizes)
    case = ops.KINDS[op](name, tuple(map(int, sizes)), dtype, keywords, aligned=None)
    case.validate()
    return case


def _demo(options: argparse.Namespace) -> int:
    """run each operator and check it against torch"""
    device = backends.default_device()
    try:
        backend = kernel_backend()
        print(f"backend: {backend.name} ({device}), running the kernels")
    except (ImportError, ValueError) as obstacle:
        device, backend = torch.device("cpu"), backends.TORCH
        print(f"backend: {backend.name} ({device}), since no kernel can run here: {obstacle}")
    wrong = 0
    for case in (case.shrunk(DEMO_BYTES) for case in ops.FORWARD if case.demo):
        with backends.forced(backend):
            workload = Workload(case, device)
            correct = workload.matches_torch(workload.bind(workload.ours()))
        wrong += not correct
        title = f"{case.alias} ({case.op})" if case.alias else case.op
        what = f"{case.name.split(',')[0]}: {list(case.shape)} {str(case.dtype).removeprefix('torch.')}"
        print(f"{title:<18}{what:<52}{'ok, identical to torch' if correct else 'WRONG'}", flush=True)
    return int(wrong > 0)


def _sweep_command(options: argparse.Namespace) -> int:
    """time the cases beside a plain copy, torch and FlagGems"""
    cases, interpreted = _selected(options, ops.FORWARD + ops.BACKWARD), kernel_backend().interpret
    if interpreted and not options.quick:
        raise ValueError("there is no accelerator to time; --quick runs small cases in the interpreter")
    if options.quick:
        cases = [case.shrunk(QUICK_BYTES) for case in cases]
    results = runner.run(cases, options.peer or (["eager"] if options.quick else PEERS), options.output)
    print(f"{sweep_results.table(results)}\nwrote {options.output}")
    if importlib.util.find_spec("matplotlib"):
        _draw(results, options.output.with_name(options.output.name.removesuffix(".json") + ".png"))
    else:
        print("no plot: it needs matplotlib, from the perf extra")
    return int(bool(sweep_results.failures(results)))


def _report(options: argparse.Namespace) -> int:
    """test, tune and time on this device in under 8 minutes, and write one file"""
    cases = _selected(options, ops.FORWARD + ops.BACKWARD)
    checked = cases if options.op or options.case else [*ops.AWKWARD, *cases]
    peers: Sequence[str] = PEERS
    if kernel_backend().interpret:
        cases, peers = [case.shrunk(QUICK_BYTES) for case in cases], ["eager"]
    results = runner.run(cases, peers, options.output, checked, options.seconds)
    print(f"{sweep_results.table(results)}\nwrote {options.output}")
    return int(bool(sweep_results.failures(results)))


def _show(options: argparse.Namespace) -> int:
    """print the table of a saved sweep or report"""
    results = sweep_results.load(options.file)
    print(sweep_results.table(results))
    if options.plot:
        if not importlib.util.find_spec("matplotlib"):
            raise ValueError("--plot needs matplotlib, from the perf extra")
        _draw(results, options.plot)
    return 0


def _draw(results: dict[str, Any], path: Path) -> None:
    sweep_results.plot(results, path)
    print(f"wrote {path}")


def _tune(options: argparse.Namespace) -> int:
    """compile and tune ahead of serving, into Triton's cache"""
    cases = _selected(options, ops.FORWARD + ops.BACKWARD)
    if kernel_backend().interpret:
        print("nothing to tune: there is no accelerator, and the interpreter has one config")
        return 0
    if os.environ.get("TILEMOVE_AUTOTUNE") == "0":
        print("TILEMOVE_AUTOTUNE=0, so only the default configs are compiled")
    for case in cases:
        start = time.perf_counter()
        workload = Workload(case, backends.default_device(), filled=False)
        workload.bind(workload.ours())()
        print(f"{case.op}, {case.name}: {time.perf_counter() - start:.1f} s", flush=True)
    return 0


def _inspect(options: argparse.Namespace) -> int:
    """report what the cases compile to, with no device"""
    cases = _selected(options, ops.BACKWARD if options.backward else ops.FORWARD)
    installation.require_triton()
    from tilemove.perf.inspection import reporting

    reports = [
        reporting.report(dataclasses.replace(case, backward=options.backward), options.target) for case in cases
    ]
    if options.json:
        print(json.dumps(reports, indent=1))
    else:
        print(f"Counted in code compiled for {options.target}, and times modelled; nothing ran on a device.\n")
        print(sweep_results.columns([list(reports[0]), *(list(report.values()) for report in reports)]))
    return 0


def _overhead_command(options: argparse.Namespace) -> int:
    """measure the host time of a call, beside a bare Triton launch"""
    rows: list[list[Any]] = [["operator", "case", "host µs", "x a bare launch", "µs, new arguments", "x a bare launch"]]
    cases = _selected(options, ops.FORWARD)
    with overhead.launching() as name:
        for case in cases:
            cells = [cell for us, ratio in overhead.measure(case) for cell in (f"{us:.1f}", f"{ratio:.2f}")]
            rows.append([case.op, case.name, *cells, "-", "-"][:len(rows[0])])
    print(f"Launching on {name}.\n\n{sweep_results.columns(rows)}")
    return 0


def _cpu(options: argparse.Namespace) -> int:
    """time calls on CPU tensors beside the usual torch expressions"""
    rows: list[list[Any]] = [["operator", "case", "ms", "torch's ms", "ratio"]]
    large = [case for case in ops.FORWARD + ops.BACKWARD if case.output_bytes() >= torch_forms.SMALLEST_BYTES]
    for case in _selected(options, large):
        ours, theirs = torch_forms.measure(case)
        verdict = f", over the target of {torch_forms.TARGET}" * (ours > torch_forms.TARGET * theirs)
        rows.append([case.op, case.name, f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{ours / theirs:.2f}{verdict}"])
    print(f"On the CPU, with {torch.get_num_threads()} threads.\n\n{sweep_results.columns(rows)}")
    return 0
