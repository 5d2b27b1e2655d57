"""Gathers a program's inputs from earlier results, fresh ciphertexts and plain values."""

from collections.abc import Mapping
from math import prod

import numpy as np

from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts
from lathe.compiler.fhe.port import Port
from lathe.compiler.graph import Array
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError


def gathered(
    program: CompiledProgram, key_id: str, inputs: Ciphertexts | None, named: Mapping[str, object]
) -> Ciphertexts:
    """`named` goes before `inputs`. For a reusable program, `inputs` may be results: they go to the inputs of their
    names, or if there is one of them and one input is left, to that."""
    ports, public_inputs = program.graph.inputs, program.graph.public.inputs
    for each in (inputs, *named.values()):
        if isinstance(each, Ciphertexts) and each._bundle.key_id != key_id:
            found = each._bundle.key_id
            raise InputError(f"wrong keys: the ciphertexts are under the key set {found}, and these are {key_id}")
    encrypted, public = ({}, {}) if inputs is None else (dict(inputs._bundle.encrypted), dict(inputs._bundle.public))
    if program.graph.reuse:
        left = [name for name in ports if name not in named]
        if len(encrypted) == len(left) == 1 and not set(encrypted) & set(ports):
            encrypted = dict(zip(left, encrypted.values(), strict=True))
        encrypted = {name: ciphertext for name, ciphertext in encrypted.items() if name in ports}
    for name, value in named.items():
        if name in public_inputs and not isinstance(value, Ciphertexts):
            public[name] = Array(value, f"input {name}")
        elif name in ports and isinstance(value, Ciphertexts):
            held = value._bundle.encrypted
            [encrypted[name]] = (held if len(held) == 1 else value[name]._bundle.encrypted).values()
        elif name in program.inputs:
            kind = "secret, and takes ciphertexts" if name in ports else "public, and takes a plain value"
            raise InputError(f"input {name} is {kind} here")
        else:
            raise InputError(f"unknown input {name!r}: the inputs are {', '.join(program.inputs)}")
    if program.graph.reuse:
        encrypted = {name: _resized(ciphertext, ports[name]) for name, ciphertext in encrypted.items()}
    return Ciphertexts(Bundle(key_id=key_id, encrypted=encrypted, public=public))


def _resized(ciphertext: Ciphertext, port: Port) -> Ciphertext:
    """A result with as many digits as the port, if they differ only by leading zeros. Otherwise it is unchanged."""
    own, rows = ciphertext.port, ciphertext.rows
    have, want = own.layout, port.layout
    if rows is None or have == want or have.moduli or want.moduli or len({*own.encodings, *port.encodings}) > 1:
        return ciphertext
    top = min(len(have.radices), len(want.radices)) - 1
    room = prod(have.radices[:top]) * min(have.radices[top], want.radices[top])
    if (have.offset, have.radices[:top]) != (want.offset, want.radices[:top]) or own.high - have.offset >= room:
        return ciphertext
    digits = np.zeros((prod(own.shape), len(want.radices), rows.shape[1]), np.uint64)
    digits[:, : top + 1] = rows.reshape(len(digits), len(have.radices), -1)[:, : top + 1]
    resized = own.model_copy(update={"layout": want, "encodings": port.encodings})
    return ciphertext.model_copy(update={"port": resized, "rows": digits.reshape(-1, rows.shape[1])})


def refused_result(name: str) -> InputError:
    advice = "encrypt it afresh, or compile with --reusable, together with the function that made it"
    return InputError(f"{name} is a result, with more noise than a program admits; {advice}")
