class Structure:
    """One XOR-AND graph, as `Logic` holds it, and the sums found among its adders."""

    def __init__(self, inputs: int, gates: list[tuple[bool, int, int]], outputs: list[int]) -> None: ...
    @property
    def tall_sums(self) -> list[bool]:
        """For each sum, whether it adds more than two numbers."""

    def by_rotations(self, sums: list[int], size: tuple[int, int], shares: bool, effort: int) -> Mapping:
        """With those sums built from counters. `size` is the boxes of a rotation, from 2 (4 with sums) to 32, and the
        load to aim under. `shares` lets a rotation serve several tables. `effort` is roughly in nanoseconds."""

    def by_selectors(self, widths: list[int]) -> tuple[float, Mapping]:
        """As tables on up to one of those numbers of bits, after its cost in circuit bootstraps."""

class Mapping:
    """The input bits are the first wires, and each lookup makes one more."""

    @property
    def rotations(self) -> int: ...
    @property
    def boxes(self) -> int:
        """Of the widest rotation."""

    @property
    def load(self) -> float:
        """An estimate of the greatest variance that a rotation reads, in that of a plain bootstrap."""

    def quieted(self, limit: float) -> Mapping:
        """With more rotations, and as far as they can bring it about, a load of at most `limit`."""

    def arguments(self) -> list[tuple[list[tuple[int, int]], int, int]]:
        """Each is terms of (wire, weight), a constant and a modulus."""

    def lookups(self) -> list[tuple[list[int], int, bytes]]:
        """Each is its arguments, its share, and a table of little-endian 16-bit integers."""

    def outputs(self) -> list[int]:
        """The argument that each output bit is."""
