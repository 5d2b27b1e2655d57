"""Security tables, published parameter sets and machine profiles, each with its origin."""
