"""What a ciphertext of either scheme must share with the port at which it stands."""

from lathe.compiler.bgv.ports import SlotPort
from lathe.compiler.fhe.port import Port


def misfit(own: Port | SlotPort, port: Port | SlotPort, range_advice: str = "") -> str | None:
    """Why its values cannot stand there, whatever their layout."""
    if own.shape != port.shape:
        return f"it has the shape {own.shape}, not {port.shape}"
    if not port.low <= own.low <= own.high <= port.high:
        return f"its range {own.low}..{own.high} is not within {port.low}..{port.high}{range_advice}"
    return None
