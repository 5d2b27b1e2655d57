"""Nested tuples, lists and dicts of values, as `scan` takes them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lathe.errors import InputError


def _is_branch(tree: Any, arrays: bool) -> bool:
    return isinstance(tree, tuple | list | dict) and not (arrays and _spells_array(tree))


def _spells_array(tree: Any) -> bool:
    """Whether it is a list or a tuple of nothing but scalars, or a list of those."""
    if not isinstance(tree, list | tuple):
        return False
    return all(map(np.isscalar, tree)) or (isinstance(tree, list) and all(map(_spells_array, tree)))


def mapped(function: Callable[[Any], Any], tree: Any, arrays: bool = False) -> Any:
    """A tree of the same form with the function of each leaf. With `arrays`, a list of scalars is one leaf."""
    if not _is_branch(tree, arrays):
        return None if tree is None else function(tree)
    if isinstance(tree, dict):
        return {key: mapped(function, item, arrays) for key, item in tree.items()}
    items = [mapped(function, item, arrays) for item in tree]
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def leaves(tree: Any, arrays: bool = False) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree, arrays)
    return found


def rebuilt(form: Any, new_leaves: Iterable[Any], arrays: bool = False) -> Any:
    remaining = iter(new_leaves)
    return mapped(lambda _: next(remaining), form, arrays)


def matched(form: Any, tree: Any, what: str) -> list[Any]:
    """What `tree` has at each leaf of `form`."""
    if not _is_branch(form, arrays=False):
        if form is None and tree is not None:
            raise InputError(f"{what} has a value where there was None")
        return [] if form is None else [tree]
    keys = list(form) if isinstance(form, dict) else range(len(form))
    alike = (
        isinstance(tree, dict) and set(tree) == set(keys) if isinstance(form, dict) else isinstance(tree, tuple | list)
    )
    if not alike or len(tree) != len(form):
        entries = f"the keys {keys}" if isinstance(form, dict) else f"{len(form)} items"
        raise InputError(f"{what} must keep its form: a {type(form).__name__} with {entries}")
    return [leaf for key in keys for leaf in matched(form[key], tree[key], what)]
