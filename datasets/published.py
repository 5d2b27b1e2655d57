"""Parameter sets from papers and from tfhe-rs, with what their authors claim for them."""

import json
from dataclasses import dataclass
from importlib import resources
from typing import Any


@dataclass(frozen=True)
class PublishedSet:
    """`parameter_set` is in the format that `lathe check` reads. `note` says how the source was read, where unclear."""

    name: str
    origin: str
    claimed_security: int
    claimed_log2_p_fail: float | None
    parameter_set: dict[str, Any]
    note: str | None = None


def published_sets() -> dict[str, PublishedSet]:
    """Every published set by name. Each call returns fresh copies."""
    records = json.loads((resources.files("lathe.datasets") / "published.json").read_text(encoding="utf-8"))
    return {name: PublishedSet(name, **record) for name, record in records.items()}
