"""Readers of the formats that do not go through Yosys.

Yosys has none for BENCH or Bristol. Those that it has for BLIF and AIGER keep no line numbers, and read some faulty
files as other circuits.
"""
