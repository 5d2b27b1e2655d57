"""The settings of a goal that each operation takes. Its flags, keywords and HTTP fields are all made from these.

Their defaults are those of `lathe.goals.goal_from`. The service takes no `profile`, which names a file.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict

from lathe.errors import InputError, SettingError
from lathe.spelling import setting

if TYPE_CHECKING:
    from lathe.optimizer.custom import CostModel, Target

FileName = str | PathLike[str]
Bound = int | str | Sequence[int | None]
"""One value, text such as "700..900", or the two ends of a range."""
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
    profile: str | PathLike[str] | None
    keys: str
    bounds: Mapping[str, Bound] | None


class LookupSettings(_Search, total=False):
    target: "str | Target"


class OptimizeSettings(LookupSettings, total=False):
    max_keys: int | None


class ProgramSettings(_Search, total=False):
    max_keys: int | None


def refuse_others(settings: Settings, taken: type) -> None:
    for name in settings:
        if name not in taken.__annotations__:
            raise SettingError(name, f"there is no such setting here; a goal has {', '.join(taken.__annotations__)}")
    if taken is ProgramSettings and not isinstance(settings.get("cost_model", ""), str | None):
        raise SettingError("cost_model", "a program runs on Lathe's own kernels, so it takes only the name of a model")


def already_compiled(program: str, choice: str) -> InputError:
    return InputError(f"{program} is already compiled, so {setting(choice)} cannot be set; compile its source again")
