"""Which ciphertexts a program takes as inputs: those whose noise its failure probability counts."""

from lathe.backend.bgv.ciphertexts import Whole, limbs_of
from lathe.backend.bind_inputs import needs_public_key, public_inputs, require_all
from lathe.backend.ciphertexts import Ciphertext, Ciphertexts, contents, require_fit, require_independent
from lathe.backend.glwe_inputs import check_packed
from lathe.backend.reused_inputs import reused_rows
from lathe.backend.runs import Case
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import public_values
from lathe.compiler.program.secrets import RING
from lathe.errors import InputError
from lathe.spelling import setting


def admitted(program: CompiledProgram, key_id: str, inputs: Ciphertexts) -> Case:
    graph, bundle = program.graph, contents(inputs, key_id)
    held = bundle.for_scheme_of(program)
    # What to do about results that were fed back is said before their names and layouts are compared.
    for name, each in held.items():
        if each.is_result and (graph.reuse is None or each.reusable_noise is None):
            reusing = f", or compile with {setting('reusable', True)}, beside the function that made it"
            advice = "encrypt it afresh" + reusing * (not each.port.in_slots)
            raise InputError(f"{name} is a result, with more noise than a program admits; {advice}")
    require_all(program, held)
    require_fit(
        held,
        graph.inputs,
        lambda name: held[name].mismatch(program, graph.inputs[name], graph.input_secrets.get(name, RING)),
        "input",
    )
    public = public_inputs(program, bundle)
    encrypted = {name: _admitted(program, name, each) for name, each in held.items()}
    if graph.reuse is None:
        require_independent({name: each.masks for name, each in held.items()})
    return Case(encrypted, public_values(graph, public))


def _admitted(program: CompiledProgram, name: str, each: Ciphertext) -> object:
    """Returns the form in which the kernels take an input."""
    wholes = [block for block in each.blocks if isinstance(block, Whole)]
    if (wholes or each.coefficients) and not program.graph.public_key:
        raise InputError(f"input {name} is under the public key, and {needs_public_key()}")
    if each.port.in_slots:
        at_the_top = all(limbs_of(block, program.ring) == len(program.ring.primes) for block in each.blocks)
        if not at_the_top or any(set(block.factor) != {1} for block in wholes):
            raise InputError(f"the ciphertext of {name} was not made with these keys")
        return each.blocks
    if each.port.packing:
        check_packed(program, name, each)
    if each.seeded:
        return each.seeded
    if each.coefficients:
        if not each.coefficients.holds(program.sent_words(name), program.keys.secrets[each.secret]):
            raise InputError(f"the ciphertext of {name} was not made with the public key of these keys")
        return each.coefficients
    assert program.graph.reuse and each.reusable_noise is not None
    if not program.graph.reuse.admits(each.reusable_noise):
        advice = f"compile both programs together, or this one with {setting('compatible_with')}"
        raise InputError(f"input {name} has more noise than this program admits; {advice}")
    return reused_rows(program, name, each)
