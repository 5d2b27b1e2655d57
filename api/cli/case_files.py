"""Separate runs pass through the stages as a folder, with a file of ciphertexts for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lathe.cli.destinations import check_destination
from lathe.optimizer.errors import InputError

if TYPE_CHECKING:
    from lathe.backend.ciphertexts import Ciphertexts


def case_names(count: int) -> list[str]:
    """They sort as the cases do.

    >>> case_names(10)[::9]
    ['01.ct', '10.ct']
    """
    return [f"{number:0{len(str(count))}}.ct" for number in range(1, count + 1)]


def load_cases(folder: Path) -> dict[str, "Ciphertexts"]:
    """By file name, in order."""
    from lathe.backend.ciphertexts import load_ciphertexts

    if not (files := sorted(path for path in folder.glob("*.ct") if not path.name.startswith("."))):
        raise InputError(f"{folder} is a folder with no .ct file in it")
    return {path.name: load_ciphertexts(path) for path in files}


def joined_cases(paths: Sequence[Path]) -> dict[str, list["Ciphertexts"]]:
    """What each path gives to each case. Folders must hold the same cases, and a file belongs to them all."""
    from lathe.backend.ciphertexts import load_ciphertexts

    folders = [(path, load_cases(path)) for path in paths if path.is_dir()]
    shared = [load_ciphertexts(path) for path in paths if not path.is_dir()]
    names = list(folders[0][1]) if folders else [""]
    for folder, cases in folders[1:]:
        if odd := sorted(set(cases) ^ set(names)):
            raise InputError(f"{folders[0][0]} and {folder} hold different cases: only one of them has {odd[0]}")
    return {name: [*(cases[name] for _, cases in folders), *shared] for name in names}


def check_case_folder(folder: Path) -> None:
    """Refuses one where files of an earlier batch would be taken for cases of this one."""
    if folder.is_file():
        raise InputError(f"cannot write several cases to {folder}: it is a file, and not a folder")
    if any(folder.glob("*.ct")):
        raise InputError(f"cannot write several cases to {folder}: it already holds .ct files")
    check_destination(folder / "1.ct" if folder.exists() else folder)


def save_cases(folder: Path, cases: Mapping[str, "Ciphertexts"]) -> None:
    folder.mkdir(exist_ok=True)
    for name, ciphertexts in cases.items():
        ciphertexts.save(folder / name)
