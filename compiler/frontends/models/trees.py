"""Reads the tree ensembles of `ai.onnx.ml`: TreeEnsembleClassifier, TreeEnsembleRegressor and TreeEnsemble."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.frontends.models.ensembles import MOST_SPLITS, Aggregate, Ensemble, Floats, Integers
from lathe.compiler.frontends.models.xgboost_json import read_xgboost
from lathe.errors import InputError

__all__ = ["Ensemble", "read_ensemble", "read_xgboost"]

T = TypeVar("T")

MOST_LEAF_VALUES = 2**25
"""The limit on the number of leaves times the number of targets."""
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_AGGREGATES: dict[str, Aggregate] = {"AVERAGE": "sum", "SUM": "sum", "MIN": "min", "MAX": "max"}
"""This, `_MODES` and `_TRANSFORMS` are in the order in which TreeEnsemble numbers them."""


def read_ensemble(op_type: str, attributes: Mapping[str, Any]) -> Ensemble:
    """Reads one node, given its decoded attributes. The rules for missing values are ignored, since NaN is no input."""
    given = _Attributes(attributes)
    if op_type == "TreeEnsemble":
        return _of_splits_and_leaves(given)
    if op_type == "TreeEnsembleRegressor":
        return _of_nodes(given, "target", given.number("n_targets"), attributes.get("aggregate_function", "SUM"))
    labels = given.array("classlabels_strings", object, []).tolist() or given.integers("classlabels_int64s").tolist()
    return _classifier(_of_nodes(given, "class", len(labels), "SUM"), tuple(labels))


class _Attributes:
    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._attributes = attributes

    def array(self, name: str, dtype: type, default: object = None) -> NDArray[Any]:
        value = self._attributes.get(f"{name}_as_tensor", self._attributes.get(name, default))
        if value is None:
            raise InputError(f"it lacks the attribute {name}")
        try:
            return np.array(value, dtype).ravel()
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"its attribute {name} has the wrong type") from None

    def integers(self, name: str) -> Integers:
        return self.array(name, np.int64)

    def number(self, name: str, default: int | None = None) -> int:
        return int(_alike(self.array(name, np.int64, default), np.zeros(1))[0].item())

    def text(self, name: str, default: str) -> str:
        return str(self._attributes.get(name, default))

    def precision(self, name: str) -> type[np.floating[Any]]:
        """Returns the float type of the thresholds.

        They are doubles only in a tensor, and the features then are too.
        """
        value = self._attributes.get(f"{name}_as_tensor", self._attributes.get(name))
        return np.float64 if isinstance(value, np.ndarray) and value.dtype == np.float64 else np.float32


def _alike(*arrays: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    if len(set(map(len, arrays))) > 1:
        raise InputError("its attributes differ in length")
    return arrays


def _numbered(choices: Sequence[T], number: int, what: str) -> T:
    if not 0 <= number < len(choices):
        raise InputError(f"its {what} is {number}, which is unknown")
    return choices[number]


def _within(numbers: Integers, count: int, what: str) -> Integers:
    if (outside := (numbers < 0) | (numbers >= count)).any():
        raise InputError(f"it names the {what} {numbers[outside][0]}, which it does not have")
    return numbers


def _leaves(count: int, targets: int, rows: Integers, columns: Integers, weights: Floats) -> Floats:
    if not 0 < count * targets <= MOST_LEAF_VALUES or targets < 0:
        raise InputError(
            f"it has {count:,} leaves and {targets:,} targets; the limit is 1 to {MOST_LEAF_VALUES:,} values"
        )
    if np.isnan(weights).any():
        raise InputError("it has a leaf that is not a finite number")
    leaves, places = np.full((count, targets), np.nan), (rows, _within(columns, targets, "target"))
    leaves[places] = 0
    np.add.at(leaves, places, weights)
    return leaves


def _of_nodes(given: _Attributes, prefix: str, targets: int, aggregate: str) -> Ensemble:
    """Reads the older operators, whose nodes are named by a tree and a number, and may be leaves."""
    trees, numbers, features, true, false, modes, values = _alike(
        *(given.integers(f"nodes_{name}ids") for name in ("tree", "node", "feature", "truenode", "falsenode")),
        given.array("nodes_modes", str),
        given.array("nodes_values", float),
    )
    splits = modes != "LEAF"
    if splits.sum() > MOST_SPLITS:
        raise InputError(f"its trees have {splits.sum():,} splits, and the limit is {MOST_SPLITS:,}")
    names = list(zip(trees.tolist(), numbers.tolist(), strict=True))
    places = dict(zip(names, np.where(splits, splits.cumsum() - 1, -(~splits).cumsum()).tolist(), strict=True))
    if len(places) < len(names):
        raise InputError("two of its nodes have the same number")

    def found(trees: Integers, numbers: Integers) -> Integers:
        """Returns the number of each of those nodes that is a split, and the complement of the number of each leaf."""
        try:
            return np.array([places[name] for name in zip(trees.tolist(), numbers.tolist(), strict=True)], np.int64)
        except KeyError as error:
            raise InputError("tree {} has no node {}".format(*error.args[0])) from None

    owners, ends, columns, weights = _alike(
        *(given.integers(f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids")),
        given.array(f"{prefix}_weights", float),
    )
    if ((rows := ~found(owners, ends)) < 0).any():
        raise InputError("it gives a weight to a node that is not a leaf")
    firsts = np.sort(np.unique(trees, return_index=True)[1])
    branches = _Branches(
        features[splits], values[splits], found(trees[splits], true[splits]), found(trees[splits], false[splits])
    )
    return branches.ensemble(
        modes[splits],
        found(trees[firsts], numbers[firsts]),
        _leaves(int((~splits).sum()), targets, rows, columns, weights),
        aggregate,
        base=given.array("base_values", float, []),
        post_transform=given.text("post_transform", "NONE"),
        precision=given.precision("nodes_values"),
    )


def _of_splits_and_leaves(given: _Attributes) -> Ensemble:
    features, values, numbers, true, false, true_ends, false_ends = _alike(
        given.integers("nodes_featureids"),
        given.array("nodes_splits", float),
        *(
            given.integers(f"nodes_{name}")
            for name in ("modes", "truenodeids", "falsenodeids", "trueleafs", "falseleafs")
        ),
    )
    columns, weights = _alike(given.integers("leaf_targetids"), given.array("leaf_weights", float))
    for choices, ends in ((true, true_ends != 0), (false, false_ends != 0)):
        _within(choices[~ends], len(values), "node")
        choices[ends] = ~_within(choices[ends], len(weights), "leaf")
    modes = np.array(_MODES)[_within(numbers, len(_MODES), "mode")]
    branches = _Branches(features, values, true, false)
    return branches.ensemble(
        branches.without_sets(modes, given.array("membership_values", float, [])),
        _within(given.integers("tree_roots"), len(values), "node"),
        _leaves(len(weights), given.number("n_targets"), np.arange(len(weights)), columns, weights),
        _numbered(list(_AGGREGATES), given.number("aggregate_function", 1), "aggregate_function"),
        base=np.zeros(0),
        post_transform=_numbered(_TRANSFORMS, given.number("post_transform", 0), "post_transform"),
        precision=given.precision("nodes_splits"),
    )


class _Branches:
    """The tests of an ensemble, in any mode. Each leads to the number of another, or to the complement of a leaf's
    number.
    """

    def __init__(self, features: Integers, values: Floats, true: Integers, false: Integers) -> None:
        self._features, self._values, self._true, self._false = features, values, true, false

    def without_sets(self, modes: NDArray[np.str_], members: Floats) -> NDArray[np.str_]:
        """Turns each test of membership into a chain of equalities, and returns the new modes. NaN ends each set."""
        tests, sets = np.flatnonzero(modes == "BRANCH_MEMBER"), np.split(members, np.flatnonzero(np.isnan(members)))
        sets = [own for each in sets if len(own := each[~np.isnan(each)])]
        if len(sets) != len(tests):
            raise InputError(f"it has {len(tests)} tests of membership, and {len(sets)} sets")
        added, count = [(self._features, self._values, self._true, self._false)], len(modes)
        for at, (first, *others) in zip(tests, sets, strict=True):
            following = np.append(count + np.arange(len(others)), self._false[at])
            self._values[at], self._false[at], count = first, following[0], count + len(others)
            feature, true = (np.full(len(others), each[at]) for each in (self._features, self._true))
            added.append((feature, np.array(others), true, following[1:]))
        self._features, self._values, self._true, self._false = map(np.concatenate, zip(*added, strict=True))
        return np.append(np.where(modes == "BRANCH_MEMBER", "BRANCH_EQ", modes), ["BRANCH_EQ"] * (count - len(modes)))

    def ensemble(
        self, modes: NDArray[np.str_], roots: Integers, leaves: Floats, aggregate: str, base: Floats, **fields: Any
    ) -> Ensemble:
        """Restates each test as one split, or an equality as two."""
        for value, known in ((aggregate, _AGGREGATES), (fields["post_transform"], _TRANSFORMS)):
            if value not in known:
                raise InputError(f"it asks for {value}, which is none of {', '.join(known)}")
        if unknown := set(modes.tolist()) - set(_MODES[:-1]):
            raise InputError(f"a node has the mode {min(unknown)}, which is unknown")
        if len(base) > leaves.shape[1]:
            raise InputError(f"it has {len(base)} base values for {leaves.shape[1]} targets")
        after, equal = np.nextafter(self._values, np.inf), np.isin(modes, ("BRANCH_EQ", "BRANCH_NEQ"))
        cuts = np.where(np.isin(modes, ("BRANCH_LEQ", "BRANCH_GT")), after, self._values)
        true_below = np.isin(modes, ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_NEQ"))
        choices = np.where(true_below, [self._true, self._false], [self._false, self._true]).T
        seconds = choices[equal, ::-1]
        choices[equal, 1] = len(cuts) + np.arange(len(seconds))
        choices, splits = np.concatenate([choices, seconds]), len(cuts) + len(seconds)
        return Ensemble(
            features=np.append(self._features, self._features[equal]),
            cuts=np.append(cuts, after[equal]),
            choices=np.where(choices < 0, splits + ~choices, choices),
            roots=np.where(roots < 0, splits + ~roots, roots),
            leaves=leaves / max(len(roots), 1) if aggregate == "AVERAGE" else leaves,
            base=np.pad(base, (0, leaves.shape[1] - len(base))),
            aggregate=_AGGREGATES[aggregate],
            **fields,
        )


def _classifier(ensemble: Ensemble, labels: tuple[Any, ...]) -> Ensemble:
    """Adds the labels to an ensemble.

    With two classes and weights for one, those are the second's score. The first's is 1 less it, if that is a
    probability, and otherwise its negation.
    """
    weighted = np.flatnonzero(~np.isnan(ensemble.leaves).all(axis=0))
    if len(labels) != 2 or len(weighted) != 1:
        return replace(ensemble, labels=labels)
    leaves, base = ensemble.leaves[:, weighted], ensemble.base[[int(ensemble.base[1] != 0)]]
    if ensemble.post_transform == "NONE" and (leaves < 0).any():
        leaves, base = leaves * [-1, 1], base * [-1, 1]
    return replace(ensemble, leaves=leaves, base=base, labels=labels)
