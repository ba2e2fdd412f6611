"""Kernels, their algebra, and the rounding of their values."""

from functools import partial

from formulations.naming.released import moved

__getattr__ = partial(moved, __name__)  # old pickles look for classes here
