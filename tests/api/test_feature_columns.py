"""Tables and data frames whose columns are the elements of one input, such as a model's features."""

import re
import warnings

import numpy as np
import pytest

from lathe import InputError, Int
from lathe.compiler.graph import Scaled, Scaling
from lathe.compiler.graph.values import read_inputs
from lathe.input_files import read_cases

NAMED = Scaled(Int(-99, 99, 3), Scaling(scale=0.5, features=("age", "Body mass", "2024")))
UNNAMED = Scaled(Int(-99, 99, 3), Scaling(scale=0.5))
ROWS = [[2, 5, -6], [8, 1, 0]]
"""The integers that stand for 1, 2.5, -3 and 4, 0.5, 0."""


@pytest.fixture
def read(tmp_path):
    def rows(declared, table):
        """`/` ends a line."""
        (path := tmp_path / "cases.csv").write_text(table.replace("/", "\n"), encoding="utf-8")
        return [case["X"].tolist() for case in read_cases({"X": declared}, str(path), {}).values]

    return rows


@pytest.mark.parametrize(
    ("declared", "table"),
    [
        (NAMED, "age,Body mass,2024/1,2.5,-3/4,0.5,0"),
        (NAMED, "Patients/id,2024,x,BODY MASS,age,outcome/7,-3,9,2.5,1,well/8,0,9,0.5,4,ill"),
        (NAMED, "Body mass;age;2024/2,5;1;-3/0,5;4;0"),
        (NAMED, "X[2],X[1],X[0]/-3,2.5,1/0,0.5,4"),
        (NAMED, "1,2.5,-3/4,0.5,0"),
        (UNNAMED, "1,2.5,-3/4,0.5,0"),
        (UNNAMED, "1.000,2.500,-3/4,0.5,0"),
        (UNNAMED, "1.000;2.500;-3/4;0.5;0"),
        (UNNAMED, "X/1,2.5,-3/4,0.5,0"),
        (UNNAMED, ",0,1,2/0,1,2.5,-3/1,4,0.5,0"),
    ],
)
def test_each_row_is_a_case_in_the_order_of_the_features(read, declared, table):
    with warnings.catch_warnings(action="error"):
        assert read(declared, table) == ROWS


@pytest.mark.parametrize("table", ["a,b,c/1,2.5,-3/4,0.5,0", ",a,b,c/17,1,2.5,-3/Ann,4,0.5,0"])
def test_columns_whose_order_cannot_be_checked_get_a_warning(read, table):
    with pytest.warns(UserWarning, match=re.escape("taken in the order given ('a', 'b', 'c')")):
        assert read(UNNAMED, table) == ROWS


@pytest.mark.parametrize(
    ("declared", "table", "message"),
    [
        (NAMED, "age,mass,2024/1,2,3", "line 1: it lacks the model's feature 'Body mass'"),
        (NAMED, "a,b,c/1,2,3", "names none of the model's features 'age', 'Body mass', '2024'"),
        (NAMED, "age,AGE,Body mass,2024/1,1,2,3", "the model's feature 'age' twice"),
        (NAMED, "age,Body mass,2024/1,,3/1,2,3", "line 2, column 2: a value is missing"),
        (UNNAMED, "a,b,c,y/1,2,3,0/1,2,3,1", "keep only the 3 columns of the input"),
        (UNNAMED, "a,b,c,y/1,2,3/1,2,3", "line 1 has 4 names, and the next has 3 values"),
        (UNNAMED, "1;9.100;3/0,5;2;3", "line 1, column 2: '9.100' may hold a thousands separator"),
        (UNNAMED, "1;9.100;3/1;2;3", "line 1, column 2: '9.100' may hold a thousands separator"),
        (UNNAMED, "0,1,2/1.5,2,3", "line 1 may only number the columns"),
        (UNNAMED, "NA,NA,3/1,2,3/4,5,6", "line 1 ('NA, NA, 3') is neither a header nor a row of numbers"),
        (UNNAMED, "1,2,3/4,5,000,6", "line 2 has 4 values, and line 1 has 3"),
        (UNNAMED, "1,2,3/4,5", "line 2, column 3: a value is missing"),
    ],
)
def test_columns_in_doubt_are_refused(read, declared, table, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(declared, table)


def test_named_values_in_python_are_matched_by_name():
    row = {"2024": -3, "id": "Ann", "age": 1, "Body mass": 2.5}
    assert read_inputs({"X": NAMED}, {"X": row})["X"].tolist() == ROWS[0]
    with pytest.raises(InputError, match="input X lacks the model's features 'Body mass', '2024'"):
        read_inputs({"X": NAMED}, {"X": {"age": 1}})
    series = pytest.importorskip("pandas").Series(row)
    assert read_inputs({"X": NAMED}, {"X": series})["X"].tolist() == ROWS[0]
    with pytest.warns(UserWarning, match="taken in the order given"):
        assert np.array_equal(read_inputs({"X": UNNAMED}, {"X": series.drop("id")})["X"], [-6, 2, 5])
