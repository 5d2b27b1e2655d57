"""Where a compiled program's time and noise go, by line of its source."""

from collections.abc import Mapping

from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.explanation.lines import Explanation, Line, explain_tfhe
from lathe.compiler.explanation.outline import Outline, Stage, outline_tfhe
from lathe.compiler.explanation.packed import explain_bgv, outline_bgv
from lathe.compiler.program.compiled import AnyProgram

__all__ = ["Explanation", "Line", "Outline", "Stage", "explain", "outline"]


def explain(program: AnyProgram, texts: Mapping[str, str]) -> Explanation:
    """`texts` has the text of the source's lines."""
    return explain_bgv(program, texts) if isinstance(program, BgvProgram) else explain_tfhe(program, texts)


def outline(program: AnyProgram) -> Outline:
    return outline_bgv(program) if isinstance(program, BgvProgram) else outline_tfhe(program)
