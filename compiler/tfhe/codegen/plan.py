"""The choices that turn one network into one FHE graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from lathe.errors import NoSolutionError
from lathe.optimizer.atomic_patterns import TREES

RotationName = Literal["ks-pbs", "pbs-ks", "ks-free", "lmp", "fdfb-chain", "fdfb-pubmux", "fdfb-tensor"]
"""The patterns that read one table on one argument."""


class PinnedUnits(NamedTuple):
    """The encodings that some ports must have, by name and place."""

    inputs: Mapping[tuple[str, int], tuple[int, int]]
    """The scale and the modulus of each digit."""
    outputs: Mapping[tuple[str, int], int]
    """The modulus of each digit."""
    spare: bool = False
    """Whether the other inputs are encoded more finely than this program needs, so that a later one can read them."""


class Conversions(NamedTuple):
    """The ports of a stage of a mixed program that cross from slots and to them."""

    inputs: frozenset[str] = frozenset()
    """The inputs that come from BGV, each as one ciphertext for each element, under a GLWE key."""
    margins: Mapping[str, float] = {}
    """The outputs, which are bits at the phase 0 or 1/2, with the most noise that each may have."""


@dataclass(frozen=True)
class Plan:
    rotation: RotationName = "ks-pbs"
    sharing: Literal["many-lut", "multi-value"] | None = None
    """How tables on one argument share a rotation."""
    widest_shared: int = 2**16
    """The most boxes that a shared rotation may have, counting interleaved tables."""
    blocks: Literal["wop", "tree"] | None = "wop"
    """The method for a multi-input lookup. The optimizer calls its arguments the blocks of the index."""
    widest: int = 2**16
    """With `wop`, a lookup on one argument of more values than this is read by its bits too."""
    paired: bool = False
    """With `wop`, whether a digit of two bits gives both of its GGSW ciphertexts by one blind rotation."""
    shorten: bool = True
    """Whether a table that is negacyclic, up to a constant, may use both halves of the torus and so fewer boxes."""
    uniform: bool = False
    """Whether the rotations of one depth all take the most boxes that any needs, and so share one pass over the key."""
    port_modulus: int | None = None
    """If set, every digit of every port has scale 1 and one modulus, a power of two that is at least this."""
    pinned: PinnedUnits | None = field(default=None, compare=False)
    conversions: Conversions = field(default=Conversions(), compare=False)
    small_inputs: bool = False
    """Whether inputs come under the LWE key, which spares the lookups that read only them a key switch."""
    public_key: bool = False
    """Whether inputs may come under a public key, and so under the GLWE key, whatever the rest of the plan."""
    cases: int = 1
    """How many cases one run takes. With several, every port has a leading axis."""
    extract: bool = False
    """Whether `multi-value` sharing uses the multi-value extract."""
    packing: Literal["packing", "trace", "rgsw"] = "packing"
    """How a tree makes its encrypted tables and reads them."""
    slots: int = 0
    """If set, like lookups share rings of slots wherever a run has at least this many."""

    @property
    def full_domain(self) -> bool:
        return self.rotation.startswith("fdfb")


PLANS: dict[str, Plan] = {
    **{name: Plan(name, blocks=None) for name in get_args(RotationName)},
    **{name: Plan(blocks="tree", packing=packing) for name, packing in TREES.items()},
    "extended": Plan(blocks=None),
    "many-lut": Plan(sharing="many-lut", blocks=None),
    "multi-value": Plan(sharing="multi-value", blocks=None),
    "multi-value-extract": Plan(sharing="multi-value", blocks=None, extract=True),
    "tensor": Plan(blocks=None),
    "wop": Plan(widest=0),
    "slots": Plan(slots=1),
}
"""The plan that forces each atomic pattern."""


@dataclass(frozen=True)
class Partition:
    """Assigns groups and inputs to *parts*, each of which has its own parameters and keys. By default there is one."""

    groups: Sequence[int] = ()
    """The part of each group, in the order of `grouped`."""
    inputs: Mapping[str, int] = field(default_factory=dict)
    early: frozenset[int] = frozenset()
    """The parts that switch each result of a rotation to their LWE key at once, before it is added to anything."""
    states: Mapping[int, int] = field(default_factory=dict)
    """The part of each scan's state, by the number of its link."""

    def renumbered(self, parts: Sequence[int] | Mapping[int, int]) -> "Partition":
        """Returns the partition that has `parts[number]` wherever this has `number`."""
        return Partition(
            groups=[parts[number] for number in self.groups],
            inputs={name: parts[number] for name, number in self.inputs.items()},
            states={link: parts[number] for link, number in self.states.items()},
        )


class UnfitError(NoSolutionError):
    """The plan cannot express some part of the network."""

    def __init__(self, source: str, problem: str) -> None:
        super().__init__(f"{source}: {problem}")
        self.source, self.problem = source, problem
