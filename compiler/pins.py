"""What a compilation may not choose: the declared ranges of outputs, and what it shares with an older program."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lathe.compiler.analysis.bounds import holds
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Graph
from lathe.compiler.program.client import Signature
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.program.port import Port
from lathe.compiler.program.ports import ProgramPorts, other_layout
from lathe.errors import InputError

Range = tuple[int, int]


@dataclass(frozen=True)
class Pins:
    ranges: Mapping[str, Range] = field(default_factory=dict)
    """The range that each of these outputs has in its port. The proven range lies within it."""
    old: Signature | None = None
    """The older program whose keys the new one must work with."""
    old_ports: ProgramPorts | None = None
    inputs: Mapping[str, Port] = field(default_factory=dict)
    outputs: Mapping[str, Port] = field(default_factory=dict)
    """The older program's output ports that the new one must have too. `inputs` has the same for its inputs."""

    @property
    def has_several_sets(self) -> bool:
        return bool(self.old and self.old.parameter_sets[1:])

    def keys_only(self) -> "Pins":
        """Leaves out the ports, for a graph on bits, whose ports are joined into integers only afterwards."""
        return Pins(old=self.old, old_ports=self.old_ports)

    def fault(self, graph: FheGraph) -> str | None:
        """Says why a graph does not have the pinned ports, or why it cannot run under the old keys."""
        if not (self.old and (old := self.old_ports)):
            return None
        new = graph.ports
        sides = (
            ("input", self.inputs, old.input_secrets, new.inputs, new.input_secrets),
            ("output", self.outputs, old.output_secrets, new.outputs, new.output_secrets),
        )
        for role, pinned, secrets, ports, own_secrets in sides:
            for name, port in pinned.items():
                if problem := other_layout(ports[name], port):
                    return f"{role} {name} cannot keep its old encoding: {problem}"
                if own_secrets[name] != secrets[name]:
                    return f"{role} {name} would be under the {own_secrets[name]} key, not the {secrets[name]} one"
        try:
            needed = specification(graph, *self.old.parameter_sets[: len(graph.parts)], ring=self.old.ring_parameters)
        except InputError as error:
            return f"it cannot run under the old keys: {error}"
        problem = self.old.keys.shortfall(needed)
        return problem and f"it cannot run under the old keys: {problem}"


def range_outside(graph: Graph, ranges: Mapping[str, Range]) -> tuple[str, Range] | None:
    """Finds an output that cannot be proven to lie in its declared range, and returns the range that is proven."""
    proven = Ranges(graph)
    for name, declared in ranges.items():
        node = graph.outputs[name]
        for thorough in (False, True):
            if not holds(declared, proven.hull(node)):
                proven.tighten(node, thorough)
        if not holds(declared, proven.hull(node)):
            return name, proven.hull(node)
    return None
