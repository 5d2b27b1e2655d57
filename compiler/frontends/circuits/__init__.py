"""Boolean circuits: one model, and a reader for each format of netlist."""

from lathe.compiler.frontends.circuits.builder import Builder
from lathe.compiler.frontends.circuits.model import FALSE, TRUE, Bus, Circuit, Logic
from lathe.compiler.frontends.circuits.options import DesignOptions

__all__ = ["FALSE", "TRUE", "Builder", "Bus", "Circuit", "DesignOptions", "Logic"]
