"""Which ciphertexts a program takes as inputs: those whose noise its failure probability counts."""

from lathe.backend.ciphertexts import Ciphertext, Ciphertexts, contents, require_fit, whole_rows
from lathe.backend.feeding import NEEDS_PUBLIC_KEY
from lathe.backend.kernels import Encrypted
from lathe.backend.packed import check_packed
from lathe.backend.runs import Case
from lathe.compiler.fhe.interpreter import public_values
from lathe.compiler.graph import check_inputs
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError


def admitted(program: CompiledProgram, key_id: str, inputs: Ciphertexts) -> Case:
    graph, bundle = program.graph, contents(inputs, key_id)
    # What to do about results that were fed back is said before their names and layouts are compared.
    for name, each in bundle.encrypted.items():
        if each.is_result and (graph.reuse is None or each.reusable_noise is None):
            advice = "encrypt it afresh, or compile with --reusable, together with the function that made it"
            raise InputError(f"{name} is a result, with more noise than a program admits; {advice}")
    if graph.takes_inputs_apart and (missing := [name for name in graph.inputs if name not in bundle.encrypted]):
        advice = "a result goes to the input of its own name, and any other is given by name"
        advice = advice if graph.reuse else "give the ciphertexts of every party together"
        raise InputError(f"no ciphertext for input {', '.join(missing)}; {advice}")
    require_fit(bundle.encrypted, graph.inputs, graph.input_secrets, "input")
    public = check_inputs(graph.public.inputs, {name: array.values for name, array in bundle.public.items()})
    program.check_assumptions(public)
    encrypted = {name: _admitted(program, name, each) for name, each in bundle.encrypted.items()}
    if graph.reuse is None:
        _require_independent(bundle.encrypted)
    return Case(encrypted, public_values(graph, public))


def _admitted(program: CompiledProgram, name: str, each: Ciphertext) -> Encrypted:
    if each.port.packing:
        check_packed(program, name, each)
    if each.seeded:
        return each.seeded
    if each.coefficients:
        if not program.graph.public_key:
            raise InputError(f"input {name} is under the public key, and {NEEDS_PUBLIC_KEY}")
        if not each.coefficients.holds(program.sent_words(name), program.keys.secrets[each.secret]):
            raise InputError(f"the ciphertext of {name} was not made with the public key of these keys")
        return each.coefficients
    assert program.graph.reuse and each.reusable_noise is not None
    if any(weight > program.graph.reuse.noise.get(source, 0) for source, weight in each.reusable_noise.items()):
        raise InputError(f"input {name} has more noise than this program admits; compile both programs together")
    return whole_rows(program, name, each)


def _require_independent(encrypted: dict[str, Ciphertext]) -> None:
    """Ciphertexts with one mask have the same noise after a bootstrap, and a sum of them has more than is counted."""
    names: dict[object, str] = {}
    for name, each in encrypted.items():
        mask = each.coefficients.glwes[:4].tobytes() if each.coefficients else each.seeded and each.seeded.seed
        if mask and (twin := names.setdefault(mask, name)) != name:
            raise InputError(f"inputs {twin} and {name} are one ciphertext, which only a reusable program admits")
