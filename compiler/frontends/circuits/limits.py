"""How large a design may be. Each limit is checked before the work or memory that it guards is spent."""

from lathe.errors import InputError

MAX_GATES = 2**22
MAX_PORT_BITS = 2**20
MAX_FILE_BYTES = 2**28
MAX_UNTRUSTED_BYTES = 2**24
MAX_FILES = 2**12
MAX_CYCLES = 2**16


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"the design has more than {limit:,} {things}, which is the limit")
