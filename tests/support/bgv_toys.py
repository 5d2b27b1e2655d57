"""BGV programs under parameters with no security at all, and random steps."""

from contextlib import contextmanager
from random import Random
from unittest.mock import patch

import numpy as np

import lathe
from lathe.compiler.bgv import refresh_choice
from lathe.compiler.graph import Int
from lathe.compiler.program.compiled import CompiledProgram, Requirements
from lathe.compiler.program.graph import FheGraph, Result
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.program.operations.packed import of_steps
from lathe.compiler.program.port import Port
from lathe.errors import InputError
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.primes import distinct_primes, plaintext_primes
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.steps import Step, state_after

KINDS = ("combine", "add_plain", "multiply_plain", "multiply", "raise", "relinearize", "rotate", "switch")


def toy_bgv_parameters(graph, copies=1, drops=2, last=4, special=2, digit_primes=2):
    """Each level drops `drops` primes of about 55 bits, and the last keeps `last`."""
    levels = [last + drops * level for level in range(1 + max(state.level for state in graph.states))][::-1]
    plain = plaintext_primes(graph.ring_size, graph.computation.span, copies)
    special *= graph.variant != "ss"
    primes = distinct_primes(graph.ring_size, [59.9 - 5 * (i % 3) for i in range(levels[0] + special)], plain)
    return BgvParameters(
        ring_size=graph.ring_size,
        plaintext_primes=plain,
        primes=primes[: levels[0]],
        levels=levels,
        special_primes=primes[levels[0] :],
        digit_primes=digit_primes,
        noise_std=3.2,
        variant=graph.variant,
    )


def toy_bgv_program(graph, returns="dict", **shape):
    ring = toy_bgv_parameters(graph, **shape)
    return CompiledProgram(
        name="toy",
        inputs={name: Int(port.low, port.high, port.shape) for name, port in graph.inputs.items()}
        | graph.public.inputs,
        returns=returns,
        requirements=Requirements(security=128, log2_p_fail=-128, per_bootstrap=False, cost_model="time"),
        graph=graph,
        ring_parameters=ring,
        keys=specification(graph, ring=ring),
    )


def toy_plan(ring_size=128, slots=64, subring_size=16, down=(2, 3), up=(2, 1), baby_steps=4, bound=12):
    return Refresh(subring_prime=distinct_primes(ring_size, [49], ())[0], **locals())


@contextmanager
def only_ring(plan):
    """Within it, the compiler finds only the plan's ring secure, with its slots and four levels between refreshes."""
    with (
        patch("lathe.optimizer.bgv.search.secure_bits", lambda size, _: 1200 * (size == plan.ring_size)),
        patch.multiple(
            refresh_choice,
            plans=lambda size, slots, *_: [plan] * (size == plan.ring_size),
            most_levels=lambda *_: 4,
            LARGEST_RING=plan.ring_size,
            SUBRINGS=(plan.slots,),
            ROOMY_SLOTS=plan.slots,
            FINALISTS=1,
        ),
    ):
        yield


def graph_of(steps, ring_size, modulus, outputs, variant="standard", public_key=False):
    """It has the inputs x, y and w, which is public. Plaintext 0 is a scalar, 1 has a period of 4 and 2 fills the ring.
    An output is every slot of a step, modulo `modulus`."""

    @lathe.function(w=lathe.Int(-(2**70), 2**70, shape=(ring_size,), secret=False))
    def public(w):
        return w

    def port(length, low):
        return Port(shape=(length,), low=low, high=low + modulus - 1, blocks=(np.arange(1, length + 1),))

    inputs = {"x": port(ring_size, -5), "y": port(ring_size // 2, 0)}
    steps = Step("input", operand=0), Step("input", operand=1), *steps
    return FheGraph(
        ring_size=ring_size,
        variant=variant,
        public_key=public_key,
        inputs=inputs,
        public=public.graph,
        plaintexts=tuple(np.arange(length) for length in (1, 4, ring_size)),
        operations=tuple(of_steps(steps, [0] * len(steps), inputs)),
        labels=("here",),
        outputs={f"at{step}": Result(port=port(ring_size, -7), steps=(step,)) for step in outputs},
    )


def random_steps(seed, ring_size, variant="standard", count=40):
    """They follow the two inputs of `graph_of`. Also gives those that can be outputs. No value has over four factors,
    plain or not, since its last switch."""
    random, steps = Random(seed), []
    made = [(state_after(Step("input"), [], variant), 1)] * 2
    while len(steps) < count:
        kind = random.choice(KINDS)
        arity = {"combine": random.choice([1, 2, 3, 17]), "multiply": 2}.get(kind, 1)
        first = (
            random.randrange(max(len(made) - 8, 0), len(made)) if random.random() < 0.7 else random.randrange(len(made))
        )
        peers = [at for at, (state, _) in enumerate(made) if state[:2] == made[first][0][:2]]
        sources = (first, *random.choices(peers, k=arity - 1))
        operand = {
            "add_plain": random.randrange(3),
            "multiply_plain": random.randrange(3),
            "rotate": random.choice([1, 3, ring_size // 2, ring_size - 1]),
            "switch": made[first][0].level + random.choice([1, 1, 2, 3]),
        }.get(kind, 0)
        weights = tuple(random.choice([1, -1, 0, 5, -(2**80) - 1]) for _ in sources) if kind == "combine" else ()
        step = Step(kind, sources, operand, weights)
        try:
            state = state_after(step, [made[at][0] for at in sources], variant)
        except InputError:
            continue
        degrees = [made[at][1] for at in sources]
        degree = sum(degrees) if kind == "multiply" else max(degrees) + (kind in KINDS[:5:2])
        if state.level <= 4 and degree <= 4:
            steps.append(step)
            made.append((state, 1 if kind == "switch" else degree))
    return steps, [at for at, (state, _) in enumerate(made) if not state.quadratic]
