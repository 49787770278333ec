"""A hash of all that a value holds. That of a function covers its code and all that the code names.

A value is taken apart as pickle would take it apart, except that our functions and classes, and a
user's, count by their definitions and not by their names. Whatever is exotic is `Unseen`.
Each part is hashed by itself, so equal values agree whether or not they share objects.
"""

import dis
import functools
import marshal
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import torch
from xxhash import xxh3_128_digest

from puzzle_helpers.cache.libraries import home, is_ours, is_published, is_users, library, versions
from puzzle_helpers.cache.pickling import GENERATOR
from puzzle_helpers.errors import PuzzleError

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
# These look up a name in a string, and may reach past a copy.
_BY_STRING = re.compile(r"(globals|eval|exec|__import__|get_ipython|sys|importlib|pkgutil)\b").match
# What Python notes in a class for itself, some of it only once the class has been used.
_NOTES = re.compile(
    r"_abc_impl|__(dict|weakref|doc|module|slots|slotnames|firstlineno|annotat\w+)__"
).fullmatch


class Unseen(Exception):
    """No hash can cover this value. The message says why."""


@dataclass
class Walk:
    """Hashes values, none of which may change meanwhile, and remembers what it met in them."""

    definitions: list[tuple[bytes, Any]] = field(default_factory=list)  # see `Definitions`
    met: dict[int, tuple[bytes, Any]] = field(default_factory=dict)  # by id, so each is held
    circles: dict[int, int] = field(default_factory=dict)  # numbers those met inside themselves

    def fork(self) -> "Walk":
        return Walk(self.definitions.copy(), self.met.copy(), self.circles.copy())

    def key(self, value: Any) -> str:
        try:
            return xxh3_128_digest(versions() + self._hash(value)).hex()
        except PuzzleError:
            raise
        except Exception as error:  # An object may refuse to be taken apart in any way it likes.
            self.met.clear()  # Some of it is half done.
            raise Unseen(str(error).partition("\n")[0]) from error

    def _hash(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _ATOMS or (kind in (list, tuple) and _ATOMS.issuperset(map(type, value))):
            return xxh3_128_digest(marshal.dumps(value, 2))  # Later formats note shared objects.
        if met := self.met.get(id(value)):
            return met[0] or b"%16d" % self.circles.setdefault(id(value), len(self.circles))
        self.met[id(value)] = b"", value
        hashes = [self._hash(part) for part in _parts(value)]
        if kind in (set, frozenset):
            hashes[1:] = sorted(hashes[1:])
        found = xxh3_128_digest(b"%16d" % self.circles.get(id(value), -1) + b"".join(hashes))
        self.met[id(value)] = found, value
        plain = isinstance(value, type) or (kind is FunctionType and not value.__closure__)
        if plain and is_users(home(value)):
            self.definitions.append((found, value))
        return found


def _parts(value: Any) -> list[Any]:
    """What a value is made of, after a word or a class that says how."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return [kind.__name__, *value]
    if kind is dict:
        return ["dict", list(value), *value.values()]
    if kind is FunctionType:
        return _function(value)
    if kind is CodeType:
        return ["code", _code_key(value)]
    if kind is CellType:
        return ["cell"] if value == CellType() else ["cell", value.cell_contents]
    if isinstance(value, type):
        return _class(value)
    if isinstance(value, ModuleType):
        return _module(value)
    if kind is np.ndarray or isinstance(value, np.generic):
        return [kind.__name__, repr(value.dtype), value.shape, _content(value)]
    if isinstance(value, torch.Tensor):
        if value._backward_hooks or value._post_accumulate_grad_hooks:
            raise Unseen("a tensor has a gradient hook, which a copy would lose")
        return [kind, value.requires_grad, str(value.device), value.numpy(force=True), vars(value)]
    if isinstance(value, torch.nn.Module):  # The names of its parameters show which are tied.
        state = {name: item for name, item in vars(value).items() if "hooks" not in name or item}
        return [kind, state, [name for name, _ in value.named_parameters()]]
    if value is GENERATOR:
        return ["NumPy's own generator"]  # The cache seeds it.
    if isinstance(value, functools.cached_property):  # It holds a lock.
        return [kind, value.func]
    return _reduced(value)


def _reduced(value: Any) -> list[Any]:
    """Any other object: what pickle would keep of it."""
    kind = type(value)
    for name, member in vars(kind).items() if is_ours(home(kind)) else ():
        if isinstance(member, functools.cached_property):
            getattr(value, name)  # A puzzle's embeddings count, whether or not they are due.
    reducer = cloudpickle.Pickler.dispatch_table.get(kind)
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if not isinstance(recipe, str):
        return [kind, *(list(part) if isinstance(part, Iterator) else part for part in recipe)]
    if is_users(module := home(value) or home(kind)):
        raise Unseen(f"{recipe} cannot be copied")
    return [kind, recipe, module, library(module) or vars(value)]


def _content(array: Any) -> Any:
    if array.dtype.hasobject:
        return array.tolist()
    return xxh3_128_digest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _module(module: ModuleType) -> list[Any]:
    if release := library(module.__name__):
        return ["module", module.__name__, release]
    if "__getattr__" in vars(module):
        raise Unseen(f"it uses the whole of {module.__name__}, whose names are made on demand")
    return ["module", {name: item for name, item in vars(module).items() if name[:2] != "__"}]


def _class(kind: type) -> list[Any]:
    name = ["class", home(kind), kind.__name__, library(home(kind))]
    if kind.__flags__ & 1 << 8 or is_published(kind):  # The flag marks a class written in C.
        return [name]
    members = {n: member for n, member in sorted(vars(kind).items()) if not _NOTES(n)}
    return [name, type(kind), kind.__bases__, members]


def _function(function: FunctionType) -> list[Any]:
    module = function.__globals__.get("__name__") or ""  # A decorator fakes `__module__`.
    name = ["function", module, function.__qualname__, library(module)]
    if library(module) and is_published(function):
        return [name]
    defaults = function.__defaults__, function.__kwdefaults__
    named = () if library(module) else _named(function, is_users(module))
    name.append(_code_key(function.__code__))
    return [name, defaults, function.__closure__, vars(function) or None, *named]


def _named(function: FunctionType, users: bool) -> Iterator[Any]:
    """What the global names in a function mean now, and what it imports."""
    scope = function.__globals__
    chains, imports = _names(function.__code__)
    for name, *attributes in chains:
        value = scope.get(name, Unseen)  # the mark of a builtin, or of a name yet to be defined
        while attributes and isinstance(value, ModuleType) and is_ours(value.__name__):
            value = getattr(value, attributes.pop(0), Unseen)
        if users and _BY_STRING(name if value is Unseen else home(value)):
            raise Unseen(f"{function.__name__} uses {name}")
        yield value
    for level, members, name in imports:
        if users and (level or is_users(name) or _BY_STRING(name)):
            raise Unseen(f"{function.__name__} imports {name} inside itself")
        if release := library(name.partition(".")[0]):
            yield release
        else:
            module = __import__(name, fromlist=members)
            yield [getattr(module, member) for member in members] if members else module


@functools.cache
def _names(code: CodeType) -> tuple[list[tuple[str, ...]], list[tuple[Any, ...]]]:
    """Each global name in some code, with the attributes that follow it; and each import."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    chains, imports = [], []
    for place, step in enumerate(steps):
        if step.opname in _GLOBALS:
            dots = takewhile(lambda s: s.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[place + 1 :])
            chains.append((step.argval, *(dot.argval for dot in dots)))
        elif step.opname == "IMPORT_NAME":
            imports.append(tuple(each.argval for each in steps[place - 2 : place + 1]))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            chains += _names(inner)[0]
            imports += _names(inner)[1]
    return sorted(set(chains)), imports


@functools.cache
def _code_key(code: CodeType) -> str:
    """What code does, wherever it was written."""
    fields = """code consts names varnames freevars cellvars exceptiontable flags
        argcount posonlyargcount kwonlyargcount"""
    return Walk().key([getattr(code, f"co_{name}") for name in fields.split()])
