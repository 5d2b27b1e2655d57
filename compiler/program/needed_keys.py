"""Derives the keys that a graph needs under its parameters.

The runtime believes no file, so it derives them again, in needed_keys.rs, and refuses a program whose keys differ.
Every test that encrypts therefore holds the two together.
"""

from collections.abc import Iterator, Sequence

from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.key_specification import (
    EvaluationKeySpecification,
    KeyKind,
    KeyName,
    KeySpecification,
    RingKeys,
    SecretSpecification,
)
from lathe.compiler.program.reuse import Reuse, StoredForm
from lathe.compiler.program.secrets import Secret, named, part_of
from lathe.errors import InputError, require
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import Computation, Step, Variant
from lathe.optimizer.method import LONGEST_BLOCK
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.slots import SlotsParameters


def specification(graph: FheGraph, *sets: Parameters, ring: BgvParameters | None = None) -> KeySpecification:
    """Lists the keys of a graph, given the parameters of each part, and those of its packed values."""
    if bool(ring) != bool(graph.ring_size):
        raise InputError("it must have BGV parameters if it has BGV operations, and otherwise none")
    if len(sets) != len(graph.parts):
        raise InputError(f"its operations need {len(graph.parts)} parameter sets, and it has {len(sets)}")
    secrets: dict[Secret, SecretSpecification] = {}
    for number, (part, p) in enumerate(zip(graph.parts, sets, strict=True)):
        secrets |= _secrets(number, p, part.has_small, part.rotated)
    keys = [key for number, p in enumerate(sets) for key in _evaluation_keys(graph, number, p)]
    if graph.reuse and graph.reuse.stored and (trace := storage_key(graph.reuse.stored)) not in keys:
        require(all(key.kind != "trace" for key in keys), "its results are stored by another trace key than it has")
        keys.append(trace)
    packed = ring_keys(graph.computation, ring) if ring else None
    require(_slots(sets) or not graph.slots, "the program needs the parameters of a ring of slots")
    return KeySpecification(
        secrets=secrets, evaluation=tuple(keys), reproducible=_reproducible(sets), ring=packed, slots=_slots(sets)
    )


def storage_key(form: StoredForm) -> EvaluationKeySpecification:
    """Returns the trace key that packs a reusable program's results."""
    return EvaluationKeySpecification(
        kind="trace", source="large", target="large", base_log=form.base_log, level=form.level
    )


def check_specification(
    keys: KeySpecification, sets: Sequence[Parameters], ring: BgvParameters | None, reuse: Reuse | None
) -> None:
    """Refuses a secret or a key that no graph could ask of those parameters, so that rating them rates the keys."""
    fault, secrets = "the keys that it lists do not match its parameters", dict[Secret, SecretSpecification]()
    rotated = {key.target: key.source for key in keys.evaluation if key.kind == "bootstrap"}
    for number, p in enumerate(sets):
        secrets |= _secrets(number, p, named("small", number) in keys.secrets, rotated.get(named("large", number)))
    require(keys.secrets == secrets and keys.reproducible == _reproducible(sets) and keys.slots == _slots(sets), fault)
    storing = [storage_key(reuse.stored)] if reuse and reuse.stored else []
    require(set(storing) <= set(keys.evaluation), fault)
    for key in set(keys.evaluation) - set(storing):
        require({key.source, key.target} <= secrets.keys(), fault)
        large, small = (named(kind, part_of(key.target)) for kind in ("large", "small"))
        sources = {"key_switch": secrets.keys() - {small}, "bootstrap": {large, small}}.get(key.kind, {large})
        require(key.source in sources and key.target == (small if key.kind == "key_switch" else large), fault)
        require(key == _key(sets[part_of(key.target)], key.kind, key.source, key.target, key.boxes), fault)
    require(len({(key.kind, key.source, key.target) for key in keys.evaluation}) == len(keys.evaluation), fault)
    names = set(keys.ring_keys)
    require(keys.ring == (ring and _ring_keys(names, ring)), fault)
    if ring:
        kinds = {"rotation", "relinearization"} if ring.digit_primes else set()
        kinds |= {"low_rotation", "to_subring", "from_subring"} if ring.refresh else set()
        require({name.kind for name in names} <= kinds | ({"equation"} if ring.variant == "qe" else set()), fault)
        require(all(name.distance < ring.slots for name in names), fault)


def _slots(sets: Sequence[Parameters]) -> SlotsParameters | None:
    require(not any(p.slots for p in sets[1:]), "only its first parameter set may have a ring of slots")
    return sets[0].slots if sets else None


def _reproducible(sets: Sequence[Parameters]) -> bool:
    if len({p.reproducible for p in sets}) > 1:
        raise InputError("either all of its parameter sets are reproducible, or none")
    return any(p.reproducible for p in sets)


