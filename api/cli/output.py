"""What commands print. Results go to standard output; progress and warnings go to standard error."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lathe.optimizer.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from lathe.optimizer.parameters import Parameters

Report = Callable[[float, float], None]
"""Takes how much is done, and of how much."""

_GADGET_NAMES = {"pbs": "bootstrap", "ks": "key switch", "pack": "conversion key", "cbs": "circuit bootstrap"}


def _console(stderr: bool = False) -> "Console":
    """Text is never markup, and output that is not for a terminal is not folded to fit one."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 400
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(value: Any) -> None:
    """Prints a pydantic model, or anything that `json` can. There is no NaN or infinity in JSON."""
    plain = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    print(json.dumps(plain, indent=2, allow_nan=False), flush=True)


def chart_kind(path: Path | None) -> str:
    """The format that a chart's name asks for. A place where it could not be written is refused now."""
    if path is None:
        return ""
    if (kind := path.suffix.lower().removeprefix(".")) not in ("png", "svg", "csv"):
        raise InputError(f"cannot write {path}: its name must end in .png, .svg or .csv")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    return kind


def write_file(path: Path, content: bytes) -> None:
    from lathe.compiler.storage import refuse_overwriting_keys, write_atomically

    refuse_overwriting_keys(path)
    write_atomically(path, [content])


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, text.getvalue().encode())


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def print_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Prints rows under a title. Without a header, the first cell of each row is its label."""
    from rich.padding import Padding
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(str(cell)) for cell in row] for row in rows]
    names = header or [""] * max(map(len, cells), default=0)
    columns = [Column(Text(name), overflow="fold") for name in names]
    table = Table(*columns, box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for row in cells:
        if not header:
            row[0].stylize("dim")
        table.add_row(*row)
    console = _console()
    with console.capture() as captured:
        if title:
            console.print(Text(title, style="bold"))
        console.print(Padding(table, (0, 0, 0, 2 if title else 0), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress(description: str) -> Iterator[Report]:
    """Shows a bar on standard error, if that is a terminal, while its block runs. It pulses until the first report."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=_console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_parameters(parameters: "Parameters", title: str = "Parameters") -> None:
    rows = []
    if parameters.ks_level:
        rows.append(("LWE key", f"n = {parameters.lwe_dimension}, σ = 2^{parameters.lwe_log2_std:.2f}"))
    shape = f"k = {parameters.glwe_dimension}, N = {parameters.polynomial_size}"
    rows.append(("GLWE key", f"{shape}, σ = 2^{parameters.glwe_log2_std:.2f}"))
    for name, label in _GADGET_NAMES.items():
        if (gadget := parameters.gadget(name)).level:
            kind = f", {parameters.circuit_bootstrap}" if name == "cbs" and parameters.circuit_bootstrap else ""
            label = "GGSW bits" if name == "cbs" and not kind else label
            rows.append((label, f"base 2^{gadget.base_log}, {gadget.level} level{'s' * (gadget.level > 1)}{kind}"))
    rows += _method_rows(parameters)
    rows += [("modulus switch", parameters.modulus_switch), ("noise", parameters.noise)]
    rows += [("products", "exact, so results are reproducible")] * parameters.reproducible
    print_table(title, rows)


def _method_rows(parameters: "Parameters") -> list[tuple[str, str]]:
    from lathe.optimizer.method import BLOCK_ASSUMPTION

    rows = []
    if parameters.key_distribution == "block-binary":
        rows += [("keys", f"block-binary, in blocks of {parameters.block_length}"), ("assumed", BLOCK_ASSUMPTION)]
    elif parameters.key_distribution == "ternary":
        rows.append(("keys", "ternary, rotated by automorphisms"))
    if parameters.unfolding > 1:
        rows.append(("unfolding", f"{parameters.unfolding} key bits a step"))
    if parameters.seeded_keys:
        rows.append(("expanded as used", " and ".join(("key switch", "bootstrap")[: parameters.seeded_keys])))
    return rows


def print_noise_shares(shares: Mapping[str, float], binding: str | None = None) -> None:
    """Prints each source's share of the variance at the check that binds, the largest first."""
    if shares:
        ordered = sorted(shares.items(), key=lambda item: -item[1])
        rows = [(name.replace("_", " "), f"{share:6.1%}", "#" * round(30 * share)) for name, share in ordered]
        print_table(f"Noise at {binding}" if binding else "Noise", rows)
