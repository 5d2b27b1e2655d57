"""Verilog and Yosys JSON, by way of Yosys."""

from lathe.compiler.frontends.circuits.yosys.json_designs import flat_json
from lathe.compiler.frontends.circuits.yosys.running import working
from lathe.compiler.frontends.circuits.yosys.synthesis import synthesize
from lathe.compiler.frontends.circuits.yosys.verilog import flat_verilog

__all__ = ["flat_json", "flat_verilog", "synthesize", "working"]
