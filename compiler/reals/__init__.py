"""Programs on real numbers, and the pass that turns one into a graph of integers with a proven error.

| Module | Job |
|---|---|
| `declaration`, `graph` | The real-valued graph |
| `intervals`, `functions`, `ranges` | Bounds on its exact values |
| `cones` | The parts that are functions of one value, and so can be one table |
| `fixed`, `tables`, `lowering` | Fixed-point values for given precisions, and bounds on their errors |
| `precision` | The search for the coarsest precisions that meet a tolerance |
"""
