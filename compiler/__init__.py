"""From a source program to a stored FHE program."""
