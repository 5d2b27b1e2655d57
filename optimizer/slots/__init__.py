"""The lookup on a whole ring of slots: its parameters, its noise and cost, and their search."""

from lathe.optimizer.slots.assessment import Assessment, assess
from lathe.optimizer.slots.costs import keygen_seconds
from lathe.optimizer.slots.lookups import Digit, Lookup, Need, OutputNoise, Request, span, usual_margin
from lathe.optimizer.slots.parameters import WIDEST_DIGIT, Glwe, SlotsParameters, Stage, default_glwe
from lathe.optimizer.slots.search import Solution, search
from lathe.optimizer.slots.sizes import key_bytes, key_words, memory_bytes

__all__ = [
    "WIDEST_DIGIT",
    "Assessment",
    "Digit",
    "Glwe",
    "Lookup",
    "Need",
    "OutputNoise",
    "Request",
    "SlotsParameters",
    "Solution",
    "Stage",
    "assess",
    "default_glwe",
    "key_bytes",
    "key_words",
    "keygen_seconds",
    "memory_bytes",
    "search",
    "span",
    "usual_margin",
]
