"""What Inductor needs under the oldest torch, as conda-forge builds it, beside a Triton that is newer than it."""

import os
import sys
from pathlib import Path

import torch
import triton.compiler.compiler

if Path(sys.prefix, "conda-meta").exists():
    os.environ.setdefault("CONDA_PREFIX", sys.prefix)  # where that build looks for headers
if torch.__version__ < "2.8" and not hasattr(triton.compiler.compiler, "triton_key"):
    from torch._inductor.codecache import CacheBase

    CacheBase.get_system = staticmethod(lambda: {"hash": triton.__version__})  # for the keys of its caches