def _secrets(number: int, p: Parameters, has_small: bool, rotated: Secret | None) -> dict[Secret, SecretSpecification]:
    """Returns the secrets of one part, whose bootstraps read ciphertexts under `rotated`."""
    large, small = named("large", number), named("small", number)
    if p.key_distribution != "binary" and not (has_small and rotated == small):
        raise InputError(f"{p.key_distribution} keys are for rotations by an LWE key, and the program has none")
    if has_small and not p.ks_level:  # A set without them has no LWE key, and none would be rated.
        raise InputError("the program needs ks_base_log and ks_level")
    secrets = {
        large: SecretSpecification(
            rank=p.glwe_dimension,
            size=p.polynomial_size,
            noise=p.noise,
            log2_std=p.glwe_log2_std,
            prefix=small if p.method.shared else None,
        )
    }
    if p.block_length > LONGEST_BLOCK:
        raise InputError(
            f"Lathe runs blocks of up to {LONGEST_BLOCK} bits; a block_length of {p.block_length} can only be checked"
        )
    if has_small:
        secrets[small] = SecretSpecification(
            rank=p.lwe_dimension,
            size=1,
            noise=p.noise,
            log2_std=p.lwe_log2_std,
            distribution=p.key_distribution,
            block_length=p.block_length,
        )
    return secrets


def key_for(step: Step, variant: Variant) -> KeyName | None:
    if step.kind == "rotate":
        return KeyName("rotation", step.operand)
    if step.kind == "relinearize":
        return KeyName("relinearization")
    return KeyName("equation") if (step.kind, variant) == ("multiply", "qe") else None


def ring_keys(computation: Computation, parameters: BgvParameters) -> RingKeys:
    keys = {key for step in computation.steps if (key := key_for(step, computation.variant))}
    keys |= {KeyName("rotation", distance) for distance in computation.other_rotations}
    if plan := computation.refresh:
        keys |= {KeyName("rotation", distance) for distance in plan.distances_up}
        keys |= {KeyName("low_rotation", distance) for distance in plan.distances_down}
        keys |= {KeyName("relinearization"), KeyName("to_subring"), KeyName("from_subring")}
    return _ring_keys(keys, parameters)


def _ring_keys(keys: set[KeyName], parameters: BgvParameters) -> RingKeys:
    shared = parameters.model_dump(exclude={"plaintext_primes", "levels"})
    return RingKeys(**shared, evaluation=tuple(sorted(keys)))


def _key(p: Parameters, kind: KeyKind, source: Secret, target: Secret, boxes: int = 1) -> EvaluationKeySpecification:
    """Returns a key of that kind under a secret of the set `p`."""
    name = {"key_switch": "ks", "bootstrap": "pbs"}.get(kind, "pack")
    if not (gadget := p.gadget(name)).level:
        raise InputError(f"the program needs {name}_base_log and {name}_level")
    fields = {
        "key_switch": {"word_bits": 32 if p.narrow() else 64, "degree": p.ks_degree, "seeded": p.seeded_keys > 0},
        "bootstrap": {"unfolding": p.unfolding, "seeded": p.seeded_keys > 1},
        "packing": {"boxes": boxes},
    }
    given = {"kind": kind, "source": source, "target": target, "base_log": gadget.base_log, "level": gadget.level}
    return EvaluationKeySpecification.model_validate(given | fields.get(kind, {}))


def _evaluation_keys(graph: FheGraph, number: int, p: Parameters) -> Iterator[EvaluationKeySpecification]:
    """Yields the keys that are encrypted under the secrets of one part."""
    part, large = graph.parts[number], named("large", number)
    for origin, target in graph.switches:
        if target == named("small", number):
            yield _key(p, "key_switch", origin, target)
    if part.rotated:
        yield _key(p, "bootstrap", part.rotated, large)
    conversion = part.conversion(p.circuit_bootstrap)
    if part.selects and not (conversion and p.cbs_level):
        raise InputError("the program needs circuit_bootstrap, cbs_base_log and cbs_level")
    if part.traces and conversion == "classic":
        raise InputError("packed GGSW bits need the trace key of the refined circuit bootstrap")
    if part.multiplies and part.selects and p.circuit_bootstrap != "refined":
        raise InputError("circuit_bootstrap must be refined in a program that has a tensor product")
    if part.pairs and p.circuit_bootstrap != "refined":
        raise InputError("circuit_bootstrap must be refined in a program that has paired circuit bootstraps")
    if part.packing == "packing":
        yield _key(p, "packing", large, large, part.packed_boxes)
    elif conversion not in (None, "sent"):
        yield _key(p, "functional" if conversion == "classic" else "trace", large, large)
