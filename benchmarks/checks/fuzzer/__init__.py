"""Makes mutants of stored files and of graphs, and takes each as far through Lathe as it is accepted."""
