"""Keys, ciphertexts and runs of packed, levelled BGV."""
