"""Every command's help describes every option, and has an example that the command accepts."""

import re
import shlex

import pytest
from support.commands import lathe_command
from typer.main import get_command

from lathe.cli import app
from lathe.cli.help import COMMAND_SECTIONS, OPTION_SECTIONS

COMMANDS = dict(get_command(app).commands)
COMMANDS["security table"] = COMMANDS.pop("security").commands["table"]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_every_option_and_examples_that_parse(name):
    command, text = COMMANDS[name], lathe_command(*name.split(), "--help").out
    for each in (each for each in command.params if not each.hidden):
        label = each.metavar if each.param_type_name == "argument" else max(each.opts, key=len)
        assert each.help and re.search(rf"^  (-\w, )?{re.escape(label)}\s", text, re.M), label
    examples = re.findall(rf"^    lathe {name} (.*)", text.replace("\\\n", ""), re.M)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


def test_everyday_options_come_first():
    text = lathe_command("run", "--help").out
    places = [text.index(f"  {flag} ") for flag in ("--input", "--simulate", "--p-fail", "--calibration", "--adder")]
    assert places == sorted(places)
    assert "[default: 500]" in " ".join(lathe_command("noise", "--help").out.split())


def test_the_sections_name_only_flags_and_commands_that_exist():
    flags = {flag for command in COMMANDS.values() for each in command.params for flag in each.opts}
    assert set(" ".join(OPTION_SECTIONS.values()).split()) <= flags
    assert set(" ".join(COMMAND_SECTIONS.values()).split()) == COMMANDS.keys() - {"security table"}


def test_simulate_is_no_command_and_the_error_names_the_flag():
    assert "lathe run --simulate" in lathe_command("simulate", "score.py").err
