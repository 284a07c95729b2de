"""Kernels for GPUs, Triton's interpreter and the Ascend 950's SIMT mode: one program for each tile.

A tensor is seen as a matrix of *words*: integers that carry its bits. Sizes and strides count *elements* of WORDS
words, which is two 64-bit words where all is aligned to 16 bytes, and otherwise one. Arguments named `*_axes` are
tuples of `(size, x stride, y stride)`, innermost first. INDEX is the type of offsets, `tl.int32` or `tl.int64`.
"""
