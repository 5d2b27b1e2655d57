"""Reads the test vectors of the public netlists, and counts the gates that a Boolean library would need for them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from lathe.building import read_source
from lathe.compiler.frontends.circuits import Bus, Circuit
from lathe.compiler.frontends.circuits.model import spans
from lathe.compiler.frontends.circuits.yosys.modules import Module, read_design
from lathe.compiler.frontends.circuits.yosys.resynthesis import TWO_INPUT_GATES, abc_gates
from lathe.compiler.frontends.circuits.yosys.running import working

BOOTSTRAPS = {"$_NOT_": 0, "$_BUF_": 0, "$_MUX_": 2} | {f"$_{gate}_": 1 for gate in TWO_INPUT_GATES.split(",")}


def read_circuit(path: Path) -> Circuit:
    circuit = read_source(path)
    assert isinstance(circuit, Circuit)
    return circuit


def vector_file(path: Path) -> Path:
    return path.with_name(f"{path.name.partition('.')[0]}.vectors.json")


def vectors(path: Path, circuit: Circuit) -> list[tuple[dict[str, int], dict[str, int]]]:
    """Returns the inputs and the outputs of each test vector, by port."""
    found = json.loads(vector_file(path).read_text("utf-8"))
    return [
        (
            _values(circuit.inputs, found["inputs"], case["in"], "_I"),
            _values(circuit.outputs, found["outputs"], case["out"], "_O"),
        )
        for case in found["cases"]
    ]


def _values(ports: Mapping[str, Bus], names: Sequence[str], bits: str, ending: str) -> dict[str, int]:
    """Matches bits to ports by position, except in the Verilog of ISCAS, which reorders the ports and renames them."""
    renamed = [f"N{name}{ending}" if f"N{name}{ending}" in ports else f"N{name}" for name in names]
    if set(renamed) == set(ports):
        return dict(zip(renamed, map(int, bits), strict=True))
    assert len(bits) == sum(bus.bits for bus in ports.values())
    return {name: ports[name].join(list(map(int, bits[span]))).item() for name, span in spans(ports).items()}


def gate_bootstraps(path: Path, circuit: Circuit) -> int:
    """Returns the fewest bootstraps of any circuit of Boolean gates that Yosys finds for a design.

    It tries each structure that Lathe reads, before and after ABC, and Yosys's own `synth` of a Verilog source.
    """
    counts = [len(logic) for logic in circuit.structures.values()]
    with working(path.parent) as yosys:
        for gates in (TWO_INPUT_GATES, f"{TWO_INPUT_GATES},MUX"):
            counts += [_bootstraps(abc_gates(yosys, logic, gates)) for logic in circuit.structures.values()]
            if path.suffix == ".v":
                (yosys.work / "design.v").write_bytes(path.read_bytes())
                script = ["read_verilog -sv {design.v}", "synth -flatten -auto-top", f"abc -g {gates}", "opt_clean"]
                yosys.run([*script, "write_json {synth.json}"])
                counts.append(_bootstraps(read_design(yosys.work / "synth.json").top))
    return min(counts)


def _bootstraps(module: Module) -> int:
    return sum(BOOTSTRAPS[cell.type] for cell in module.cells.values() if cell.connections)
