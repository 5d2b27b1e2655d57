"""Refuses a row that sums up other rows, and is no case.

Its label shows that, or its numbers do, or both together. Honest rows have such words and such sums by chance, so the
less that the label says, the less likely a coincidence the sums must be.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from math import gcd, prod

from lathe.errors import InputError
from lathe.input_files.numerals import is_numeral
from lathe.input_files.rows import Row

_TOTAL = (
    r"(?:(?:grand|gran|sub|sous|overall|running)[ -]?)?tota(?:l|ls|le|li|les|lt|al|ux|is)(?: g[eé]n[eé]ral[e]?| geral)?"
    r"|(?:gesamt|zwischen|end)(?:summe|ergebnis)|(?:ins)?gesamt|summe|eindtotaal|i alt|yhteensä|razem|ogółem"
    r"|celkem|összesen|(?:genel )?toplam|(?:общий )?итого?|всего|разом|всього|σύνολο|jumlah|tổng cộng|المجموع|الإجمالي"
    r"|סה\"כ|कुल|รวม|[合総总總小][計计]|합계|총계|소계|[σ∑]"
)
_SUMMARY = r"sums?|summa|somme|somma|suma|soma?|all|overall|average|avg|mean|median|mittelwert|moyenne|promedio|平均"
"""Words that may also be a name or a category."""
_IS_TOTAL, _IS_SUMMARY = (re.compile(rf"\W*(?:{words})\W*") for words in (_TOTAL, _SUMMARY))
_MENTION = re.compile(rf"\b(?:{_TOTAL}|{_SUMMARY}|ergebnis)\b")

_UNLABELLED_ODDS, _NAMED_ODDS = 10**3, 10**6
"""The odds against chance that condemn a row in a table with no labels, and one with a label like any other."""

Numbers = Sequence[Sequence[int]]
"""A column for each input."""


def refuse_labelled_totals(rows: list[Row], inputs: Collection[int]) -> None:
    """A row's label is its first text. One that other rows share is a category, which only the sums can condemn."""
    labels = [next((cell for cell in _other_cells(row, inputs) if cell and not is_numeral(cell)), "") for row in rows]
    counts = Counter(labels)
    for row, label in zip(rows, labels, strict=True):
        if counts[label] == 1 and (_IS_TOTAL.fullmatch(label) or (row is rows[-1] and _IS_SUMMARY.fullmatch(label))):
            raise _refusal(row, "")


def refuse_summed_totals(rows: list[Row], inputs: Collection[int], numbers: Numbers) -> None:
    if len(rows) < 3 or not numbers:
        return
    filled = Counter(column for row in rows for column, cell in enumerate(row.cells) if cell and column not in inputs)
    naming = min((column for column, count in filled.items() if 2 * count > len(rows)), default=None)
    mentions = [any(map(_MENTION.search, _other_cells(row, inputs))) for row in rows]
    blanks = [naming is not None and not row.cell(naming) for row in rows]
    for end, others in ((-1, slice(-1)), (0, slice(1, None))):
        needed = 2 if mentions[end] or blanks[end] else _UNLABELLED_ODDS if naming is None else _NAMED_ODDS
        # Beside a word for it, one sum is enough: the other columns may hold means.
        for columns in [numbers, *([column] for column in numbers if mentions[end])]:
            for times in (1, 2)[: 1 + (len(rows) > 6)]:  # Subtotals count each case again.
                sums = all(sum(column[others]) == times * column[end] for column in columns)
                if sums and _odds([column[others] for column in columns], times) >= needed:
                    raise _refusal(rows[end], ", since it is the sum of the others")
    if any(mentions) or any(blanks):
        for place, start in _sums_of_runs(numbers):
            if mentions[place] or blanks[place]:
                needed = len(rows) if mentions[place] else len(rows) ** 2
                if _odds([column[start:place] for column in numbers]) >= needed:
                    raise _refusal(rows[place], f", since it is the sum of those from line {rows[start].line}")


def _other_cells(row: Row, inputs: Collection[int]) -> Iterator[str]:
    return (cell.casefold() for column, cell in enumerate(row.cells) if column not in inputs)


def _sums_of_runs(numbers: Numbers) -> Iterator[tuple[int, int]]:
    """Each row that is the sum of a run of rows just above it, with the start of that run."""
    running = zip(*(accumulate(column, initial=0) for column in numbers), strict=True)
    starts: dict[tuple[int, ...], int] = {}
    for place, (row, above) in enumerate(zip(zip(*numbers, strict=True), running, strict=False)):
        if (start := starts.get(tuple(total - own for total, own in zip(above, row, strict=True)))) is not None:
            yield place, start
        starts[above] = place


def _odds(addends: Numbers, times: int = 1) -> int:
    """About how many other rows were as likely as their sum."""
    return prod(_units(column) // times for column in addends if sum(map(bool, column)) > 1)


def _units(addends: Sequence[int]) -> int:
    """The size of their sum in round units, such as thousands. People also make up a, 2a, 3a, whose unit is a."""
    size, common = sum(map(abs, addends)), gcd(*addends)
    return size // (common if size <= 3 * common else gcd(common, 10**18))


def _refusal(row: Row, reason: str) -> InputError:
    return InputError(
        f"line {row.line} looks like a row of totals{reason}; delete it, or if it is a case, give the cases as JSON "
        "or .npy"
    )
