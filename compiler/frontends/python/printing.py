"""Tells text that is only printed, which cannot steer a program, from text that the program gets to see."""

import ast
import linecache
import sys
from functools import lru_cache
from itertools import islice


def is_only_shown(stdout: object) -> bool:
    """Whether the text of a traced value is being asked for by Lathe's own messages, or by `print` to that stream."""
    frame = sys._getframe(3)  # Above this one are `__format__` and its guard.
    if str(frame.f_globals.get("__name__")).partition(".")[0] == "lathe":
        return True
    if sys.stdout is not stdout or "print" in (*frame.f_globals, *frame.f_code.co_varnames, *frame.f_code.co_freevars):
        return False
    position = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return position in _printed("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


@lru_cache(maxsize=8)
def _printed(source: str) -> set[tuple[int | None, ...]]:
    """The positions of the calls of `print` to a standard stream, and of the f-strings that are their arguments."""
    found: list[ast.expr] = []
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "print":
            files = {ast.unparse(each.value) for each in call.keywords if each.arg in ("file", None)}
            if files <= {"sys.stdout", "sys.stderr"}:
                texts = [each for each in call.args if isinstance(each, ast.JoinedStr)]
                found += [call, *texts, *(part for text in texts for part in text.values)]
    return {(each.lineno, each.end_lineno, each.col_offset, each.end_col_offset) for each in found}
