"""Verilog and Yosys JSON, by way of Yosys."""

from lathe.compiler.frontends.circuits.yosys.flattening import flat_json, flat_verilog
from lathe.compiler.frontends.circuits.yosys.running import working
from lathe.compiler.frontends.circuits.yosys.synthesis import synthesize

__all__ = ["flat_json", "flat_verilog", "synthesize", "working"]
