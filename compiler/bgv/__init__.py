"""Programs for packed, levelled BGV: their stored form, and how plain graphs are lowered to it."""
