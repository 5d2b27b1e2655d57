"""An explanation as people read it."""

from collections.abc import Iterator

from lathe.compiler.explanation.lines import Explanation, Line
from lathe.display import Section, Table
from lathe.optimizer.quantities import format_probability, format_seconds

MOST_LINES, LONGEST_TEXT = 40, 60


def explanation_tables(found: Explanation) -> Iterator[Section]:
    totals = f"{found.work}, {format_seconds(found.predicted_seconds)} on one thread"
    title = f"Program {found.name}: {totals}, failure probability {format_probability(found.log2_p_fail)}"
    header = ["line", "rotations", "time", "share", "failure", "loudest noise"]
    if found.scheme == "bgv":
        header = ["line", "products", "rotations", "time", "share", "spare bits"]
    if found.scheme == "mixed":
        header = ["line", "blind rotations", "products", "time", "share", "failure", "spare bits"]
    header += ["text"] * any(line.text for line in found.lines)
    yield Table(title, [_cells(line, found.scheme)[: len(header)] for line in found.lines[:MOST_LINES]], header)
    if rest := found.lines[MOST_LINES:]:
        share = sum(line.time_share for line in rest)
        yield f"  and {len(rest):,} more, with {share:.1%} of the time; its JSON has all"
    if found.forced_by:
        yield f"The parameters are forced by {found.forced_by}, whose noise comes nearest to what they allow."


def _cells(line: Line, scheme: str) -> list[str]:
    noise, text = line.noise_source, line.text or ""
    time = [format_seconds(line.predicted_seconds), f"{line.time_share:.1%}"]
    spare = "-" if line.spare_bits is None else f"{line.spare_bits:.1f}"
    failure = format_probability(line.log2_p_fail) if noise else "-"
    if scheme == "mixed":
        figures = [f"{line.blind_rotations:,}", f"{line.products:,}", *time, failure, spare]
    elif scheme == "bgv":
        figures = [f"{line.products:,}", f"{line.rotations:,}", *time, spare]
    else:
        loudest = f"{noise.replace('_', ' ')}, {line.noise_shares[noise]:.0%}" if noise else "-"
        figures = [f"{line.blind_rotations:,}", *time, failure, loudest]
    return [line.source, *figures, text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."]
