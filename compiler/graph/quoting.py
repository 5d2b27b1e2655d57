"""Messages that point at a line of source."""

from lathe.errors import InputError


class LocatedError(InputError):
    """An error that already says where it is."""


def quote(source: str, text: str | None, message: str) -> str:
    """Sets the message's first line after `source`, then the source's text, then the message's other lines."""
    headline, *details = message.splitlines() or [""]
    return "\n".join([f"{source}: {headline}", *([f"    {text}"] if text else []), *(f"  {line}" for line in details)])
