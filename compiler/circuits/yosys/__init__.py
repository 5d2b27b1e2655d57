"""Verilog and Yosys JSON, by way of Yosys."""

from lathe.compiler.circuits.yosys.flattening import flat_json, flat_verilog
from lathe.compiler.circuits.yosys.running import working
from lathe.compiler.circuits.yosys.synthesis import synthesize

__all__ = ["flat_json", "flat_verilog", "synthesize", "working"]
