"""The Rust runtime's copies of programs and of expanded keys."""

import weakref

from lathe.backend import _native
from lathe.backend.keys import EvaluationKeys
from lathe.backend.machine import host
from lathe.backend.records import handed, refusals
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.compiler.program.key_specification import KeySpecification

_programs: dict[int, _native.Program] = {}
_clients: dict[int, _native.Client] = {}
"""This and `_programs` are keyed by the identity of the Python object, for as long as that lives."""


def loaded(program: CompiledProgram) -> _native.Program:
    """Returns the runtime's copy of a program, which is made once."""
    if id(program) not in _programs:
        with refusals():
            _programs[id(program)] = _native.Program(handed(program))
        weakref.finalize(program, _programs.pop, id(program), None)
    return _programs[id(program)]


def loaded_client(program: EitherProgram) -> _native.Client:
    """Returns the runtime's copy of a client file, or of that part of a whole program."""
    if isinstance(program, CompiledProgram):
        return _native.Client.of(loaded(program))
    if id(program) not in _clients:
        with refusals():
            _clients[id(program)] = _native.Client(handed(program))
        weakref.finalize(program, _clients.pop, id(program), None)
    return _clients[id(program)]


@refusals()
def expanded_keys(
    program: EitherProgram, keys: EvaluationKeys, threads: int | None, needed: KeySpecification | None = None
) -> _native.Keys:
    """Returns the program's keys, or just the `needed` ones. Each is expanded once, on first use."""
    return keys._held.expanded(host(threads), loaded_client(program), needed.model_dump_json() if needed else None)
