"""The `tilemove` command."""

import argparse
import io
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from tilemove.launch._runtime import installation
from tilemove.perf import ops
from tilemove.perf.bench.measuring import PEERS
from tilemove.perf.commands import examining, inspecting, keywords, selection, sweeping, tuning, winners


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser(sys.argv[1:] if argv is None else argv).parse_args(argv)
    try:
        return options.run(options)
    except (ValueError, TypeError, IndexError, OSError, ImportError, RuntimeError, MemoryError) as error:
        print(f"tilemove {options.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        output = getattr(options, "output", None)
        kept = f"; {output} holds what had finished" if output and output.is_file() else ""
        print(f"\ntilemove {options.command}: interrupted{kept}", file=sys.stderr)
        return 130


def _amount(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"must be a number from 0 up, got {text}")
    return float(text)


def _named_operators(argv: Sequence[str]) -> list[str]:
    """Found before parsing, since argparse prints the help as soon as it meets --help."""
    words = [part for word in argv for part in word.split("=", 1)]
    names = [selection.ALIASES.get(name, name) for flag, name in itertools.pairwise(words) if flag == "--op"]
    return [name for name in dict.fromkeys(names) if name in ops.KINDS]


def _parser(argv: Sequence[str] = ()) -> argparse.ArgumentParser:
    as_written = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="tilemove", description="Try, time, tune and inspect tilemove's operators.", epilog=keywords.operators(),
        formatter_class=as_written,
    )
    parser.add_argument("--version", action="version", version=f"tilemove {installation.version('tilemove')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(run: Callable[[argparse.Namespace], int], selects: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run)
        sub.formatter_class = as_written
        if selects:
            sub.epilog = keywords.described(_named_operators(argv))
            selection.add_arguments(sub)
        return sub

    demo = command(examining.demo, selects=False)
    demo.epilog = keywords.operators()
    selection.add_operator(demo)
    sweep = command(sweeping.sweep)
    sweep.add_argument("--quick", action="store_true", help="shrink the cases; needed where there is no accelerator")
    sweep.add_argument("--sizes", action="store_true", help="walk one case over sizes from 1 KB to 1 GB")
    sweep.add_argument("--peer", action="append", choices=PEERS, help="only this peer")
    sweep.add_argument(
        "--output", type=Path, default=Path("tilemove-sweep.json"), help="a .json or .csv file; the plot goes beside it"
    )
    report = command(sweeping.report)
    report.add_argument("--output", type=Path, default=Path("tilemove-report.json"))
    report.add_argument("--seconds", type=_amount, default=450, help="the time limit (default: %(default)s)")
    show = command(sweeping.show, selects=False)
    show.add_argument("file", type=Path)
    show.add_argument("--plot", type=Path, help="draw the plot into this file")
    compare = command(sweeping.compare, selects=False)
    compare.add_argument("old", type=Path)
    compare.add_argument("new", type=Path)
    compare.add_argument("--threshold", type=_amount, default=5, metavar="PERCENT", help="(default: %(default)s)")

    tune = command(tuning.tune)
    tune.add_argument("--replay", type=Path, metavar="FILE", help="the calls that launch.record wrote to this file")
    tune.add_argument("--exhaustive", action="store_true", help="time all of a kernel's configs, not the best three")
    actions = command(winners.winners, selects=False).add_mutually_exclusive_group()
    actions.add_argument("--export", type=Path, metavar="FILE", help="write them all to one file")
    actions.add_argument("--import", dest="imported", type=Path, metavar="FILE", help="take them, and never tune")
    actions.add_argument("--clear", action="store_true", help="remove them all")

    inspecting.add_arguments(command(inspecting.inspect))
    command(examining.overhead)
    command(examining.cpu)
    return parser
