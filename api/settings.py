"""The settings that each operation takes. Its flags, keywords and HTTP fields are all made from these.

A goal's defaults are those of `lathe.goals.goal_from`. The service takes no `profile`, which names a file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter, signature
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypedDict, TypeVar, get_args

from lathe.errors import InputError, SettingError
from lathe.spelling import setting

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lathe.calibrating import Calibration
    from lathe.compiler.program.port import Sending
    from lathe.optimizer.custom import CostModel, Target
    from lathe.optimizer.lookup import ParameterSet
    from lathe.optimizer.parameters import Parameters
    from lathe.program import Client, Program

FileName = str | PathLike[str]
P = ParamSpec("P")
R = TypeVar("R")
Bound = int | str | Sequence[int | None]
"""One value, text such as "700..900", a `range`, or the two ends of one."""
Settings = Mapping[str, Any]
"""Those that the user gave."""


class SafetySettings(TypedDict, total=False):
    security: float
    p_fail: float | str | None
    p_fail_per_bootstrap: float | str | None


class _Limits(SafetySettings, total=False):
    cost_model: "str | CostModel"
    max_key_size: float | str | None
    max_ciphertext_size: float | str | None
    reproducible: bool


class CheckSettings(_Limits, total=False):
    max_keys: int | None
    target: "str | Target"


class _Search(_Limits, total=False):
    profile: "Calibration | FileName | None"
    keys: str
    bounds: Mapping[str, Bound] | None


class LookupSettings(_Search, total=False):
    target: "str | Target"


class OptimizeSettings(LookupSettings, total=False):
    max_keys: int | None


class ProgramSettings(_Search, total=False):
    max_keys: int | None


class DesignSettings(TypedDict, total=False):
    top: str | None
    params: Mapping[str, int | str] | None
    cycles: int | None
    files: FileName | Iterable[FileName]
    include_dirs: FileName | Iterable[FileName]
    defines: Mapping[str, int | str] | Sequence[str] | None


class AuditSettings(CheckSettings, DesignSettings, total=False):
    pass


class SourceSettings(DesignSettings, total=False):
    calibration: "ArrayLike | Mapping[str, ArrayLike] | FileName | None"
    bits: int | None
    keep: str | Sequence[str] | None
    tolerance: float | None


class BuildSettings(ProgramSettings, SourceSettings, total=False):
    scheme: Literal["auto", "tfhe", "bgv", "mixed"] | None
    pattern: str | None
    parameters: "ParameterSet | Parameters | Program | FileName | None"
    representation: str | None
    digit_bits: int | None
    layout: Literal["bits"] | None
    adder: str | None
    lut_size: int | None
    send: "Mapping[str, Sending] | None"
    batch: int
    threads: int
    reusable: bool
    public_key: bool
    output_ranges: Mapping[str, tuple[int, int] | range | str] | None
    compatible_with: "Client | FileName | None"
    unproven_variant: Literal["ss", "qe"] | None
    verify: bool


class CompileSettings(BuildSettings, total=False):
    show: Literal["graph", "network", "program"] | None


_DEFAULTS: dict[str, object] = {"security": 128, "cost_model": "time", "keys": "binary", "target": "lathe"}
_DEFAULTS |= {"batch": 1, "threads": 1, "files": (), "include_dirs": ()}
_DEFAULTS |= dict.fromkeys(("reproducible", "reusable", "public_key", "verify"), False)
"""What `help` shows. Any other is None."""


def spelled_out(function: Callable[P, R]) -> Callable[P, R]:
    """Lists the members of a function's `**settings: Unpack[...]` in its signature, and refuses any other keyword.

    NumPy's integers reach the function as Python's.
    """
    own = signature(function)
    parameters = [each for own in own.parameters.values() for each in _members(own)]
    names = [each.name for each in parameters if each.name != "self"]

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name in (name for name in keywords if name not in names):
            near = get_close_matches(name, names, 1, 0.7)
            advice = f"did you mean {near[0]}?" if near else f"it takes {', '.join(names)}"
            raise SettingError(name, f"there is no such setting here; {advice}")
        return function(*map(_native, arguments), **{name: _native(value) for name, value in keywords.items()})

    checked.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return checked


def _members(parameter: Parameter) -> list[Parameter]:
    if parameter.kind is not Parameter.VAR_KEYWORD:
        return [parameter]
    hints = get_args(parameter.annotation)[0].__annotations__
    return [
        Parameter(
            name, Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=getattr(hint, "__forward_arg__", hint)
        )
        for name, hint in hints.items()
    ]


def _native(value: Any) -> Any:
    return int(value) if isinstance(value, Integral) and not isinstance(value, int) else value


def already_compiled(program: str, choice: str) -> InputError:
    return InputError(f"{program} is already compiled, so {setting(choice)} cannot be set; compile its source again")
