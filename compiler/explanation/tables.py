"""An explanation as people read it."""

from collections.abc import Iterator

from lathe.compiler.explanation.lines import Explanation, Line
from lathe.display import Section, Table
from lathe.optimizer.quantities import format_probability, format_seconds, format_source

MOST_LINES, LONGEST_TEXT = 40, 60


def explanation_tables(found: Explanation) -> Iterator[Section]:
    totals = f"{found.work}, {format_seconds(found.predicted_seconds)} on one thread"
    title = f"Program {found.name}: {totals}, failure probability {format_probability(found.log2_p_fail)}"
    header = ["line", "blind rotations", "time", "share", "p_fail", "largest noise"]
    if found.scheme == "bgv":
        header = ["line", "products", "slot rotations", "time", "share", "spare noise bits"]
    if found.scheme == "mixed":
        header = ["line", "blind rotations", "products", "time", "share", "p_fail", "spare noise bits"]
    header += ["code"] * any(line.text for line in found.lines)
    yield Table(title, [_cells(line, found.scheme)[: len(header)] for line in found.lines[:MOST_LINES]], header)
    if rest := found.lines[MOST_LINES:]:
        share = sum(line.time_share for line in rest)
        yield f"  and {len(rest):,} more lines, which take {share:.1%} of the time. The JSON output lists them all."
    if found.forced_by:
        yield f"{found.forced_by} has the least room for noise, so it determines the parameters."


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
        loudest = f"{format_source(noise)}, {line.noise_shares[noise]:.0%}" if noise else "-"
        figures = [f"{line.blind_rotations:,}", *time, failure, loudest]
    return [line.source, *figures, text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."]
