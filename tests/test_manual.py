"""The manual's examples run, and its links, flags and names lead somewhere.

Each page starts in a folder that has the examples. A block that begins with a file's name, as `# auction.py`, is saved
under it. Python blocks share their names, and a `print` gives what its comment says. Shell lines that start with
`lathe` or `curl` run, and a text block is how the last one's output ends. Those that need another program or minutes of
time have tests of their own, and so do whole curves, which are cut to three precisions here.
"""

import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.commands import lathe_command
from support.servers import serving
from typer.main import get_command

import lathe
from lathe.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ELSEWHERE = re.compile(r"^lathe (serve|calibrate)|--(scheduler|estimator|profile)|\$LATHE_TOKEN")
OTHER_PROGRAMS = re.compile(r"benchmarks|tests/run|cargo|curl|dask worker|--nthreads")
SLOW = ("running", "deploying", "state", "clusters", "service", "python")
ADDRESS = "http://127.0.0.1:8000"


def blocks(page):
    return re.findall(r"^```(sh|python|text)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_shell(text, url):
    outcome = None
    for line in text.replace("$URL", url).splitlines():
        if ELSEWHERE.search(line):
            continue
        if line.startswith("curl"):
            script = f'set -o pipefail; curl() {{ command curl --fail --noproxy "*" "$@"; }}; {line}'
            subprocess.run(["bash", "-c", script], check=True, capture_output=True)
        elif line.startswith("lathe "):
            narrowed = ("--precision", "1..3") * (line.startswith("lathe curve") and "--precision" not in line)
            outcome = lathe_command(*shlex.split(line, comments=True)[1:], *narrowed)
            assert outcome.status == 0, f"{line}\n{outcome.out}{outcome.err}"
    return outcome


def run_python(text, names, capsys):
    named = re.match(r"# (\w+\.py)\n", text)
    (path := Path(named[1] if named else f"block{len(names)}.py")).write_text(text, "utf-8")
    exec(compile(text, path.resolve(), "exec"), names)
    printed = capsys.readouterr().out.splitlines()
    assert printed == re.findall(r"^print\(.*  # (.*)", text, re.M) or not re.search(r"^print\(.*  # ", text, re.M)


def timed(page):
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem in SLOW))


@pytest.mark.parametrize("page", [timed(page) for page in PAGES if blocks(page)])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    names, served = {"__name__": page.stem, "lathe": lathe}, page.stem == "service"
    with ExitStack() as stack:
        url = stack.enter_context(serving()).url if served else ADDRESS
        for language, text in blocks(page):
            if language == "sh":
                last = run_shell(text, url)
            elif language == "text":
                assert last.out.endswith(text)
            else:
                run_python(text.replace(ADDRESS, url), names, capsys)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def flags_of(command):
    yield from (flag for each in command.params for flag in each.opts)
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_the_manual_has_every_command_and_flag_and_no_other():
    pages = [page for page in PAGES if page.stem not in ("backend", "benchmarks", "performance")]  # Scripts' flags.
    lines = [line for page in pages for line in page.read_text("utf-8").splitlines()]
    text = "\n".join(line for line in lines if not OTHER_PROGRAMS.search(line))
    command = get_command(app)
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) - {"--help"} == {
        flag for flag in flags_of(command) if flag.startswith("--")
    } - {"--output", "--version"}
    assert set(re.findall(r"(?:^|`)lathe ([a-z]+)", text, re.M)) == set(command.commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_file_and_python_name_exists(page):
    text = page.read_text("utf-8")
    paths = re.findall(r"[` ]((?:api|backend|benchmarks|compiler|datasets|examples|optimizer|tests)/[\w/.*-]*)", text)
    assert [path for path in paths if not any(ROOT.glob(path.rstrip(".")))] == []
    assert set(re.findall(r"(?<![\w./])lathe\.(\w+)\(", text)) <= set(lathe.__all__)


def test_the_readme_lists_every_page():
    assert all(f"({page.relative_to(ROOT).as_posix()})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])
