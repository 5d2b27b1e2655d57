"""Where a compiled program's time and noise go, by line of its source."""

from lathe.compiler.explanation.lines import Explanation, Line, explain
from lathe.compiler.explanation.stages import Outline, Stage, outline

__all__ = ["Explanation", "Line", "Outline", "Stage", "explain", "outline"]
