"""A design's file, for errors and reports that point at its lines."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lathe.compiler.graph.quoting import LocatedError, quote

LONGEST_QUOTE = 160


@dataclass(frozen=True)
class Text:
    """The name and the content of a file. A *source* in it is `file:line`, or just `file`."""

    file: str
    content: bytes
    others: Mapping[str, "Text"] = field(default_factory=dict)
    """The design's other files, by name."""

    @cached_property
    def lines(self) -> list[str]:
        return [line.decode(errors="replace").strip() for line in self.content.splitlines()]

    def statements(self) -> Iterator[tuple[str, str]]:
        """Yields the source and the text of each line that holds more than a `#` comment."""
        for number, line in enumerate(self.lines, 1):
            if statement := line.partition("#")[0].strip():
                yield f"{self.file}:{number}", statement

    def at(self, source: str) -> str | None:
        file, _, number = source.rpartition(":")
        if file in self.others:
            return self.others[file].at(source)
        if file != self.file or not number.isdecimal() or not 0 < int(number) <= len(self.lines):
            return None
        line = self.lines[int(number) - 1][:LONGEST_QUOTE]
        return line if line.isprintable() else "".join(c if c.isprintable() else " " for c in line)

    def quoted(self, sources: Iterable[str]) -> dict[str, str]:
        return {source: line for source in dict.fromkeys(sources) if (line := self.at(source))}

    def error(self, source: str, message: str) -> LocatedError:
        return LocatedError(quote(source, self.at(source), message))
