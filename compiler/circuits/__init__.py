"""Boolean circuits: one model, and a reader for each format of netlist."""

from lathe.compiler.circuits.builder import Builder
from lathe.compiler.circuits.model import FALSE, TRUE, Bus, Circuit, Logic
from lathe.compiler.circuits.options import DesignOptions

__all__ = ["FALSE", "TRUE", "Builder", "Bus", "Circuit", "DesignOptions", "Logic"]
