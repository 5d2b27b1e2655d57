"""Encrypts and decrypts NumPy arrays in the Rust runtime, and has it gather a run's inputs from several sources."""

from collections.abc import Mapping, Sequence

import numpy as np

from lathe.backend import _native
from lathe.backend.cases import Named, cases_of, runs_of
from lathe.backend.ciphertexts import Bundle, Ciphertexts
from lathe.backend.keys import PublicKeys, SecretKeys
from lathe.backend.machine import host
from lathe.backend.records import handed, received, refusals
from lathe.backend.runtime import loaded_client
from lathe.compiler.graph import Array, check_inputs
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.values import read_inputs
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.errors import InputError
from lathe.spelling import setting


def encrypt_cases(
    program: EitherProgram,
    keys: SecretKeys | PublicKeys,
    cases: Sequence[Named],
    many: bool,
    threads: int | None = None,
    ready: Mapping[str, Ciphertexts] | None = None,
) -> list[Ciphertexts]:
    """Encrypts cases that have been checked, and returns the inputs of each run. `ready` ciphertexts go in them all."""
    runs = runs_of(program, cases, many)
    return [encrypt(program, keys, {**run.values, **(ready or {})}, threads, run.cases) for run in runs]


@refusals()
def encrypt(
    program: EitherProgram,
    keys: SecretKeys | PublicKeys,
    values: Mapping[str, object],
    threads: int | None = None,
    cases: int | None = None,
) -> Ciphertexts:
    """Encrypts the secret inputs of one run. Any of a reusable program's inputs may be ciphertexts already."""
    ready = ready_inputs(program, values)
    plain = {name: value for name, value in values.items() if name not in ready}
    if ready and not plain:
        return gathered(program, keys.id, [], ready)
    checked = read_inputs(program.inputs, plain, program.ports.takes_inputs_apart)
    if isinstance(program, CompiledProgram):
        program.check_assumptions(checked)  # Unlike the runtime's refusal, this one quotes the source.
    arrays = [(name, array.shape, _items(array)) for name, array in checked.items()]
    own = Ciphertexts(received(Bundle, loaded_client(program).encrypt(host(threads), keys._held, arrays, cases)))
    return gathered(program, keys.id, [own], ready) if ready else own


def ready_inputs(program: EitherProgram, values: Mapping[str, object]) -> dict[str, Ciphertexts]:
    """Picks the values that are ciphertexts already, which only a reusable program takes."""
    ready = {name: value for name, value in values.items() if isinstance(value, Ciphertexts)}
    if ready and not program.ports.reuse:
        advice = f"to feed results back, compile with {setting('reusable', True)}"
        raise InputError(f"input {min(ready)} is already encrypted; {advice}")
    return ready


@refusals()
def gathered(
    program: EitherProgram, key_id: str, inputs: Sequence[Ciphertexts], named: Mapping[str, object]
) -> Ciphertexts:
    """Joins the shares in `inputs`, which may come from several parties, with the values that are `named`, which win.

    For a reusable program, `inputs` may be results. Each goes to the input of its name, or if there is one of them and
    one input is left, to that. A plain value is that of every case in the run.
    """
    encrypted = [(name, _share(value)) for name, value in named.items() if isinstance(value, Ciphertexts)]
    parts = loaded_client(program).gather(host(None), key_id, list(map(_share, inputs)), encrypted)
    bundle, plain = received(Bundle, parts), (name for name in named if not isinstance(named[name], Ciphertexts))
    public = bundle.public | {name: _in_every_case(program, name, named[name]) for name in plain}
    return Ciphertexts(bundle.model_copy(update={"public": public}))


def decrypt_cases(
    program: EitherProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None
) -> list[Named]:
    """Decrypts the results of one run, and returns the outputs of each of its real cases."""
    return cases_of(program, decrypt(program, keys, results, threads), results._bundle.cases)


@refusals()
def decrypt(program: EitherProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None) -> Named:
    """Decrypts `results`, which holds every output, or just one of them."""
    found = loaded_client(program).decrypt(host(threads), keys._held, handed(results._bundle))
    return {name: _array(items).reshape(shape) for name, shape, items in found}


def _items(array: Values) -> "_native.Items":
    try:
        return array.astype(np.int64, copy=False).ravel()
    except OverflowError:
        return list(map(hex, array.flat))


def _array(items: "_native.Items") -> Values:
    return np.array(list(map(int, items)), object) if isinstance(items, list) else items


def _share(ciphertexts: Ciphertexts) -> "_native.Share":
    """Hands ciphertexts to the runtime. One that was taken from a bundle goes with the bundle, since its assumptions
    were checked on all of that.
    """
    own, whole = ciphertexts._bundle, ciphertexts._whole
    return handed(whole), None if own is whole else next(iter(own.encrypted))


def _in_every_case(program: EitherProgram, name: str, value: object) -> Array:
    if name not in program.inputs:
        raise InputError(f"unknown input {name!r}: the inputs are {', '.join(program.inputs)}")
    if program.inputs[name].secret:
        raise InputError(f"input {name} is secret, so it must be given as ciphertexts")
    if program.batch == 1 and name not in program.input_scalings:
        return Array(value, f"input {name}")
    one = check_inputs({name: program.case_inputs[name]}, {name: value})[name]
    return Array(np.broadcast_to(one, program.inputs[name].shape))
