"""Keys, ciphertexts and runs of packed BGV."""
