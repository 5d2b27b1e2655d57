"""Noise, cost and security models, and the search for the cheapest parameters."""
