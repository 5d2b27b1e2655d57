"""Reads the profiles that `lathe calibrate` writes."""

from os import PathLike, fspath
from pathlib import Path

from lathe.calibrating import Calibration
from lathe.datasets.profiles import Profile
from lathe.errors import InputError
from lathe.problems import as_input_error

LARGEST_FILE = 2**16


def load_profile(path: Calibration | str | PathLike[str]) -> Profile:
    from lathe.compiler.binary_files import refuse_binary
    from lathe.compiler.strict_json import parse_json  # It brings in the plain graph, which a search does not need.

    if isinstance(path, Calibration):
        return path.profile
    if not isinstance(path, str | PathLike):
        raise InputError(f"must be a calibration, or the name of a file that `lathe calibrate` wrote, not {path!r}")
    try:
        with Path(path).open("rb") as file:
            content = file.read(LARGEST_FILE)
        refuse_binary(content, "a profile is the JSON that `lathe calibrate` writes")
        fields = parse_json(content)
    except OSError as error:
        raise InputError(f"cannot read {fspath(path)}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{fspath(path)}: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != "lathe-profile":
        raise InputError(f"{fspath(path)} is not a profile; `lathe calibrate -o FILE` writes one")
    with as_input_error(fspath(path)):
        return Profile.model_validate(fields)
