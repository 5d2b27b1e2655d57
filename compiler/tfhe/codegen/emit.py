"""Runs the steps of code generation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lathe.compiler.graph import Int
from lathe.compiler.graph.batching import batched
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Network, Output
from lathe.compiler.program.graph import FheGraph, Region, Result
from lathe.compiler.program.port import Encoding, Packing, Port
from lathe.compiler.program.secrets import Secret, named
from lathe.compiler.tfhe.bootstraps.full_domain import emit_full_domain
from lathe.compiler.tfhe.bootstraps.rotations import emit_rotations
from lathe.compiler.tfhe.bootstraps.slots import emit_slots
from lathe.compiler.tfhe.bootstraps.trees import emit_trees, packed_boxes
from lathe.compiler.tfhe.bootstraps.wop import WopEmitter
from lathe.compiler.tfhe.codegen.builder import Builder
from lathe.compiler.tfhe.codegen.conversions import with_conversions
from lathe.compiler.tfhe.codegen.glwe_inputs import PackedInputs
from lathe.compiler.tfhe.codegen.groups import Group, Method, grouped
from lathe.compiler.tfhe.codegen.links import Links
from lathe.compiler.tfhe.codegen.plan import Partition, Plan
from lathe.compiler.tfhe.codegen.rings import share_rings
from lathe.compiler.tfhe.codegen.scales import Scales, Unit

BATCH = 256
"""The most arguments, or bits of them, that go through the kernels together. It bounds the memory in between."""


def generate_code(network: Network, plan: Plan, partition: Partition | None = None) -> FheGraph:
    """Generates the operations of a network under a plan.

    Several parts, or inputs under the LWE key, need a plan whose rotation is `ks-pbs` or `pbs-ks`.
    """
    network = _in_batch(network, plan.cases)
    groups, partition = grouped(network, plan), partition or Partition()
    if plan.slots:
        share_rings(network, groups, plan.slots)
    for group, part in zip(groups, partition.groups, strict=False):
        group.part = part
    small = not (plan.public_key or plan.conversions.inputs) and (plan.small_inputs or plan.rotation == "pbs-ks")
    kind = "small" if small and any(not group.sent for group in groups) else "large"
    secrets = {
        name: named("large" if name in network.sent else kind, partition.inputs.get(name, 0))
        for name in network.layouts
    }
    scales = Scales(network, groups, plan)
    builder, packings = Builder(network, scales, secrets), PackedInputs(network)
    wop, packed = WopEmitter(builder, packings, plan.paired), packed_boxes(groups)
    widest = max((group.moduli[0] for group in groups), default=0)
    links, outputs, regions = Links(builder, scales, _state_secrets(network, plan, partition)), {}, []
    wires, batches = defaultdict(list), defaultdict(list)
    for index, number in enumerate(network.wire_regions()):
        wires[number].append(index)
    for batch in _batches(groups):
        batches[batch[0].region].append(batch)
    for number, region in enumerate(network.regions):
        start = len(builder.operations)
        builder.read_inputs(wires[number])
        packings.unpack(builder)
        links.read(wires[number])
        for batch in batches[number]:
            if batch[0].method == "rotation" and plan.full_domain:
                emit_full_domain(builder, batch, plan, widest // 2)
            elif batch[0].method == "rotation":
                emit_rotations(builder, batch, plan, plan.rotation == "pbs-ks" or batch[0].part in partition.early)
            elif batch[0].method == "slots":
                emit_slots(builder, batch)
            elif batch[0].method == "tree":
                emit_trees(builder, batch, plan, packed[batch[0].part])
            else:
                wop.emit(batch)
        links.write(number)
        for name, output in network.outputs.items():
            if output.region == number:
                units = [Unit(1, scales.outputs[name, place]) for place in range(len(output.layout.radices))]
                value = builder.forms([each for digits in output.digits for each in zip(digits, units, strict=True)])
                port = _port(output, output.layout, units)
                outputs[name] = Result(port=port, value=value, label=builder.label(output.source))
        if start < len(builder.operations):
            regions.append(Region(kind=region.kind, start=start, lanes=region.lanes))
    inputs = {}
    for name, layout in network.layouts.items():
        units = [scales.inputs[name, place] for place in range(len(layout.radices))]
        inputs[name] = _port(network.inputs[name], layout, units, packings.by_input.get(name))
    graph = FheGraph(
        inputs=inputs,
        input_secrets=secrets,
        public=network.public,
        public_ranges=builder.public_ranges,
        tables=tuple(wop.tables),
        operations=tuple(builder.operations),
        regions=tuple(regions or [Region()]),
        cases=network.cases,
        outputs={name: outputs[name] for name in network.outputs},
        labels=tuple(builder.labels),
        public_key=plan.public_key,
    )
    return with_conversions(graph, plan.conversions) if any(plan.conversions) else graph


def _state_secrets(network: Network, plan: Plan, partition: Partition) -> dict[int, Secret]:
    """Returns the secret of each scan's state: the one under which the bootstraps of its part give their results."""
    parts = {number: partition.states.get(number, 0) for number, link in enumerate(network.links) if link.taps is None}
    return {
        number: named("small" if plan.rotation == "pbs-ks" or part in partition.early else "large", part)
        for number, part in parts.items()
    }


def _in_batch(network: Network, cases: int) -> Network:
    if cases == 1:
        return network
    inputs = {name: replace(each, shape=(cases, *each.shape)) for name, each in network.inputs.items()}
    outputs = {name: replace(each, shape=(cases, *each.shape)) for name, each in network.outputs.items()}
    return replace(network, inputs=inputs, outputs=outputs, public=batched(network.public, cases), cases=cases)


def _port(values: Int | Output, layout: Layout, units: Sequence[Unit], packing: Packing | None = None) -> Port:
    encodings = tuple(Encoding(scale=scale, modulus=modulus) for scale, modulus in units)
    ends = values.ends if isinstance(values, Int) else {"low": values.low, "high": values.high}
    return Port(shape=values.shape, **ends, layout=layout, encodings=encodings, packing=packing)


def _batches(groups: Sequence[Group]) -> Iterator[list[Group]]:
    """Batches the groups of each depth and method. Equal moduli go together, since only they share a key pass."""
    ready: dict[tuple[int, int, Method, int], list[Group]] = defaultdict(list)
    for group in groups:
        ready[group.region, group.depth, group.method, group.part].append(group)
    for (_, _, method, _), found in sorted(ready.items()):
        batch, arguments, size = [], set[LinearCombination](), 0
        for group in sorted(found, key=lambda group: group.moduli) if method == "rotation" else found:
            batch.append(group)
            if method == "wop":  # Its groups share the bits of an argument.
                size += sum((argument.span - 1).bit_length() for argument in set(group.arguments) - arguments)
                arguments.update(group.arguments)
            else:
                size += len(group.moduli)
            if size >= BATCH and method != "slots":
                yield batch
                batch, arguments, size = [], set(), 0
        if batch:
            yield batch
