"""Reads trained models, and quantizes them to graphs of integers."""
