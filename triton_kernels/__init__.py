"""Triton kernels: `ascend/` for Ascend's vector cores, and `simt/` for GPUs. Neither folder imports the other.

An operator's file has the same name in both. The kernels of `advance_step`, `strttp`, `feeds_repeat`, `slice_v3` and
`roll` are public, and docs/kernels.md describes them. This package imports nothing itself, so that it needs no Triton.
"""
