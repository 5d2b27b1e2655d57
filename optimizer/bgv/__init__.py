"""BGV: its steps, their noise and cost, and the search for parameters."""
