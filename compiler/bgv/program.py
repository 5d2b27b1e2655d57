"""A program compiled for BGV, as it is stored."""

from typing import Literal

from lathe.compiler.bgv.graph import BgvGraph
from lathe.compiler.stored_program import StoredProgram
from lathe.optimizer.bgv.parameters import BgvParameters


class BgvProgram(StoredProgram):
    scheme: Literal["bgv"] = "bgv"
    graph: BgvGraph
    parameters: BgvParameters
    adder: str | None = None
    """How it adds integers that are held in bits, if it does."""
