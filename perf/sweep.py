"""`python perf/sweep.py` is `tilemove sweep`."""

import sys

from tilemove.perf import _cli

if __name__ == "__main__":
    sys.exit(_cli.main(["sweep", *sys.argv[1:]]))
