"""The optimizer's answers as people read them."""
