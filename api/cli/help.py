"""Lays out `--help`: options under headings, with the everyday ones first, and commands by task."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

OPTION_SECTIONS = {
    "Security and failure probability": "--security --p-fail --p-fail-per-bootstrap --allow-insecure",
    "Trained models and real numbers": "--calibration --bits --keep --tolerance",
    "Circuits": "--top --param --cycles --file --include-dir --define --lut-size",
    "Deployment": "--public-key --reusable --reproducible --send --output-range --compatible-with --server --scheduler",
    "What to minimize, and limits": "--cost-model --profile --max-key-size --max-ciphertext-size --max-keys",
    "Rating one LWE key, in place of a FILE": "--dimension --modulus --deviation --secret",
    "The lattice estimator": "--live --estimator --jobs --time-limit",
    "Advanced": "--scheme --pattern --parameters --bound --keys --representation --digit-bits --layout --adder "
    "--message-modulus --radices --circuit-bootstrap --verify --show --unproven-variant",
}
"""The flags under each heading, in order. Any other flag is an everyday one, and comes first."""
COMMAND_SECTIONS = {
    "Compile and run a program": "run compile explain trace",
    "Run it step by step, on a client and a server": "keygen encrypt evaluate decrypt rekey serve",
    "Choose and check parameters": "optimize check export front curve",
    "Measure": "bench noise calibrate",
}
_FIRST_FLAGS = ("--input", "--inputs", "--simulate", "--output", "--client")


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(each.metavar) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        shown = [each for each in self.get_params(ctx) if each.get_help_record(ctx)]
        arguments = [(str(each.metavar), _text(each)) for each in shown if each.param_type_name == "argument"]
        options = {
            max(each.opts, key=len): (each.get_help_record(ctx)[0], _text(each))  # type: ignore[index]
            for each in shown
            if each.param_type_name == "option"
        }
        sections = {title: _taken(options, flags.split()) for title, flags in OPTION_SECTIONS.items()}
        everyday = _taken(options, _FIRST_FLAGS) + list(options.values())
        _write(formatter, {"Arguments": arguments, "Options": everyday, **sections})

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """Lists the patterns in the help of a command that takes one."""
        if any("--pattern" in option.opts for option in self.params):
            from lathe.optimizer.atomic_patterns import pattern_names

            formatter.write_paragraph()
            formatter.write_text(
                "A pattern is the sequence of FHE operations that does one lookup. The classic one is ks-pbs: a key "
                "switch, then a PBS. "
                f"The patterns are {', '.join(pattern_names())}."
            )


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands = {name: (name, each.get_short_help_str(120)) for name, each in self.commands.items()}
        sections = {title: _taken(commands, names.split()) for title, names in COMMAND_SECTIONS.items()}
        _write(formatter, sections | {"Maintenance": list(commands.values())})


def _text(parameter: Any) -> str:
    """Returns an option's help, followed by its default or by the fact that it is required."""
    text, default = str(parameter.help or ""), parameter.default
    if parameter.required and parameter.param_type_name == "option":
        return f"{text}  [required]"
    return f"{text}  [default: {default}]" if default and isinstance(default, int | float | str) else text


def _taken(rows: dict[str, tuple[str, str]], names: Iterable[str]) -> list[tuple[str, str]]:
    """Removes the rows of those names, and returns them."""
    return [rows.pop(name) for name in names if name in rows]


def _write(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows, col_max=24)
