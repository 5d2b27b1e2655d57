"""Runs the other libraries that Lathe is compared with."""
