"""What a ciphertext of either scheme must share with the port at which it stands."""

import numpy as np

from lathe.compiler.bgv.ports import SlotPort
from lathe.compiler.graph.arithmetic import first_outside
from lathe.compiler.graph.arrays import element_name
from lathe.compiler.program.port import Port


def misfit(own: Port | SlotPort, port: Port | SlotPort, range_advice: str = "") -> str | None:
    """Why its values cannot stand there, whatever their layout."""
    if own.shape != port.shape:
        return f"it has the shape {own.shape}, not {port.shape}"
    if not port.low <= own.low <= own.high <= port.high:
        return f"its range {own.low}..{own.high} is not within {port.low}..{port.high}{range_advice}"
    if port.lows or port.highs:
        ends = [np.broadcast_to(end, port.shape) for end in (*own.declared.bounds, *port.declared.bounds)]
        if found := first_outside(ends[0], *ends[2:]) or first_outside(ends[1], *ends[2:]):
            place, value, low, high = found
            return (
                f"its {element_name('element ', port.shape, place)} can be {value}, outside {low}..{high}{range_advice}"
            )
    return None
