"""A graph's arrays as scalar values with proven ranges. Range analysis and TFHE lowering both build on it.

`scalarize` writes each element as a linear combination of `nodes`, which are input elements and nonlinear operations.
`expressions` makes each node once, and folds away those that `cuts` and `luts` show to be linear. No scheme is
involved.
"""
