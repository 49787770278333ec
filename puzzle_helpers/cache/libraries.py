"""Whose a module is: a library's, whose version stands for its code in a key, ours, or a user's."""

import functools
import sys
import sysconfig
from importlib.metadata import Distribution, distributions, version
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# These count in every key: code can use them without naming them, as through a frame's methods.
_LIBRARIES = "numpy pandas scipy scikit-learn torch sentence-transformers transformers"
# These hold the state of a run and have no say in a result, so they count by name.
_MACHINERY = ("puzzle_helpers.cache", "puzzle_helpers.progress")


@functools.cache
def versions() -> bytes:
    return repr([sys.version, *map(version, _LIBRARIES.split())]).encode()


def home(value: Any) -> str:
    """The name of a module, or of the module in which a value was defined."""
    name = getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", None)
    return name if isinstance(name, str) else ""


def is_published(value: Any) -> bool:
    """Whether a library offers this under its name, so that the library's version stands for it."""
    found = sys.modules.get(home(value)) if library(home(value)) else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "puzzle_helpers" and not library(module)


def is_users(module: str) -> bool:
    return not library(module) and not is_ours(module)


@functools.cache
def library(module: str) -> str:
    """The package and version of a module that came with Python or was installed, or else ""."""
    top = module.partition(".")[0]
    if module.startswith(_MACHINERY):
        return module
    if top in ("", "puzzle_helpers", "__main__"):
        return ""
    if top in sys.modules:
        loaded = sys.modules.get(module, sys.modules[top])
        file = getattr(loaded, "__file__", None) or getattr(sys.modules[top], "__file__", None)
    else:
        file = spec.origin if (spec := find_spec(top)) and spec.has_location else None
    if top in sys.stdlib_module_names:  # unless a user's file has taken the name
        homes = sys.base_prefix, sysconfig.get_path("stdlib")
        return top if not file or file.startswith(homes) else ""
    releases = [release for place, release in _owners(top) if (file or "").startswith(place)]
    return f"{top} {releases}" if releases else ""


@functools.cache
def _owners(top: str) -> list[tuple[str, str]]:
    """The place and version of each installed copy of a package, whatever name pip knows it by."""
    owners = [found for found, text in _installed() if f"\n{top}/" in text or f"\n{top}." in text]
    return [(str(owner.locate_file(top)), owner.version) for owner in owners]


@functools.cache
def _installed() -> list[tuple[Distribution, str]]:
    return [(found, f"\n{found.read_text('RECORD')}") for found in distributions()]
