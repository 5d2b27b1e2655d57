"""Marks the ports of a TFHE stage that cross from slots and to them, and refuses a graph that cannot have those."""

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen.plan import Conversions, UnfitError
from lathe.optimizer.conversions import ERROR_IN_STEPS, FINEST_MODULUS


def with_conversions(graph: FheGraph, conversions: Conversions) -> FheGraph:
    outputs, converted, source = dict(graph.outputs), {}, graph.labels[0]
    for name, port in graph.inputs.items():
        if name in conversions.inputs:
            if port.form != "lwe" or len(port.encodings) > 1 or port.encodings[0].modulus > FINEST_MODULUS:
                raise UnfitError(source, "a value that comes from BGV must lie in one ciphertext")
            converted[name] = ERROR_IN_STEPS / port.encodings[0].modulus
    if converted and any(part.multiplies for part in graph.parts):
        raise UnfitError(source, "the noise of a tensor product is not known for a value that comes from BGV")
    unrefreshed = _unrefreshed(graph, conversions)
    for name, result in graph.outputs.items():
        if margin := conversions.margins.get(name):
            if result.port.layout.offset or [each.modulus for each in result.port.encodings] != [2]:
                raise UnfitError(graph.labels[result.label], "a value that goes to BGV must be a bit that can vary")
            outputs[name] = result.model_copy(update={"margin": margin})
        elif result.value in unrefreshed:
            raise UnfitError(graph.labels[result.label], "this result's noise would reveal a value that comes from BGV")
    return changed(graph, outputs=outputs, converted=converted)


def _unrefreshed(graph: FheGraph, conversions: Conversions) -> set[int]:
    """Finds the values that a converted input reaches with no lookup between.

    A lookup in slots does not hide its operand by itself. It may count here only because each output that its error
    reaches is flooded, which `slot_noise.is_flooded` decides.
    """
    found: set[int] = set()
    for position, op in enumerate(graph.operations):
        passes = op.passes_noise or isinstance(op, ops.Link | ops.Carry)
        if (isinstance(op, ops.Input) and op.name in conversions.inputs) or (passes and not found.isdisjoint(op.reads)):
            found.add(position)
    return found
