"""A user's own kernel, compiled after calls of ours were interrupted, and while another thread makes more."""

import contextlib
import signal
import threading

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from tilemove import launch


@triton.jit
def increment(x_ptr):
    tl.store(x_ptr + tl.arange(0, 16), tl.load(x_ptr + tl.arange(0, 16)) + 1)


def roll_until(done):
    while not done.is_set():
        launch.roll(torch.arange(1000), 1)


def main():
    done = threading.Event()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for moment in range(1, 100):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, moment * 1e-4)
            roll_until(done)
    threading.Thread(target=roll_until, args=(done,)).start()
    try:
        triton.compile(triton.compiler.ASTSource(increment, {"x_ptr": "*i32"}), GPUTarget("cuda", 90, 32))
    finally:
        done.set()
    print("compiled")
