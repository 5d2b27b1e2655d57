"""Rows that are no case, or that slid across their header, are refused. Honest tables that resemble them are read."""

import csv
from random import Random

import pytest

from lathe import InputError, Int
from lathe.input_files import read_cases

WIDE = Int(-(10**9), 10**9)
APPLICANT = {"age": WIDE, "income": WIDE, "debt": WIDE}
PEOPLE = "name,age,income,debt/A,34,100,1/B,51,900,5"


@pytest.fixture
def read(tmp_path):
    def cases(table):
        """`/` ends a line."""
        (path := tmp_path / "cases.csv").write_text(table.replace("/", "\n"), encoding="utf-8")
        declared = {name: each for name, each in APPLICANT.items() if name in table}
        return [{name: int(each) for name, each in case.items()} for case in read_cases(declared, str(path), {}).values]

    return cases


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("age,income,debt,notes/34,52,000,1200,/51,900,5,ok", "line 2 has 5 values"),
        ("age,income,debt,notes/51,900,5,/34,52,500,1200,", "line 3 has 5 values"),
        ("age,income,debt,notes/34,52,500,1200,", "line 2 has 5 values"),
        ("age,income,debt,notes/34,52,5,1200,/51,900,5,", "line 2 has 5 values"),
        ("age,income,debt,notes,/34,52,500,1200,,/51,900,5,,", "line 2 has 6 values"),
        ("age,income,debt,notes/34,52,500,1200,,/51,9,5,7,", "line 2 has 6 values"),
        ("age,income,debt,a,b/34,52,500,1200,ok,/51,900,5,x,y", "line 2 has 6 values"),
        ("home,age,income,debt,notes/High St,4,34,9000,5,/Park,51,9000,5,", "line 2 has 6 values"),
        ("age;income;debt;notes/34;;52;1200;/51;900;5;ok", "line 2 has 5 values"),
        ("age,income,debt,notes/34,52,000,1200", "line 2, column 2: 52,000 may be one number"),
        ("age,income,debt,notes/34,52,500,1200/51,900,5", "52,500 may be one number"),
        ("age,income,debt,notes/34,9000,1,200/51,900,5,ok", "1,200 may be one number"),
        ("age,income,debt,score/34,9000,5,7/51,5,7", "line 3 has 3 values"),
        ("age,income,debt,score,notes/34,9000,5,7,ok/51,5,7,late", "line 3 has 4 values"),
    ],
)
def test_a_row_that_may_have_slid_is_refused(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)


@pytest.mark.parametrize(
    "label",
    ["Grand Total", "SUBTOTAL:", "Sub-total", "Sum", "Gesamtergebnis", "Total général", "Итого", "合計", "Mean"],
)
def test_a_labelled_total_is_refused_whatever_its_numbers(read, label):
    with pytest.raises(InputError, match="line 4 looks like a row of totals"):
        read(f"{PEOPLE}/{label},42,500,3")


@pytest.mark.parametrize(
    ("table", "line"),
    [
        (f"{PEOPLE}/,85,1000,6", 4),
        (f"{PEOPLE}/Total 2024,42,1000,6", 4),
        (f"{PEOPLE}/Total,1,1,1/C,3,4,5", 4),
        (f"{PEOPLE}/Sum,85,1000,6/C,3,4,5", 4),
        (f"{PEOPLE}/North Total,85,1000,6/C,3,4,5", 4),
        (f"{PEOPLE}/,85,1000,6/C,3,4,5", 4),
        (f"{PEOPLE}/Subtotal,85,1000,6/C,3,4,5/D,1,1,1/Subtotal,4,5,6", 4),
        ("name,age,income,debt/Sum,85,1000,6/A,34,100,1/B,51,900,5", 2),
        ("name,age,income,debt/A,34,1017,11/B,51,9203,52/Kopā,85,10220,63", 4),
        ("age,income,debt,notes/1,2,3,a/1,1,1,b/2,3,4,total", 4),
        ("age,income,debt/34,100,1/51,900,5/85,1000,6", 4),
        ("age,income,debt/85,1000,6/34,100,1/51,900,5", 2),
        ("age,income/34,101/51,900/85,1001/20,7/21,8/41,15/126,1016", 8),
    ],
)
def test_a_row_of_sums_is_refused(read, table, line):
    with pytest.raises(InputError, match=f"line {line} looks like a row of totals"):
        read(table)


def plainly_read(table):
    return [{name: int(row[name]) for name in APPLICANT if name in row} for row in csv.DictReader(table.split("/"))]


@pytest.mark.parametrize(
    "table",
    [
        "age,income,debt,notes/34,520,100,/51,900,5,ok/1,2,3",
        "age,income,debt,score/34,520,100,7,/51,9,5,8,",
        "age,income,debt,notes/34,520,100,ok,/51,900,5,fine",
        "age,income,debt,score/34,520,100,7/51,900,5,",
        "row,id,age,income,debt,score/1,007,34,5200,1,7",
        "age,income/0,0/0,1/1,0/1,1",
        "age,income/1,2/2,3/3,5",
        "age,income/1000,20000/2000,40000/3000,60000",
        "age,income,debt/11,21,17/22,42,34/33,63,51",
        "age/46368/75025/121393/196418/317811",
        f"{PEOPLE}/C,85,1000,6",
        f"{PEOPLE}/Total Energies,3,4,5/Sum,1,7,2/Summer,1,1,1",
        "name,loss,age/A,partial,3/B,total,9",
        "loss,age/total,3/partial,9/total,4",
    ],
)
def test_an_honest_table_is_read(read, table):
    assert read(table) == plainly_read(table)


def test_random_tables_are_read(read):
    chance = Random(0)
    for _ in range(200):
        top, count = chance.choice([2, 8, 100, 1000, 10**6]), chance.choice([1, 2, 3, 5, 30])
        rows = (f"p{n},{','.join(str(chance.randrange(top)) for _ in range(4))},ok" for n in range(count))
        table = "name,age,income,debt,score,notes/" + "/".join(rows)
        assert read(table) == plainly_read(table)
