"""Lowers decision trees on secret values to diagrams of CMuxes on the bits of those values."""

from lathe.compiler.tfhe.diagrams.cutting import Cut, cut_at_trees
from lathe.compiler.tfhe.diagrams.recognition import Forest, forest_in
from lathe.compiler.tfhe.diagrams.splicing import with_diagrams

__all__ = ["Cut", "Forest", "cut_at_trees", "forest_in", "with_diagrams"]
