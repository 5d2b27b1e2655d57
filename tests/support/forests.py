"""Random decision trees as nested `np.where`, and programs that evaluate them as diagrams on toy parameters."""

import operator

import numpy as np
from support.toys import toy_parameters

from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.forests import diagram_lowerings
from lathe.compiler.options import Options
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.optimizer.goal import Goal

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def random_tree(random, depth, features, low, high, leaf):
    """Returns a function of an array of features, which lie in low..high."""
    if not depth:
        value = leaf()
        return lambda x: value
    feature, threshold = int(random.integers(features)), int(random.integers(low, high + 1))
    compare = COMPARISONS[random.choice(6, p=[0.22] * 4 + [0.06] * 2)]
    first, second = (random_tree(random, depth - 1, features, low, high, leaf) for _ in range(2))
    return lambda x: np.where(compare(x[feature], threshold), first(x), second(x))


def toy_forest(function, form=None, cases=1, **changes):
    graph = function.graph
    options = Options(send=form and dict.fromkeys(graph.inputs, form))
    network = diagram_lowerings(graph, None, options).lowerings[0].network(graph)
    built = generate_code(network, Plan(cases=cases))
    inputs = {name: port.declared for name, port in built.inputs.items()}
    return finished(graph.name, (inputs, graph.returns), built, toy_parameters(built, **changes), Goal())
