"""What the scripts share: their command line, a CSV that is saved after each size, and a plot."""

import argparse
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from tilemove import perf
from tilemove.launch._runtime import backends, stored
from tilemove.perf.bench import plots
from tilemove.perf.inspection.modelled import MODELS

Call = Callable[[], object]


def walk(name: str, label: str, sizes: Sequence[int], calls: Callable[[int, torch.device], tuple[Call, Call]]) -> int:
    """Measure ours on every config, and torch's, at each size. `calls` makes the two. Return the exit status."""
    parser = argparse.ArgumentParser(description=f"Walk {name} over its {label}, with every config beside torch.")
    parser.add_argument("--model", choices=MODELS, help="model this target on the CPU; needed with no accelerator")
    parser.add_argument("--sizes", type=int, nargs="+", default=sizes, metavar="N", help="(default: %(default)s)")
    parser.add_argument("--output", type=Path, default=Path(f"{name}.csv"), help="the plot goes beside it")
    options, rows = parser.parse_args(), list[dict[str, Any]]()
    device = torch.device("cpu") if options.model else backends.default_device()
    if device.type == "cpu" and not options.model:
        parser.error(f"there is no accelerator to measure; name one to model with --model {' or '.join(MODELS)}")
    if min(options.sizes) < 1:
        parser.error(f"--sizes must be positive, got {min(options.sizes)}")
    if not importlib.util.find_spec("matplotlib"):
        parser.error("the plot needs matplotlib, from the perf extra")
    picture = options.output.with_name(options.output.name.removesuffix(".csv") + ".png")
    try:
        stored.writable(options.output), stored.writable(picture)
        for number, size in enumerate(options.sizes, 1):
            print(f"[{number}/{len(options.sizes)}] {label} = {size}", file=sys.stderr, flush=True)
            ours, torchs = calls(size, device)
            rows += perf.measure(ours, peers={"torch": torchs}, all_configs=True, model=options.model, **{label: size})
            perf.write_csv(rows, options.output)
    except (ValueError, ImportError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        print("interrupted" + f"; {options.output} holds the sizes that had finished" * bool(rows), file=sys.stderr)
        return 130
    plots.draw_configs(rows, name, label, picture)
    print(f"wrote {options.output} and {picture}")
    return int(any(row["correct"] is False for row in rows))
