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


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, max=1024, metavar="N", help="How many threads to use.  [default: all cores]"),
]
Scheduler = Annotated[
    str | None, _text("--scheduler", "ADDRESS", "Evaluate on the Dask cluster that has this scheduler.")
]
ServerUrl = Annotated[
    str | None,
    _text(
        "--server",
        "URL",
        "Evaluate on the `lathe serve` at this URL. If it needs a token, put that in the environment variable "
        "LATHE_TOKEN.",
    ),
]
OneThread = Annotated[int | None, typer.Option("--threads", min=1, hidden=True)]
"""For a command that runs on one thread, and so is within any limit."""
Pattern = Annotated[
    str | None,
    _text("--pattern", "NAME", "Do lookups with this pattern, from the list below.  [default: the cheapest]"),
]
Chart = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write a chart (.png or .svg) or a table (.csv).")
]
Security = Annotated[
    float | None, _text("--security", "BITS", "The required security level, from 80 to 256 bits.  [default: 128]")
]
PFail = Annotated[
    str | None,
    _text(
        "--p-fail",
        "P",
        "The highest allowed probability that a whole run gives a wrong result, such as 2^-40 or 1e-12.  [default: "
        "2^-128]",
    ),
]
PFailPerBootstrap = Annotated[
    str | None,
    _text("--p-fail-per-bootstrap", "P", "Limit the failure probability of each bootstrap instead, as tfhe-rs does."),
]
CostModel = Annotated[
    str | None, _text("--cost-model", "NAME", "What to minimize: time, operations or key-size.  [default: time]")
]
Profile = Annotated[
    str | None,
    _text(
        "--profile",
        "FILE",
        "Predict times from this profile, which `lathe calibrate` wrote.  [default: the built-in profile]",
    ),
]
MaxKeySize = Annotated[
    str | None, _text("--max-key-size", "SIZE", "Limit the size of the evaluation keys in memory, as in 200MB or 1GiB.")
]
MaxCiphertextSize = Annotated[
    str | None, _text("--max-ciphertext-size", "SIZE", "Limit the size of one LWE ciphertext, as in 16kB.")
]
MaxKeys = Annotated[
    int | None,
    _text(
        "--max-keys",
        "N",
        "Limit how many parameter sets a program or graph uses. Each set has its own keys.  [default: 3]",
    ),
]
KeyDistribution = Annotated[
    str | None,
    _text(
        "--keys",
        "KIND",
        "The distribution of the LWE secret key: binary, block-binary (which rests on a newer assumption) or "
        "ternary.  [default: binary]",
    ),
]
Bounds = Annotated[
    list[str] | None,
    _text(
        "--bound",
        "NAME=RANGE",
        "Fix a parameter or limit its range, as in ks_level=3 or lwe_dimension=700..900. Repeatable.",
    ),
]
Target = Annotated[
    str | None,
    _text(
        "--target",
        "NAME",
        "The library whose noise, speed and limits to assume: lathe, tfhe-rs, or paper (the model of Bergerat et "
        "al.).  [default: lathe]",
    ),
]
Reproducible = Annotated[
    bool | None,
    typer.Option(
        "--reproducible",
        help="Multiply polynomials exactly, so that every machine computes the same ciphertexts. This is slower.",
    ),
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
