"""The HTTP service. One process answers requests and keeps the books; all heavy work is done by workers."""
