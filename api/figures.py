"""Matplotlib figures that show in notebooks, and their files."""

import warnings
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows whether or not pyplot was ever imported."""

    def _repr_png_(self) -> bytes:
        return render(self, "png")


def render(figure: Figure, kind: str) -> bytes:
    """As "png" or "svg". The same figure always gives the same bytes."""
    buffer = BytesIO()
    with rc_context({"svg.hashsalt": "lathe", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # One for each such character of a user's text.
        maker = {"Date": None, "Creator": "Lathe"} if kind == "svg" else {"Software": "Lathe"}
        figure.savefig(buffer, format=kind, dpi=110, metadata=maker)
    return buffer.getvalue()
