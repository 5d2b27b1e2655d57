"""Lathe compiles integer programs to TFHE and runs them encrypted."""
