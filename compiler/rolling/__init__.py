"""Loop rolling: turns the many small nodes that a Python loop leaves into a few array nodes and scans."""

from lathe.compiler.rolling.roll import rolled

__all__ = ["rolled"]
