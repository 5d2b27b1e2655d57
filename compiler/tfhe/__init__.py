"""The passes that lower a graph to TFHE: integers, lookups, and the operations that do them."""
