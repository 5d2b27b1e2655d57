"""One emitter for each family of atomic patterns."""
