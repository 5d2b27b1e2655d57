"""Keeps arrays as arrays: a graph becomes a few regions, and each region's scalar body is lowered once.

1. `normal_form` turns long reductions, running totals and matrix products into steps that each read a short row.
2. `formation` puts the nodes into maps and scans, with views and contractions between them.
3. `linking` lowers each body, and joins the results into one network.
"""

from lathe.compiler.regions.formation import regions_of
from lathe.compiler.regions.linking import Method, linked
from lathe.compiler.regions.model import Region, Regions
from lathe.compiler.regions.normal_form import Sums

__all__ = ["Method", "Region", "Regions", "Sums", "linked", "regions_of"]
