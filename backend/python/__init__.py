"""Keys, ciphertexts and encrypted evaluation."""
