"""What the service answers under /v1. Handlers run on the event loop, so none of them computes."""
