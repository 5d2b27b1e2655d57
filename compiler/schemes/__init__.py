"""TFHE, BGV and their mixture, behind one protocol. Each has its own lowering, noise model and search.

A scheme imports its lowering and its search when they are called, since a client only assesses programs.
"""

from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.schemes.bgv import Bgv
from lathe.compiler.schemes.mixed import Mixed
from lathe.compiler.schemes.protocol import Scheme
from lathe.compiler.schemes.tfhe import Tfhe

SCHEMES: dict[str, Scheme] = {"tfhe": Tfhe(), "bgv": Bgv()}
SCHEMES["mixed"] = Mixed(SCHEMES)


def scheme_of(program: CompiledProgram) -> Scheme:
    """Returns the scheme of a program's values."""
    return SCHEMES[program.scheme]
