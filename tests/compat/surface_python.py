"""Prints the package's public names and signatures. PyTorch need not be there."""

import dataclasses
import inspect
import sys
from unittest import mock

sys.modules.update(dict.fromkeys(["torch", "torch.distributed"], mock.MagicMock()))

import unspool.torch  # noqa: E402
from unspool import _check, _options  # noqa: E402

PROTOCOLS = {"__init__", "__iter__", "__next__", "__enter__", "__exit__", "__bool__", "__len__"}


def parameters(name, function):
    """One line for each, so that a new one with a default changes no other."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    needed = [p.name for p in listed if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name}({', '.join(needed)})"
    for place, each in enumerate(listed):
        bare = each.replace(annotation=each.empty)
        by_place = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        yield f"{name}: {f'argument {place}' if by_place else 'keyword'} {bare}"


def members(name, kind):
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if is_known(base))
    if issubclass(kind, tuple):
        yield f"{name} unpacks to {', '.join(kind._fields)}"
        yield from (
            f"{name}: default {key}={value!r}" for key, value in kind._field_defaults.items()
        )
        return
    ours = [base for base in kind.__mro__ if base.__module__.startswith("unspool")]
    for member in {key for base in ours for key in [*vars(base), *inspect.get_annotations(base)]}:
        value = inspect.getattr_static(kind, member, None)
        if member == "__init__":
            if inspect.isfunction(value) and not dataclasses.is_dataclass(kind):
                yield from parameters(name, value)
        elif member.startswith("_"):
            yield from [f"{name}.{member}"] * (member in PROTOCOLS)
        elif inspect.isfunction(value):
            yield from parameters(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


def is_known(base):
    public = base.__module__ == "builtins" or getattr(unspool, base.__name__, None) is base
    return public and base not in (object, BaseException)


def describe():
    for module in unspool, unspool.torch:
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield name
            if inspect.isclass(value):
                yield from members(name, value)
            elif callable(value):
                yield from parameters(name, value)
    for key, value in vars(_check).items():  # the parts of a report
        ours = inspect.isclass(value) and value.__module__ == _check.__name__
        if ours and not key.startswith("_") and key not in unspool.__all__:
            yield from members(f"unspool.CheckReport's {key}", value)
    yield from (f"**options: keyword {keyword}" for keyword in _options.TABLE)


print(*describe(), sep="\n")
