"""Input files as people, Windows and spreadsheets save them."""

import io
import json
import pickle
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import lathe_command

from lathe import InputError, Int
from lathe.input_files import read_assignment, read_cases
from lathe.input_files.numerals import read_number

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HUGE = 2**200 + 1
PAIR = {"a": Int(-HUGE, HUGE), "b": Int(-9, 9)}
SCORE = {"x": Int(0, 7, shape=4), "bias": Int(-3, 3)}
VECTOR, MATRIX = {"x": SCORE["x"]}, {"m": Int(0, 9, shape=(2, 3))}
M = [[1, 2, 3], [4, 5, 6]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(declared, content, name="inputs", **shared):
    """One case as a dict, and many as a list."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    cases = read_cases(declared, name, shared)
    plain = [{name: value.tolist() for name, value in case.items()} for case in cases.values]
    assert cases.many or len(plain) == 1
    return plain if cases.many else plain[0]


def npy(array, **options):
    np.save(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


def savetxt(array, **options):
    np.savetxt(stream := io.StringIO(), array, **options)
    return stream.getvalue()


CLEAN = "a,b\n1200,-3\n7,0\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "a,b,note\n1200,-3,cut\0\n7,0,\n",
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").strip(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Données, été 2024\n\na;b;\n1200;-3;\n;;\n7;0;\n;;\n".encode("cp1252"),
        "# Exported: 2024-01-01\nValues of a,\n A , B \n \n1200, -3\n7, 0",
        'sep=|\n"b"|"a"\n"-3"|"1200"\n0|7\n',
        "```csv\n" + CLEAN + "```\n",
        ',id,a,b,note\n0,A,1200.0,-3.0,"one, and\ntwo"\n1,B,7.0,-0.0,\n',
        "a;b\n1\u00a0200,00;−3,0\n７;FALSE\n",
        "a,b\n1.200E+03,-3E+00\n0x7,0.000\n",
        savetxt([[1200, -3], [7, 0]], header="a b"),
        savetxt([[1200, -3], [7, 0]], header="a,b", delimiter=","),
        '[{"a": "1200", "b": -3.0}, {"b": false, "a": 7}]'.encode("utf-16"),
    ],
)
def test_cases_read_the_same_however_they_are_saved(content):
    assert read(PAIR, content) == [{"a": 1200, "b": -3}, {"a": 7, "b": 0}]


@pytest.mark.parametrize(
    "content",
    [
        '{"x": [1, 0, 7, 3], "bias": 2}',
        "x,bias\n1,2\n0\n7,\n3,\n",
        "bias;x\n2;1\n2;0\n2;7\n2;3\n",
        "x[3],x[1],x[2],x[0],bias\n3,0,7,1,2\n",
        'x,bias\n"[1, 0, 7, 3]",2\n',
        "Inputs\nname,value\nx,1,0,7,3\nbias,2,,,\n",
        "x;1;0\n;7;3\nbias;2\n",
        "x[0],1\nx[1],0\nbias,2\nx[2],7\nx[3],3\n",
    ],
)
def test_arrays_and_scalars_share_a_file(content):
    assert read(SCORE, content) == {"x": [1, 0, 7, 3], "bias": 2}


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3\n4,5,6",
        "Board 2024,,\n\nleft,middle,right\n1,2,3\n\n4,5,6\n",
        "m\n1;2;3\n4;5;6\n",
        ",1,2,3\n,4,5,6\n",
        ",0,1,2\n0,1,2,3\n1,4,5,6\n",
        "1\n2\n3\n4\n5\n6\n",
        '"m[0,0]","m[0, 1]",m[0][2],m[1][0],m[1][1],m[1][2]\n1,2,3,4,5,6',
        savetxt(M),
        json.dumps(M),
        npy(np.array(M, ">u2")),
        npy(np.asfortranarray(M, np.float32)),
    ],
)
def test_a_file_without_names_is_the_input_that_is_left(content):
    assert read(MATRIX | {"k": Int(0, 1)}, content, k=1) == {"m": M, "k": 1}
    assert np.array_equal(read_assignment(MATRIX | PAIR, "m=inputs")[1], M)


def test_one_row_is_one_case_and_a_json_list_is_always_many():
    assert read(PAIR, "a\n5\n", b=1) == {"a": 5, "b": 1}
    assert read(PAIR, "a\n5\n6\n", b=1) == [{"a": 5, "b": 1}, {"a": 6, "b": 1}]
    assert read(PAIR, '[{"a": 5}]', b=1) == [{"a": 5, "b": 1}]


def test_integers_have_any_size():
    for content in (f"a,b\n{HUGE},1", f"a,b\n{HUGE:#x},1", f'a,b\n"{HUGE:,}",1', f'{{"a": {HUGE}, "b": 1}}'):
        assert read(PAIR, content)["a"] == HUGE
    assert read(PAIR, npy(np.uint64(2**64 - 1)), b=0)["a"] == 2**64 - 1


def test_names_that_differ_only_in_case_are_not_guessed():
    declared = {"ab": Int(0, 9), "AB": Int(0, 9)}
    assert read(declared, "AB,ab\n1,2") == {"ab": 2, "AB": 1}
    with pytest.raises(InputError, match="no value for input ab"):
        read(declared, "AB,Ab\n1,2")


@pytest.mark.parametrize(
    ("declared", "content", "message"),
    [
        (PAIR, "a,b\n1.23E+15,1", "line 2, column 1: 1.23E+15 may have been rounded"),
        (PAIR, "a;b\n1,2E+03;1", "1.2E+03 may have been rounded"),
        (PAIR, savetxt([[2**53 + 1, 1]], header="a b"), "may have been rounded"),
        (PAIR, '{"a": 1.23E+15, "b": 1}', "1.23E+15 may have been rounded"),
        (PAIR, '{"a": 2.00000000000000001, "b": 1}', "is not an integer"),
        (PAIR, "a;b\n1.000;1", "line 2, column 1: '1.000' may hold a thousands separator or a decimal mark"),
        (PAIR, "a,b\n1,200,1", "line 2 has 3 values, and the header on line 1 has 2"),
        (PAIR, "a,b\n1,2\n\n3,#DIV/0!", "line 4, column 2: '#DIV/0!' is not an integer"),
        (PAIR, "a,b\n1,2\n,3", "line 3, column 1: a value is missing"),
        (PAIR, "a,b\n1,2\n3,10", "line 3: input b is 10, outside its range -9..9"),
        (PAIR, "a,b\n1,2.5", "'2.5' is not an integer"),
        (PAIR, "a,b\n" + "9" * 5000 + ",1", "more than 8192 bits"),
        (PAIR, "a,b,a\n1,2,3", "line 1: a is given twice"),
        (PAIR, "a,c\n1,2", "no value for input b"),
        (PAIR, "who,a,b\nI,1,2\nyou,3,4\nTotal:,4,6", "line 4 looks like a row of totals"),
        (PAIR, 'a,b,note\n1,2,"open\n3,4,\n', "line 2: unexpected end of data; is a quote left open"),
        (PAIR, "a,b\n", "no values below its header"),
        (PAIR, "1,2\n", "does not say which of the inputs (a, b) it holds"),
        (PAIR, "a,1\nc,2\n", "line 2, column 1: 'c' is none of the inputs"),
        (PAIR, " \r\n", "it is empty"),
        (PAIR, "[]", "an empty list"),
        (PAIR, '[{"a": 1, "b": 1}, {"a": 1}]', "case 2: no value for input b"),
        (PAIR, '[{"a": 1, "b": 1}, 3]', "case 2: it must be an object"),
        (PAIR, '{"a": 1, "a": 1}', "a is given twice"),
        (PAIR, '{"a": 1,\n}', "comma"),
        (PAIR, "{'a': 1}", "straight double quotes"),
        (PAIR, '{"a": 1 // one\n}', "line 1, column 9: JSON has no comments"),
        (PAIR, '{"a": 1}\n{"a": 2}', "put them in one list"),
        (PAIR, pickle.dumps({"a": 1}), "never loads"),
        (PAIR, b"PK\x03\x04", "a zip archive; unpack it"),
        ({"a": PAIR["a"]}, "c\n1\n", "line 1 ('c') is not a header that names the input"),
        (SCORE, "x[0],x[1],x[3],bias\n1,2,3,1", "x[2] is missing"),
        (SCORE, "x,bias\n1,1\n2,2\n3,1\n4,1", "input bias must be a single integer"),
        (SCORE, "x,bias\n1,1\n,1\n3\n4\n5", "line 3, column 1: a value is missing"),
        (VECTOR, "1,0\n7,3", "2 × 2 numbers from line 1, and the input is an array of shape (4,)"),
        (VECTOR, "id,a,b,c,d\n1,1,0,7,3\n2,1,0,7,3", "keep only the 4 columns of the input, or name its columns x[0]"),
        (VECTOR, "1,0,n/a,3", "line 1, column 3: 'n/a' is not an integer"),
        (MATRIX, "1,2\n3,4\n5,6", "3 × 2 numbers"),
        (MATRIX, "1,2,x\n4,5,6", "line 1 ('1, 2, x') is not all numbers"),
        (MATRIX, "1,2,3\n4,5", "line 2, column 3: a value is missing"),
        (VECTOR, npy(np.array([1, 0, 7, 3], object), allow_pickle=True), "pickled objects, which Lathe never loads"),
        (VECTOR, npy([1, 0, 7, 3.5]), "x[3] is 3.5, which is not an integer"),
        (VECTOR, npy(["1", "0", "7", "3"]), "not real numbers"),
        (VECTOR, npy([1, 0, 7, 3])[:-1], "one array of shape (4,) takes"),
        (VECTOR, npy([1, 0, 7, 3]).replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"), "over the limit"),
        (VECTOR, npy([1, 0, 7, 3])[:20], "header is damaged"),
        ({"a": PAIR["a"]}, npy(np.float32(2**24 + 1)), "too large to be exact"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_what_is_wrong_or_in_doubt_is_named(declared, content, message):
    with pytest.raises(InputError, match=rf"\Ainputs: .*{re.escape(message)}"):
        read(declared, content)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(-(10**20), 10**20), st.integers(1, 22))
def test_no_spelling_of_a_float_changes_an_integer(number, places):
    for text in (f"{float(number):.{places}E}", f"{float(number):,.{places}f}", repr(float(number))):
        with suppress(InputError):
            assert read_number(text) == number


PIECES = [
    *'0127,;\t "[]{}:-.e#\0\n\n',
    "x",
    "bias",
    "x[1]",
    "m",
    "m[0,0]",
    "sep=",
    "```",
    "[1,0,7,3]",
    "1,2,3\n",
    "\u00a0",
]


@pytest.mark.parametrize("declared", [SCORE, MATRIX, {"x": Int(0, 7)}, {}])
def test_any_text_is_read_or_refused(declared):
    chance = Random(0)
    for _ in range(1000):
        try:
            found = read(declared, "".join(chance.choices(PIECES, k=chance.randrange(12))))
        except InputError:
            continue
        assert set(found[0] if isinstance(found, list) else found) == set(declared)


def test_the_commands_take_every_kind_of_file(monkeypatch):
    np.save("x.npy", [1, 0, 7, 3])
    Path("a=b.CSV").write_text("x;bias\n1;2\n0\n7\n3\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1,0,7,3\r\n")))
    assert lathe_command("compile", EXAMPLES / "score.py", "-o", "score").status == 0
    for arguments in (
        ("--input", "x=x.npy", "--input", "bias=2"),
        ("--inputs", "x.npy", "--input", "bias=2"),
        ("--inputs", "-", "--input", "bias=2"),
        ("--inputs", "a=b.CSV"),
        ("--input", "x=a=b.CSV", "--input", "bias=2"),
    ):
        assert lathe_command("run", "score", *arguments, "--simulate", "--json").json["outputs"] == {"out": 6}
    encrypt = "encrypt", "score", "--key-path", "keys", "--input", "x=x.npy"
    assert "this command reads it" in lathe_command(*encrypt, "--input", "bias=2", "-o", "x.npy").err


def test_a_list_on_the_command_line_takes_the_prefixes_that_one_value_does():
    assert read_assignment(MATRIX, 'm=[[0x1, 0B10 ,3], ["0x4",0o5,-0x1e]]') == ("m", [[1, 2, 3], [4, 5, -30]])
    with pytest.raises(InputError, match="'0xg' is not an integer"):
        read_assignment(VECTOR, "x=[0xf,0xg]")
