"""Traces a Python function that uses NumPy into a graph."""
