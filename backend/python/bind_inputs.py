"""Gathers a program's inputs from earlier results, fresh ciphertexts and plain values."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from lathe.backend.assumptions import bound_contents
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, contents
from lathe.backend.reused_inputs import reused_rows
from lathe.compiler.graph import Array, check_inputs
from lathe.compiler.program.compiled import EitherProgram
from lathe.errors import InputError
from lathe.spelling import setting


def needs_public_key() -> str:
    return (
        f"this program does not allow for the noise of a public key; compile it with {setting('public_key', True)}, "
        "and make its keys again"
    )


def gathered(
    program: EitherProgram, key_id: str, inputs: Sequence[Ciphertexts], named: Mapping[str, object]
) -> Ciphertexts:
    """Joins the shares in `inputs`, which may come from several parties, with the values that are `named`, which win.

    For a reusable program, `inputs` may be results. Each goes to the input of its name, or if there is one of them and
    one input is left, to that. A plain value is that of every case in the run.
    """
    ports, reuse, public_inputs = program.ports.inputs, program.ports.reuse, program.public_inputs
    encrypted, public = _joined([bound_contents(program, each, key_id) for each in inputs])
    if reuse:
        left = [name for name in ports if name not in named]
        if len(encrypted) == len(left) == 1 and not set(encrypted) & set(ports):
            encrypted = dict(zip(left, encrypted.values(), strict=True))
        encrypted = {name: ciphertext for name, ciphertext in encrypted.items() if name in ports}
    for name, value in named.items():
        if name in public_inputs and not isinstance(value, Ciphertexts):
            public[name] = _in_every_case(program, name, value)
        elif name in ports and isinstance(value, Ciphertexts):
            one = value if len(contents(value, key_id).encrypted) == 1 else value[name]
            [encrypted[name]] = bound_contents(program, one, key_id).encrypted.values()
        elif name in program.inputs:
            kind = "secret, and takes ciphertexts" if name in ports else "public, and takes a plain value"
            raise InputError(f"input {name} is {kind} here")
        else:
            raise InputError(f"unknown input {name!r}: the inputs are {', '.join(program.inputs)}")
    if reuse:
        encrypted = {name: _resized(program, name, ciphertext) for name, ciphertext in encrypted.items()}
    cases = _real_cases(program, [each for each in (*inputs, *named.values()) if isinstance(each, Ciphertexts)])
    return Ciphertexts(Bundle(key_id=key_id, encrypted=encrypted, public=public, cases=cases))


def _in_every_case(program: EitherProgram, name: str, value: object) -> Array:
    if program.batch == 1 and name not in program.input_scalings:
        return Array(value, f"input {name}")
    one = check_inputs({name: program.case_inputs[name]}, {name: value})[name]
    return Array(np.broadcast_to(one, program.inputs[name].shape))


def _real_cases(program: EitherProgram, shares: Sequence[Ciphertexts]) -> int | None:
    """Counts the cases of a run. A share that holds one case alone fills the run, and so goes with any number."""
    counts = sorted({count for share in shares if (count := share._bundle.cases)})
    if counts[1:]:
        raise InputError(f"the ciphertexts given hold different numbers of cases: {counts[0]:,} and {counts[-1]:,}")
    if counts and counts[0] > program.batch:
        raise InputError(f"the ciphertexts hold {counts[0]:,} cases, and a run of this program has {program.batch:,}")
    return counts[0] if counts and program.batch > 1 else None


def _joined(bundles: Sequence[Bundle]) -> tuple[dict[str, Ciphertext], dict[str, Array]]:
    encrypted, public = dict[str, Ciphertext](), dict[str, Array]()
    for bundle in bundles:
        if twice := [name for name in bundle.encrypted if name in encrypted]:
            raise InputError(f"{twice[0]} is encrypted twice among the ciphertexts given; each input takes one")
        for name, array in bundle.public.items():
            if not np.array_equal(public.setdefault(name, array).values, array.values):
                raise InputError(f"the ciphertexts given have different values for the public input {name}")
        encrypted |= bundle.encrypted
    return encrypted, public


def _resized(program: EitherProgram, name: str, ciphertext: Ciphertext) -> Ciphertext:
    """Gives a result as many digits as the port, if they differ only by leading zeros. Otherwise it is unchanged."""
    own, port = ciphertext.port, program.ports.inputs[name]
    have, want = own.layout, port.layout
    if ciphertext.reusable_noise is None or not ciphertext.is_result or ciphertext.secret != "large" or have == want:
        return ciphertext
    if have.moduli or want.moduli or len({*own.encodings, *port.encodings}) > 1:
        return ciphertext
    top = min(len(have.radices), len(want.radices)) - 1
    room = prod(have.radices[:top]) * min(have.radices[top], want.radices[top])
    if (have.offset, have.radices[:top]) != (want.offset, want.radices[:top]) or own.high - have.offset >= room:
        return ciphertext
    rows = reused_rows(program, name, ciphertext)
    digits = np.zeros((prod(own.shape), len(want.radices), rows.shape[1]), np.uint64)
    digits[:, : top + 1] = rows.reshape(len(digits), len(have.radices), rows.shape[1])[:, : top + 1]
    resized = own.model_copy(update={"layout": want, "encodings": port.encodings})
    return ciphertext.model_copy(update={"port": resized, "rows": digits.reshape(resized.rows, -1), "compressed": None})
