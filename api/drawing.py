"""The picture of a program: its stages in a column, with arcs for what each reads and bars for what it costs."""

from math import log2
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Rectangle

from lathe.compiler.explanation import Explanation, Line, Outline, Stage
from lathe.figures import Picture
from lathe.optimizer.quantities import format_count, format_probability, format_seconds

# The axes are in inches. These are where the columns start.
_STAGES, _TIME, _NOISE, _WIDTH = 2.4, 7.7, 10.3, 12.2
_ROW, _HEAD = 0.56, 1.0
_BOXES = {"input": "#DCEEE6", "lookups": "#EEF1F5", "output": "#FBEBD0"}
_ARCS = ("#0072B2", "#D55E00", "#009E73", "#882255", "#E69F00", "#56B4E9", "#555555")
_BAR, _FAINT = "#5B7590", "#555555"


def program_figure(explanation: Explanation, outline: Outline) -> Figure:
    height = _HEAD + _ROW * len(outline.stages) + 0.2
    figure = Picture(figsize=(_WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    totals = f"{explanation.work}, {format_seconds(explanation.predicted_seconds)}"
    risk = f"failure probability {format_probability(explanation.log2_p_fail)}"
    _write(axes, _WIDTH / 2, 0.3, f"{_cut(explanation.name, 40)}: {totals}, {risk}", size=13, ha="center")
    headings = {0.2: "Data flow", _STAGES: "Stage", _TIME: "Time", _NOISE: "Risk of its line"}
    for x, heading in headings.items():
        _write(axes, x, _HEAD - 0.2, heading, color=_FAINT)
    lines = {line.source: line for line in explanation.lines}
    longest = max((stage.seconds for stage in outline.stages), default=0) or 1
    for number, stage in enumerate(outline.stages):
        line = lines[stage.names[0]] if stage.kind == "lookups" and len(stage.names) == 1 else None
        _draw_stage(axes, _middle(number), stage, line)
        axes.add_patch(Rectangle((_TIME, _middle(number) - 0.11), 1.3 * stage.seconds / longest, 0.22, fc=_BAR))
        if (share := stage.seconds / (explanation.predicted_seconds or 1)) >= 0.005 or stage.kind == "lookups":
            left = _TIME + 1.3 * stage.seconds / longest + 0.06
            _write(axes, left, _middle(number), f"{format_seconds(stage.seconds)}, {share:.0%}")
    for (source, target), count in outline.flows.items():
        _draw_flow(axes, source, target, count, len(outline.stages))
    return figure


def _middle(stage: int) -> float:
    return _HEAD + _ROW * (stage + 0.5)


def _draw_stage(axes: Axes, y: float, stage: Stage, line: Line | None) -> None:
    box = Rectangle((_STAGES, y - 0.23), _TIME - _STAGES - 0.15, 0.46, fc=_BOXES[stage.kind], ec="#AAB2BD", lw=0.6)
    axes.add_patch(box)
    first, last = stage.depths
    if stage.kind == "lookups":
        title = _cut(line.source, 28) if line else f"{len(stage.names):,} other lines"
        depth = f"depth {first:,}" + f" to {last:,}" * (last > first)
        work = (
            format_count(stage.blind_rotations, "rotation")
            if stage.products is None
            else format_count(stage.products, "product")
        )
        size = f"{work}, {depth}"
    else:
        title = f"{stage.kind} {_cut(stage.names[0], 20)}" + f" and {len(stage.names) - 1:,} more" * (
            len(stage.names) > 1
        )
        size = format_count(stage.ciphertexts, "ciphertext")
    top = y - 0.1 if line and line.text else y
    _write(axes, _STAGES + 0.08, top, title, weight="bold")
    _write(axes, _TIME - 0.23, top, size, ha="right", color=_FAINT)
    if line and line.text:
        _write(axes, _STAGES + 0.08, y + 0.11, _cut(line.text, 74), family="monospace", size=8)
    if line and line.spare_bits is not None:
        _write(axes, _NOISE, y, f"{line.spare_bits:.0f} bits to spare")
    if line and line.noise_source:
        _write(axes, _NOISE, y - 0.1, format_probability(line.log2_p_fail))
        loudest = f"{line.noise_shares[line.noise_source]:.0%} {line.noise_source.replace('_', ' ')}"
        _write(axes, _NOISE, y + 0.11, loudest, color=_FAINT, size=8)


def _draw_flow(axes: Axes, source: int, target: int, count: int, stages: int) -> None:
    """It leaves low on one box, in that box's colour, and arrives high on another. A longer one swings farther."""
    start, end = _middle(source) + 0.12, _middle(target) - 0.12
    reach = (_STAGES - 0.3) * (abs(target - source) / max(stages - 1, 6)) ** 0.7
    colour, edge = _ARCS[source % len(_ARCS)], _STAGES - 0.08
    style: dict[str, Any] = {"color": colour, "lw": 0.7 + log2(count) / 6, "alpha": 0.7}
    axes.add_patch(Arc((edge, (start + end) / 2), 2 * reach, abs(end - start), theta1=90, theta2=270, **style))
    axes.plot([edge, _STAGES], [start, start], solid_capstyle="butt", **style)
    axes.plot(edge + 0.03, end, ">", color=colour, ms=6)


def _write(axes: Axes, x: float, y: float, text: str, size: float = 9, **style: Any) -> None:
    """Dollar signs in the user's text are not mathematics."""
    axes.text(x, y, text, size=size, va="center", parse_math=False, **style)


def _cut(text: str, length: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in text[: length + 1])
    return text if len(text) <= length else text[: length - 1] + "…"
