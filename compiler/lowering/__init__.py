"""From the plain graph to the lookup network."""
