"""The command line, Python and HTTP have the same operations, under the same names, with the same errors."""

import ast
import re
from dataclasses import asdict
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, get_args

import pytest
from support.commands import lathe_command
from typer.main import get_command

import lathe
from lathe.cli import app
from lathe.compiler.options import CHOICES
from lathe.service import arguments
from lathe.spelling import setting, speaking

ROOT = Path(__file__).resolve().parents[2]
COMMANDS = dict(get_command(app).commands)
COMMANDS["security_table"] = COMMANDS.pop("security").commands["table"]
REQUESTS = {
    "optimize": arguments.OptimizeRequest,
    "curve": arguments.CurvesRequest,
    "check": arguments.CheckRequest,
    "export": arguments.ExportRequest,
    "compile": arguments.CompileRequest,
}
ONLY_LOCAL = ("front", "trace", "explain", "bench", "noise", "calibrate", "serve", "security_table")
ONLY_FLAGS = {"--json", "--output", "--client"}
ONLY_FIELDS = {"format", "filename", "constant", "store"}
"""They say what a file's name does elsewhere."""
NOT_SERVED = {"profile", "live", "estimator", "jobs", "time_limit", "unproven_variant"}
"""They would read the server's files, start its estimator, or give up security."""
NOT_SERVED |= {"dimension", "modulus", "deviation", "secret", "calibration"}
"""These are the body."""


def keywords(operation):
    """With their defaults."""
    own = dict(signature(getattr(lathe, operation)).parameters)
    return {
        name: each.default for name, each in own.items() if name not in ("source", "output", "progress", "announce")
    }


def options(command):
    return {
        max(each.opts, key=len): each for each in command.params if each.param_type_name == "option" and not each.hidden
    }


def test_each_command_is_in_every_interface_or_is_known_not_to_be():
    stages = {"keygen", "encrypt", "evaluate", "decrypt", "rekey", "run"}
    assert set(COMMANDS) == {*REQUESTS, *ONLY_LOCAL, *stages}
    assert {*REQUESTS, *ONLY_LOCAL} <= set(lathe.__all__) and stages <= set(dir(lathe.Program))


@pytest.mark.parametrize("operation", [*REQUESTS, *ONLY_LOCAL])
def test_each_keyword_is_named_and_typed(operation):
    whole = signature(getattr(lathe, operation))
    assert whole.return_annotation not in (Any, Parameter.empty)
    for each in whole.parameters.values():
        assert each.kind is not Parameter.VAR_KEYWORD and each.annotation not in (Any, Parameter.empty), each


def test_the_choices_that_editors_offer_are_those_that_are_taken():
    offered = signature(lathe.compile).parameters
    for name in ("scheme", "layout", "show", "unproven_variant"):
        assert get_args(get_args(offered[name].annotation)[0]) == CHOICES[name]


@pytest.mark.parametrize("operation", [*REQUESTS, *ONLY_LOCAL])
def test_each_keyword_is_a_flag_with_the_same_default(operation):
    flags = {flag: option for flag, option in options(COMMANDS[operation]).items() if flag not in ONLY_FLAGS}
    with speaking("cli"):
        defaults = {setting(name): default for name, default in keywords(operation).items()}
    assert set(flags) == set(defaults)
    for flag, option in flags.items():
        assert option.required == (defaults[flag] is Parameter.empty)
        assert option.required or option.default in (None, defaults[flag]), flag


@pytest.mark.parametrize("operation", REQUESTS)
def test_each_keyword_is_a_field_with_the_same_default(operation):
    fields = {name: field for name, field in REQUESTS[operation].model_fields.items() if name not in ONLY_FIELDS}
    defaults = {name: Parameter.empty if each.is_required() else each.default for name, each in fields.items()}
    expected = {name: default for name, default in keywords(operation).items() if name not in NOT_SERVED}
    if operation == "optimize":  # A graph has a route of its own, and is its body.
        own = {name: expected.pop(name) for name in ("graph", "max_keys")}
        assert set(arguments.GraphRequest.model_fields) - set(expected) == set(own) - {"graph"}
        expected["precision"] = Parameter.empty
    assert {name: () if default == [] else default for name, default in defaults.items()} == expected


def test_run_and_explain_take_every_flag_of_compile():
    for name in ("run", "explain"):
        assert set(options(COMMANDS["compile"])) - {"--output", "--client", "--show"} <= set(options(COMMANDS[name]))


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = {}
    for name, command in COMMANDS.items():
        for flag, option in options(command).items() if name != "curve" else ():  # It takes ranges and lists.
            kinds.setdefault(flag, set()).add(option.metavar)
    assert {flag: each for flag, each in kinds.items() if len(each) > 1} == {"--output": {"FILE", "FOLDER"}}


def test_no_message_outside_the_command_line_spells_a_flag():
    """Those that only a command's user can meet do, such as the readers of its inputs."""
    own = (
        "api/cli/",
        "api/input_files/",
        "compiler/frontends/circuits/yosys/slang.py",  # Its flags are those of another program.
        "api/service/access",  # A refused request is told how the service was started.
    )
    files = [file for top in ("api", "backend/python", "compiler", "optimizer") for file in (ROOT / top).rglob("*.py")]
    found = []
    for file in (file for file in files if not file.relative_to(ROOT).as_posix().startswith(own)):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        found += [(file.name, text) for text in texts if re.search(r"(?<!curl)(^|\s)--[a-z]", text)]
    assert len(files) > 100 and found == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("security", 12),
        ("p_fail", "--p-fail"),
        ("max_key_size", "p_fail"),
        ("cost_model", "max_key_size"),
        ("tables", 0),
    ],
)
def test_a_bad_value_gets_the_same_words_under_each_spelling_and_is_quoted_as_given(name, value):
    with pytest.raises(lathe.InputError) as python:
        lathe.optimize(4, **{name: value})
    blamed, _, detail = str(python.value).partition(": ")
    assert (blamed, repr(value) in detail) == (name, True)
    flag = f"--{name.replace('_', '-')}"
    assert lathe_command("optimize", "--precision", 4, f"{flag}={value}").err == f"{flag}: {detail}\n"


@pytest.mark.parametrize(
    ("operation", "name"),
    [("optimize", "colour"), ("curve", "max_keys"), ("check", "bounds"), ("export", "keys"), ("compile", "target")],
)
def test_a_setting_that_the_command_lacks_is_refused_in_python_too(operation, name):
    with pytest.raises(lathe.InputError, match=f"^{name}: there is no such setting"):
        getattr(lathe, operation)(4, **{name: 1})


def test_python_checks_and_exports_a_set_as_the_commands_do_its_file(tmp_path):
    found = lathe.optimize(2, 3, target="tfhe-rs")
    (file := tmp_path / "set.json").write_text(found.model_dump_json())
    assert lathe.check(found).model_dump(mode="json") == lathe_command("check", file, "--json").json
    exported = lathe.export(found, name="mine")
    assert exported == lathe.export(file, name="mine")
    assert exported.rust == lathe_command("export", file, "--name", "mine").out
    assert exported.fields == lathe_command("export", file, "--json").json


def test_python_traces_the_curve_of_the_command():
    expected = lathe_command("curve", "--precision", "2..3", "--norm", 4, "--pattern", "ks-pbs,lmp", "--json").json
    assert list(map(asdict, lathe.curve("2..3", 4, pattern=["ks-pbs", "lmp"]))) == expected
    assert [point.cost for point in lathe.curve(3, [4], pattern="lmp")] == [expected[-1]["cost"]]
