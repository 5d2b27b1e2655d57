"""How large a graph may be. Each limit is checked before the work or memory that it guards is spent."""

from math import prod

from lathe.errors import InputError

Shape = tuple[int, ...]

MAX_BITS = 8192
MAX_DIMENSIONS = 16
MAX_NESTING = 16
MAX_ELEMENTS = 2**28
MAX_PORT_ELEMENTS = 2**30
"""The most elements in all the inputs and outputs together."""
MAX_ADDRESSED = 2**26
"""The most elements in an array that tracing slices or moves, which takes 8 bytes for each."""
MAX_WORK = 2**40
MAX_PLAIN_WORK = 2**32
"""The most scalar steps in one evaluation in the clear."""
MAX_TABLE_BITS = 24
MAX_SECRET_TABLE_BITS = 22


def check_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise InputError(f"a value here can have more than {MAX_BITS} bits, which is the limit")


def check_shape(shape: Shape) -> Shape:
    if len(shape) > MAX_DIMENSIONS:
        raise InputError(f"an array has {len(shape)} dimensions, and the limit is {MAX_DIMENSIONS}")
    if prod(filter(None, shape)) > MAX_ELEMENTS:
        raise InputError(f"an array of shape {shape} is over the limit of {MAX_ELEMENTS:,} elements")
    return shape


def check_table_size(entries: int) -> None:
    if entries > 2**MAX_TABLE_BITS:
        raise InputError(f"this lookup is too wide\n{describe_table(entries)}")


def describe_table(entries: int) -> str:
    """Says what a table of that many entries would take, at 8 bytes an entry."""
    bits = (entries - 1).bit_length()
    if bits > 48:
        size = f"about 2^{bits} entries"
    else:
        megabytes = 8 * entries / 1e6
        memory = f"{megabytes:,.0f} MB" if megabytes < 1e4 else f"{megabytes / 1e3:,.0f} GB"
        size = f"{entries:,} entries ({memory})"
    return f"Its table would have a {bits}-bit index and {size}; the limit is {MAX_TABLE_BITS} bits."


def describe_range(low: int, high: int) -> str:
    return f"{low}..{high} ({(high - low).bit_length()} bits)"
