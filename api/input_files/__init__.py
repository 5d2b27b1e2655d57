"""Reads a program's inputs from JSON, CSV and .npy files. docs/reference/input-files.md describes what is accepted."""

from lathe.input_files.cases import Cases, read_assignment, read_cases

__all__ = ["Cases", "read_assignment", "read_cases"]
