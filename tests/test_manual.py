"""The manual's examples run, and its links lead somewhere.

Each page starts in a folder that has the examples. A block that begins with a file's name, as `# auction.py`, is saved
under it. Python blocks share their names, and a `print` gives what its comment says. Shell lines that start with
`lathe` or `curl` run. Those that need another program or minutes of time have tests of their own.
"""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.commands import lathe_command
from support.servers import serving

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ELSEWHERE = re.compile(r"^lathe (serve|calibrate)|--(scheduler|estimator|profile)|\$LATHE_TOKEN")
ADDRESS = "http://127.0.0.1:8000"


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_shell(text, url):
    for line in text.splitlines():
        if ELSEWHERE.search(line):
            continue
        if line.startswith("curl"):
            script = f'set -o pipefail; URL={url}; curl() {{ command curl --fail --noproxy "*" "$@"; }}; {line}'
            subprocess.run(["bash", "-c", script], check=True, capture_output=True)
        elif line.startswith("lathe "):
            outcome = lathe_command(*shlex.split(line, comments=True)[1:])
            assert outcome.status == 0, f"{line}\n{outcome.out}{outcome.err}"


def run_python(text, names, capsys):
    named = re.match(r"# (\w+\.py)\n", text)
    (path := Path(named[1] if named else f"block{len(names)}.py")).write_text(text, "utf-8")
    exec(compile(text, path.resolve(), "exec"), names)
    printed = capsys.readouterr().out.splitlines()
    assert printed == re.findall(r"^print\(.*  # (.*)", text, re.M) or not re.search(r"^print\(.*  # ", text, re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    names, served = {"__name__": page.stem, "lathe": sys.modules["lathe"]}, page.stem == "service"
    with ExitStack() as stack:
        url = stack.enter_context(serving()).url if served else ADDRESS
        for language, text in blocks(page):
            if language == "sh":
                run_shell(text.replace(ADDRESS, url), url)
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


def test_the_readme_lists_every_page():
    assert all(f"({page.relative_to(ROOT).as_posix()})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])
