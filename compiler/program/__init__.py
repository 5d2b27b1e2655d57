"""The FHE graph: a program as batched operations on ciphertexts, with no parameters chosen yet."""
