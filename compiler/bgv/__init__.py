"""Programs for packed BGV: their stored form, and how plain graphs are lowered to it."""
