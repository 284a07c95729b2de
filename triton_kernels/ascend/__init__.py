"""Kernels for Ascend: one program for each core, which loops over tiles. Any grid gives the same result.

Every load and store is a *box*: a scalar address plus `arange`s times scalar strides, masked only by `arange < count`
terms. Any other mask does not protect memory. Sizes and strides count *words*, the integers that a pointer holds, and a
stride of None is 1. Axes are numbered innermost first; the tuple MORE holds those that have no arguments.
"""
