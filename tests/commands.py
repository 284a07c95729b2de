"""Running the `tilemove` command, or a script in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from tilemove.perf import _cli

ROOT = Path(__file__).parents[1]
FORMATS = ROOT / "tests" / "formats"


def run(capsys, *arguments):
    code = _cli.main(list(map(str, arguments)))
    output = capsys.readouterr()
    return code, output.out + output.err


def python(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, env={**os.environ, **environment},
        timeout=600,
    )
