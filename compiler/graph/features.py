"""Matches named data, such as a data frame, with the named elements of a model's input."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lathe.compiler.graph.floats import Doubles, floats
from lathe.errors import InputError

Features = tuple[str, ...]
_MOST_LISTED = 6


def as_features(names: Iterable[object] | None) -> Features | None:
    """Returns the names if they are distinct texts. Mere numbers, which pandas gives unnamed columns, name nothing.

    >>> as_features(["age", "2024"]), as_features(["0", "1"]), as_features(["age", "age"])
    (('age', '2024'), None, None)
    """
    given = [] if names is None else list(names)
    texts = tuple(dict.fromkeys(str(each) for each in given if isinstance(each, str) and each.strip()))
    return texts if len(texts) == len(given) and not all(map(str.isdecimal, texts)) else None


def names_in(data: Any) -> list[object]:
    """The names of a data frame's columns, or of the values in one of its rows or in a dict."""
    return list(data.columns if hasattr(data, "columns") else data.keys() if hasattr(data, "keys") else ())


def is_named(data: Any) -> bool:
    return any(isinstance(each, str) and not each.isdecimal() for each in names_in(data))


def in_order_of(features: Features, data: Any, name: str) -> Doubles:
    """Takes each feature out of named data, and lists them along the last axis. Other columns are ignored."""
    names = names_in(data)
    if missing := [each for each in features if each not in names]:
        raise InputError(f"{name} lacks {described(missing)}")
    if repeated := [each for each in features if names.count(each) > 1]:
        raise InputError(f"{name} has {described(repeated)} twice")
    columns = [floats(data[each], each) for each in features]
    if len({each.shape for each in columns}) > 1:
        raise InputError(f"the features of {name} have different numbers of cases")
    return np.stack(columns, axis=-1)


def warn_of_order(name: str, columns: Sequence[object]) -> None:
    """Says that named columns are matched by position, since there is nothing to check their order against."""
    order = f"the columns are taken in the order given ({_listed(columns)})"
    warnings.warn(f"the elements of input {name} have no names, so {order}", stacklevel=2)


def described(features: Sequence[str]) -> str:
    return f"the model's feature{'s' * (len(features) > 1)} {_listed(features)}"


def _listed(names: Sequence[object]) -> str:
    shown = [f"{each!r:.40}" for each in names[:_MOST_LISTED]]
    return ", ".join(shown) + f" and {len(names) - len(shown):,} more" * (len(names) > len(shown))
