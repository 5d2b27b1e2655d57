"""Hands programs, keys and ciphertexts to the Rust runtime, and takes its results back."""

import json
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from lathe.backend import _native
from lathe.backend.ciphertexts import Bundle, Ciphertexts
from lathe.backend.keys import EvaluationKeys, expanded_for, expanded_slots
from lathe.backend.machine import NEGLIGIBLE_BYTES, free_memory, machine
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.key_specification import KeyName, KeySpecification
from lathe.compiler.storage import serialized
from lathe.errors import InputError, LatheError
from lathe.spelling import setting

_FLAG = re.compile(r"--(reusable|public-key|max-key-size|compatible-with)\b")
_programs: dict[int, _native.Program] = {}
"""By the identity of the Python object, for as long as that lives."""


def host(threads: int | None) -> "_native.Host":
    """Returns the threads that the runtime may use, and the memory that is free now."""
    return machine(threads), max(free_memory(), NEGLIGIBLE_BYTES)


@contextmanager
def refusals() -> Iterator[None]:
    """Turns the runtime's refusals into `InputError`s, and spells the flags that they name as their reader does."""
    try:
        yield
    except LatheError:
        raise
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise InputError(_FLAG.sub(_spelled, str(error))) from None


def _spelled(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    return setting(name, True) if name in ("reusable", "public_key") else setting(name)


def loaded(program: CompiledProgram) -> _native.Program:
    """Returns the runtime's copy of a program, which is made once."""
    if id(program) not in _programs:
        with refusals():
            _programs[id(program)] = _native.Program(b"".join(serialized("program", program)))
        weakref.finalize(program, _programs.pop, id(program), None)
    return _programs[id(program)]


def expanded_keys(
    program: CompiledProgram, keys: EvaluationKeys, threads: int | None, needed: KeySpecification | None = None
) -> _native.Keys:
    """Returns the program's keys, or just the `needed` ones. Each is expanded once, on first use."""
    if program.stages:
        keys._require(program.keys)
        stages = [expanded_keys(*pair, threads) for pair in zip(program.stages, keys._stages, strict=True)]
        return _native.Keys.of_stages(stages, [(bytes.fromhex(key.seed), key.bodies) for key in keys._stored.keys])
    found = expanded_for(keys, needed or program.keys, threads, program.ring_parameters).items()
    lwe = [(name, key) for name, key in found if not isinstance(name, KeyName)]
    ring = [(name, key) for name, key in found if isinstance(name, KeyName)]
    slots = expanded_slots(keys, needed or program.keys, threads)
    return _native.Keys(lwe, ring, slots) if slots else _native.Keys(lwe, ring)


def file_of(ciphertexts: Ciphertexts) -> bytes:
    return b"".join(serialized("ciphertexts", ciphertexts._bundle))


def ciphertexts_of(parts: "_native.Parts") -> Ciphertexts:
    """Wraps what the runtime made, without copying its arrays."""
    content, held = parts
    arrays = [words.view(dtype)[: prod(shape)].reshape(shape) for dtype, shape, words in held]
    return Ciphertexts(Bundle.model_validate(json.loads(content), context=dict(enumerate(arrays))))
