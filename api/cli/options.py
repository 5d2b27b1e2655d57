"""The options that several commands share."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from lathe.errors import InputError

Command = Callable[..., None]


def _text(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, max=1024, metavar="N", help="Threads to use.  [default: all cores]")
]
Scheduler = Annotated[
    str | None, _text("--scheduler", "ADDRESS", "Spread the evaluation over the workers of this Dask scheduler.")
]
ServerUrl = Annotated[
    str | None, _text("--server", "URL", "Evaluate on this `lathe serve`. Its token, if any, is in LATHE_TOKEN.")
]
OneThread = Annotated[int | None, typer.Option("--threads", min=1, hidden=True)]
"""For a command that runs on one thread, and so is within any limit."""
Pattern = Annotated[str | None, _text("--pattern", "NAME", "Force one of the patterns below.  [default: the cheapest]")]
Chart = Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write a .png, .svg or .csv file.")]
Security = Annotated[float | None, _text("--security", "BITS", "Security level, from 80 to 256.  [default: 128]")]
PFail = Annotated[
    str | None, _text("--p-fail", "P", "Failure probability of a whole run: 2^-40, 2**-40, 1e-12.  [default: 2^-128]")
]
PFailPerBootstrap = Annotated[
    str | None, _text("--p-fail-per-bootstrap", "P", "Failure probability of each bootstrap, as tfhe-rs counts.")
]
CostModel = Annotated[
    str | None, _text("--cost-model", "NAME", "What to minimize: time, operations or key-size.  [default: time]")
]
Profile = Annotated[
    str | None,
    _text("--profile", "FILE", "Price time by what `lathe calibrate` wrote.  [default: the shipped profile]"),
]
MaxKeySize = Annotated[str | None, _text("--max-key-size", "SIZE", "Limit on evaluation keys in memory: 200MB, 1GiB.")]
MaxCiphertextSize = Annotated[str | None, _text("--max-ciphertext-size", "SIZE", "Limit on one LWE ciphertext: 16kB.")]
MaxKeys = Annotated[
    int | None, _text("--max-keys", "N", "Limit on the parameter sets of a program or graph.  [default: 3]")
]
KeyDistribution = Annotated[
    str | None,
    _text("--keys", "KIND", "The LWE key: binary, block-binary (a newer assumption) or ternary.  [default: binary]"),
]
Bounds = Annotated[
    list[str] | None,
    _text("--bound", "NAME=RANGE", "Pin or bound a parameter: ks_level=3, lwe_dimension=700..900. Repeatable."),
]
Target = Annotated[
    str | None, _text("--target", "NAME", "Whose noise, speed and limits: lathe, tfhe-rs or paper.  [default: lathe]")
]
Reproducible = Annotated[
    bool | None, typer.Option("--reproducible", help="Use exact products: the same ciphertexts on every machine.")
]

_GOAL_OPTIONS = {
    "security": Security,
    "p_fail": PFail,
    "p_fail_per_bootstrap": PFailPerBootstrap,
    "cost_model": CostModel,
    "profile": Profile,
    "max_key_size": MaxKeySize,
    "max_ciphertext_size": MaxCiphertextSize,
    "max_keys": MaxKeys,
    "keys": KeyDistribution,
    "bounds": Bounds,
    "target": Target,
    "reproducible": Reproducible,
}


def with_goal(command: Command) -> Command:
    """Gives a command, in place of its argument `settings`, an option for each member of that argument's type.

    `settings` holds only what the user gave, ready for `goal_from(**settings)` or `lathe.optimize(..., **settings)`.
    """
    taken = command.__annotations__["settings"].__annotations__
    options = {name: option for name, option in _GOAL_OPTIONS.items() if name in taken}
    return expanding("settings", options, _settings)(command)


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    bounds = assignments("--bound", "NAME=VALUE or NAME=LOW..HIGH", given.get("bounds"))
    return given | {"bounds": bounds} if bounds else given


def expanding(
    argument: str,
    options: Mapping[str, Any],
    join: Callable[[dict[str, Any]], object],
    defaults: Mapping[str, object] = {},
) -> Callable[[Command], Command]:
    """Gives a command some options in place of one argument, which `join` makes from those that the user gave.

    An option with one of the `defaults` always counts as given, and one whose default is `...` is required.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: value for name in options if (value := arguments.pop(name)) not in (None, [])}
            command(**arguments, **{argument: join(given)})

        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(name, keyword, default=defaults.get(name), annotation=option)
            for name, option in options.items()
        ]
        parameters = []
        for own in inspect.signature(command, eval_str=True).parameters.values():
            parameters += added if own.name == argument else [own.replace(kind=keyword)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def assignments(flag: str, form: str, texts: Iterable[str] | None) -> dict[str, str]:
    """The values of a repeatable option by name, as in `--bound ks_level=3`."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{flag} takes {form}, not {text!r}")
        if name in found:
            raise InputError(f"{flag} names {name} twice")
        found[name] = value
    return found
