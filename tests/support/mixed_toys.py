"""Mixed programs under parameters with no security at all, and cuts that are given by hand."""

from contextlib import contextmanager
from unittest.mock import patch

from support.toys import toy_parameters

import lathe
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.bgv.forms import secret_nodes
from lathe.compiler.mixed import choice
from lathe.compiler.mixed.cuts import Cut
from lathe.compiler.network import Strategy
from lathe.compiler.schemes import SCHEMES
from lathe.compiler.schemes.protocol import Offer
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.lowering import lower


def cut_with(graph, is_packed):
    """BGV computes each secret node for which `is_packed(node)` holds."""
    packed = frozenset(name for name in secret_nodes(graph) if is_packed(graph.nodes[name]))
    return Cut(0, 0, 0, packed, frozenset(name for name, each in graph.inputs.items() if each.secret))


def is_arithmetic(node):
    return node.op in ("add", "sub", "mul", "matmul", "sum")


@contextmanager
def toy_stages(is_packed=is_arithmetic, ring_size=1024, radix=15, **changes):
    """Within it, a mixed program has that cut, a ring that takes any modulus, and toy parameters with those changes."""

    def on_toys(graphs, request, rival=None):
        plan = Plan(conversions=request.options.conversions, public_key=request.options.public_key)
        built = generate_code(lower(graph := graphs[0], Strategy(clearing_radix=radix)), plan)
        parameters = toy_parameters(built, **{"size": 512} | changes)
        return Offer([finished(graph.name, (graph.inputs, graph.returns), built, parameters, request.goal)])

    with (
        patch.object(SCHEMES["tfhe"], "candidates", on_toys),
        patch.object(choice, "proposed_cuts", lambda graph, *_, **__: [cut_with(graph, is_packed)]),
        patch.multiple(choice, USUAL_RINGS=(ring_size, ring_size), USUAL_DIMENSION=ring_size // 4),
        patch("lathe.compiler.bgv.choice.SMALLEST_RING", ring_size),
        patch("lathe.optimizer.bgv.search.secure_bits", lambda *_: 1500),
    ):
        yield


def toy_mixed(function, is_packed=is_arithmetic, **options):
    with toy_stages(is_packed):
        return lathe.compile(function, scheme="mixed", **options)
