"""Objects pickle as a name from the registry, a format version and their fields, so that classes are free to move.

Pickles hold the path of `blank`. It is the one function that must stay where it is.
"""

import copyreg
from functools import cached_property
from typing import Any

from formulations.naming.registry import Kind, is_registered, named, register

VERSION = 1
_VERSION_KEY = "__svm_qp_format__"


def blank(name: str, *arguments: Any) -> Any:
    """Make an object of the named class, with no fields yet."""
    kind = named(name)
    return kind.__new__(kind, *arguments)


def filled(kind: type[Kind], **fields: Any) -> Kind:
    """Make a frozen dataclass without running its checks, as unpickling does. That is several times quicker."""
    made = object.__new__(kind)
    object.__setattr__(made, "__dict__", fields)
    return made


class Named:
    """A class that users may store. It may move freely. To rename it, add its old name to `released.py`."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        register(cls)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        kind = type(self)
        arguments: tuple[Any, ...] = getattr(self, "__getnewargs__", tuple)()
        state = self.__getstate__() or {}
        if not is_registered(kind):
            return copyreg.__newobj__, (kind, *arguments), state  # type: ignore[attr-defined]
        return blank, (kind.__name__, *arguments), {**_without_caches(kind, state), _VERSION_KEY: VERSION}

    def __setstate__(self, state: Any) -> None:
        state, slots = state if isinstance(state, tuple) else (state, {})
        state = {**(state or {}), **slots}
        if (version := state.pop(_VERSION_KEY, 0)) > VERSION:
            raise ValueError(f"This pickle has format {version}, and this svm-qp reads up to {VERSION}. Upgrade it.")
        if is_registered(kind := type(self)):
            state = _without_caches(kind, state)
        if hasattr(super(), "__setstate__"):
            super().__setstate__(state)  # type: ignore[misc]
        else:
            for name, value in state.items():
                object.__setattr__(self, name, value)


def _without_caches(kind: type, state: Any) -> dict[str, Any]:
    """Drop the values of cached properties. Whichever version opens the pickle computes them again."""
    return {name: value for name, value in state.items() if not isinstance(getattr(kind, name, None), cached_property)}
