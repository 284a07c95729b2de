"""Run what Triton-Ascend's compiler produces on a CPU, with every global-memory access checked and counted."""
