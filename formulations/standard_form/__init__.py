"""The one problem that the checker, the finish and the native solver know."""

from functools import partial

from formulations.naming.released import moved

__getattr__ = partial(moved, __name__)  # old pickles look for classes here
