"""Separate runs pass through the stages as a folder, with a file of ciphertexts for each.

Each file states its place in the batch, so that a folder is whole or is refused.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lathe.destinations import check_destination
from lathe.errors import InputError
from lathe.optimizer.atomic_files import Draft, clear_unfinished, drafted, make_folder, publish_together

if TYPE_CHECKING:
    from lathe.backend.ciphertexts import BatchPlace, Ciphertexts


def case_names(count: int) -> list[str]:
    """They sort as the cases do.

    >>> case_names(10)[::9]
    ['01.ct', '10.ct']
    """
    return [f"{number:0{len(str(count))}}.ct" for number in range(1, count + 1)]


def load_cases(folder: Path) -> dict[str, "Ciphertexts"]:
    """By file name, in the order of the cases."""
    from lathe.backend.ciphertexts import load_ciphertexts

    if not (files := _case_files(folder)):
        raise InputError(f"{folder} is a folder with no .ct file in it")
    cases = {path.name: load_ciphertexts(path) for path in files}
    places = {name: place for name, each in cases.items() if (place := each._bundle.batch)}
    if problem := _batch_problem(list(cases), places) if places else _numbering_problem(list(cases)):
        raise InputError(
            f"{folder} is not one complete folder of runs: {problem}. Write it again, or give a single file from it"
        )
    return {name: cases[name] for name in sorted(places, key=lambda name: places[name].number) or cases}


def _case_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.ct") if not path.name.startswith("."))


def _batch_problem(names: list[str], places: Mapping[str, "BatchPlace"]) -> str | None:
    first, batch = next(iter(places.items()))
    holders, written = dict[int, str](), {place.name for place in places.values()}
    for name in names:
        if (place := places.get(name)) is None or place.id != batch.id:
            return f"{first} and {name} were not written together"
        if place.number in holders:
            return f"{holders[place.number]} and {name} both hold case {place.number}"
        if name != place.name and name in written:
            return f"{name} holds the case that was written as {place.name}"
        holders[place.number] = name
    if missing := next((number for number in range(1, batch.count + 1) if number not in holders), None):
        return f"it has {len(names)} of {batch.count} cases, and case {missing} is missing"
    return None


def _numbering_problem(names: list[str]) -> str | None:
    """Files that state no place were saved one by one. If they are named as a batch's are, a gap still shows."""
    stems = [name.removesuffix(".ct") for name in names]
    width = len(stems[0])
    if not all(stem.isdecimal() and len(stem) == width for stem in stems) or (width > 1 and stems[0][0] != "0"):
        return None
    numbers = set(map(int, stems))
    missing = next((number for number in range(1, max(numbers)) if number not in numbers), None)
    return f"its files are numbered, and {missing:0{width}}.ct is missing" if missing else None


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
    clear_unfinished(folder)
    _refuse_cases(folder)
    check_destination(folder / "1.ct" if folder.exists() else folder, "ciphertexts")


def _refuse_cases(folder: Path) -> None:
    if _case_files(folder):
        raise InputError(
            f"cannot write several cases to {folder}: it already holds .ct files; give a new or empty folder"
        )


def save_cases(folder: Path, cases: Mapping[str, "Ciphertexts"]) -> None:
    """Writes them as a new batch."""
    from lathe.backend.ciphertexts import BatchPlace
    from lathe.compiler.storage import serialized

    def drafts(id: str) -> Iterator[Draft]:
        for number, (name, ciphertexts) in enumerate(cases.items(), 1):
            place = BatchPlace(id=id, name=name, number=number, count=len(cases))
            bundle = ciphertexts._bundle.model_copy(update={"batch": place})
            with drafted(folder / name, serialized("ciphertexts", bundle)) as draft:
                yield draft

    make_folder(folder)
    publish_together(folder, drafts(secrets.token_hex(16)), list(cases)[-1], _refuse_cases)
