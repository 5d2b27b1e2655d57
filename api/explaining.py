"""Where a program's time and noise go, for a source or a program as people give them."""

from typing import Unpack

from lathe.compiler import explanation
from lathe.compiler.explanation import Explanation
from lathe.program import Design, Source, compile_all
from lathe.progress import Progress
from lathe.settings import BuildSettings, spelled_out


@spelled_out
def explain(
    source: "Source | Design", *, progress: Progress | bool = True, **settings: Unpack[BuildSettings]
) -> Explanation:
    """Returns the predicted time and noise of each line of a program's source. `lathe.plot` draws the answer.

    `source` is a Program, or anything that `lathe.compile` takes, with the same options.
    """
    [program] = compile_all(source, settings, progress, just_one=True)
    compiled = program._compiled
    layers = {each.source: each.name for each in compiled.model.layers} if compiled.model else {}
    return explanation.explain(compiled, {**layers, **program._lines}).model_copy(
        update={"outline": explanation.outline(compiled)}
    )
