"""Divides a graph between BGV and TFHE. docs/reference/mixed.md describes it."""
