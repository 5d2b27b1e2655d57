"""Finds the cheapest parameters for a demand."""

from lathe.optimizer.search.branch_and_bound import Solution, cheapest
from lathe.optimizer.search.obstacles import obstacle

__all__ = ["Solution", "cheapest", "obstacle"]
