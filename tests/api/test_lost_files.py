"""No command or `save` loses a file, and no part of a batch or a key set passes for the whole."""

import errno
import itertools
import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from support.commands import lathe_command
from support.toys import toy_program

import lathe
from lathe.compiler import storage

pytestmark = pytest.mark.filterwarnings("ignore:.*not as secure")

FORMATS = Path(__file__).resolve().parents[1] / "formats"
SOURCE = "import lathe, helper\nf = lathe.function(x=lathe.Int(0, 3))(lambda x: x + 1)\n"
ENCRYPT = "encrypt program --key-path keys --allow-insecure"
EVALUATE = "evaluate program --key-path keys"
DECRYPT = "decrypt program --key-path keys --json"
SQUARES = [{"out": 1}, {"out": 4}, {"out": 9}]


def run(command):
    return lathe_command(*command.split())


def refusal(command):
    outcome = run(command)
    assert outcome.status == 2, outcome
    return outcome.err


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    program = lathe.Program(toy_program(lathe.function(x=lathe.Int(0, 3))(lambda x: x * x).graph))
    program.save(folder / "program")
    (keys := program.keygen(allow_insecure=True)).save(folder / "keys")
    program.encrypt(keys, x=2).save(folder / "in.ct")
    (folder / "cases.csv").write_text("x\n1\n2\n3\n")
    (folder / "source.py").write_text(SOURCE)
    (folder / "helper.py").write_text("ONE = 1\n")
    shutil.copytree(FORMATS / "json-1", folder, dirs_exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def folder(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "work"))


@pytest.fixture(params=["nameless drafts", "named drafts"])
def drafts(request, monkeypatch):
    """Both kinds of file system. Without the flag, opening a folder to write fails as it does where that is unknown."""
    if request.param == "named drafts":
        monkeypatch.setattr(os, "O_TMPFILE", 0, raising=False)
    elif not hasattr(os, "O_TMPFILE"):
        pytest.skip("only Linux has files with no name")
    return request.param


def failing_at(step, failure, patch):
    """Calls `failure` before the change to the disk that has that number."""
    steps = itertools.count()

    def counted(call):
        return lambda *arguments, **named: failure() if next(steps) == step else call(*arguments, **named)

    for name in ("fsync", "link", "rename", "replace", "unlink"):
        patch(os, name, counted(getattr(os, name)))


def killed_at(step, work):
    """Whether a child that does the work was killed before it was done."""
    if not (child := os.fork()):
        try:
            failing_at(step, lambda: os.kill(os.getpid(), signal.SIGKILL), setattr)
            work()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def names(folder):
    return sorted(path.name for path in Path(folder).glob("*"))


def test_a_killed_save_of_keys_leaves_all_of_them_or_room_for_the_next(drafts):
    first, second = lathe.load("keys"), lathe.load("program").keygen(allow_insecure=True)
    winners = []
    while killed_at(len(winners), lambda: first.save("new")):
        if drafts == "nameless drafts":
            assert set(names("new")) <= {".lathe-unfinished", "evaluation.key", "secret.key"}
        if not Path("new/secret.key").exists():
            second.save("new")
            assert not [name for name in names("new") if name.startswith(".secret")]
        winners.append(lathe.load("new").secret.id)
        shutil.rmtree("new")
    assert set(winners) == {first.secret.id, second.secret.id}


def test_keys_that_are_put_where_a_save_was_killed_stay():
    keys = lathe.load("keys")
    for step in itertools.count():
        shutil.rmtree("new", ignore_errors=True)
        assert killed_at(step, lambda: keys.save("new"))
        if Path("new/evaluation.key").exists():
            break
    shutil.move("keys/evaluation.key", "new/evaluation.key")
    assert "never overwrites" in refusal("keygen program -o new --allow-insecure")


@pytest.mark.parametrize("part", [lambda keys: keys, lambda keys: keys.secret], ids=["set", "file"])
def test_of_two_saves_at_once_one_wins_whole(drafts, part):
    sets, start = [lathe.load("keys"), lathe.load("program").keygen(allow_insecure=True)], Barrier(2)

    def save(keys, path):
        start.wait()
        try:
            part(keys).save(path)
        except lathe.InputError as error:
            assert "never overwrites" in str(error)
            return None
        return keys.secret.id

    with ThreadPoolExecutor(2) as pool:
        for path in map(str, range(10)):
            [winner] = filter(None, pool.map(save, sets, [path] * 2))
            found = lathe.load(path)
            assert getattr(found, "secret", found).id == winner


def test_a_key_is_synced_with_its_folder_and_is_private(monkeypatch):
    synced, keys = set(), lathe.load("keys")
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    keys.save("a/b")
    assert synced == {Path(name).stat().st_ino for name in (".", "a", "a/b", "a/b/secret.key", "a/b/evaluation.key")}
    Path("empty").touch(0o644)
    keys.secret.save("empty")
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("empty", "a/b/secret.key")} == {0o600}


def test_save_replaces_only_its_own_kind(monkeypatch):
    program, keys, ciphertexts = map(lathe.load, ("program", "keys", "in.ct"))
    with monkeypatch.context() as later:
        later.setattr(storage, "VERSION", storage.VERSION + 1)
        keys.secret.save("later.key")
    Path("damaged.key").write_bytes(Path("keys/secret.key").read_bytes().replace(b"secret keys", b"secret_keys"))
    Path("link.key").symlink_to("keys/secret.key")
    files = "program", "in.ct", "helper.py", "keys/secret.key", "keys/evaluation.key", "later.key", "damaged.key"
    for item, name in itertools.product((program, ciphertexts, keys.secret, keys.evaluation), (*files, "link.key")):
        before = Path(name).read_bytes()
        if (item, name) in ((program, "program"), (ciphertexts, "in.ct")):
            item.save(name)
        else:
            with pytest.raises(lathe.InputError, match="never overwrites" if "key" in name else "it holds"):
                item.save(name)
        assert Path(name).read_bytes() == before


WRITERS = {
    "compile source.py": "out",
    "trace source.py": "out.json",
    "explain program": "out.svg",
    f"{ENCRYPT} --input x=1": "out",
    f"{EVALUATE} in.ct": "out",
    "optimize --precision 1": "out.json",
    "export set-tfhe-rs.json": "out.rs",
    "export export.rs": "out.json",
    "curve --precision 1 --norm 1 --pattern ks-pbs": "out.csv",
    "curve --precision 1 --pattern ks-pbs --norm 1": "out.png",
    "front --precision 1 --pattern ks-pbs": "out.csv",
}


@pytest.mark.parametrize(("command", "name"), WRITERS.items())
def test_an_output_replaces_an_earlier_one_and_keeps_its_mode(command, name):
    Path(name).touch(0o640)
    for mode in (0o640, 0o600):
        Path(name).chmod(mode)
        before = Path(name).stat()
        assert run(f"{command} -o {name}").status == 0
        assert Path(name).stat().st_size and Path(name).stat().st_mtime_ns != before.st_mtime_ns
        assert stat.S_IMODE(Path(name).stat().st_mode) == mode


@pytest.mark.parametrize(("command", "name"), [*WRITERS.items(), ("calibrate", "out"), ("security table", "out")])
def test_an_output_replaces_no_other_kind(command, name):
    own = {"compile": "program", "trace": "graph.json", "encrypt": "in.ct", "evaluate": "in.ct", "optimize": "set.json"}
    own |= {"curve": "curve.csv", "front": "front.csv", "calibrate": "profile.json"}
    others = {*own.values(), "helper.py", "cases.csv", "keys/secret.key"} - {own.get(command.split()[0])}
    extended = Path("export.rs").read_bytes() + b"fn main() {}\n"
    for content in (*(Path(each).read_bytes() for each in others), extended, b"\x89PNG\r\n\x1a\n", b"<?xml?><svg/>"):
        Path(name).write_bytes(content)
        assert name in refusal(f"{command} -o {name}")
        assert Path(name).read_bytes() == content


@pytest.mark.parametrize(
    "command",
    [
        "compile source.py --parameters set.json -o set.json",
        "compile source.py --parameters program -o program",
        "compile source.py --profile profile.json -o profile.json",
        "compile program -o keys/../program",
        "compile reader.py -o program",
        "trace reader.py -o graph.json",
        "trace graph.json -o graph.json",
        "optimize --precision 1 --profile profile.json -o profile.json",
        "export export.rs:LATHE_PARAM_MESSAGE_2_CARRY_2 -o export.rs",
        "export - -o export.rs",
        f"{ENCRYPT} --inputs cases.csv -o cases.csv",
        f"{EVALUATE} --feed x=in.ct -o in.ct",
        f"{EVALUATE} --feed x=in.ct:x -o in.ct",
    ],
)
def test_an_output_replaces_nothing_that_is_read(command, monkeypatch):
    Path("reader.py").write_text(f"{SOURCE}open('graph.json').close()\nlathe.load('program')\n")
    before = (output := Path(command.split()[-1])).read_bytes()
    with Path("export.rs").open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert ("it is a file" if "--inputs" in command else "this command reads it") in refusal(command)
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda here: (here / "2.ct").unlink(), "it has 2 of 3 cases, and case 2 is missing"),
        (lambda here: (here / "3.ct").unlink(), "case 3 is missing"),
        (lambda here: shutil.copy("other/2.ct", here), "1.ct and 2.ct were not written together"),
        (lambda here: shutil.copy("other/4.ct", here), "1.ct and 4.ct were not written together"),
        (lambda here: shutil.copy("in.ct", here), "1.ct and in.ct were not written together"),
        (lambda here: shutil.copy(here / "1.ct", here / "2.ct"), "1.ct and 2.ct both hold case 1"),
        (lambda here: [(here / f"{a}.ct").rename(here / f"{b}.ct") for a, b in ("10", "21", "02")], "written as 2.ct"),
    ],
)
def test_a_batch_is_whole_or_refused(change, message):
    Path("more.csv").write_text("x\n0\n0\n0\n0\n")
    for command in (f"{ENCRYPT} --inputs cases.csv -o inputs", f"{ENCRYPT} --inputs more.csv -o other"):
        assert run(command).status == 0
    assert run(f"{EVALUATE} inputs -o results").status == 0
    shutil.copy("results/1.ct", "first.ct")
    change(Path("inputs")), change(Path("results"))
    assert message in refusal(f"{EVALUATE} inputs -o again")
    assert message in refusal(f"{DECRYPT} results")
    assert run(f"{DECRYPT} first.ct").json["outputs"] == SQUARES[0]


def test_one_file_of_a_batch_and_files_saved_one_by_one_are_cases():
    assert run(f"{ENCRYPT} --inputs cases.csv -o inputs").status == 0
    Path("results").mkdir()
    for name in ("1.ct", "3.ct"):
        assert run(f"{EVALUATE} inputs/{name} -o results/{name}").status == 0
    assert "2.ct is missing" in refusal(f"{DECRYPT} results")
    assert run(f"{EVALUATE} inputs/2.ct -o results/2.ct").status == 0
    assert run(f"{DECRYPT} results").json["outputs"] == SQUARES


def test_a_folder_of_the_last_release_opens():
    sample = FORMATS / "version-1" / "classic"
    Path("old").mkdir()
    for name in ("1.ct", "2.ct"):
        shutil.copy(sample / "results", Path("old", name))
    decrypt = "decrypt", sample / "program", "--key-path", sample, "--json"
    one = lathe_command(*decrypt, sample / "results").json["outputs"]
    assert lathe_command(*decrypt, "old").json["outputs"] == [one, one]


def test_a_killed_batch_is_refused_and_can_be_written_again():
    from lathe.cli.case_files import load_cases, save_cases

    assert run(f"{ENCRYPT} --inputs cases.csv -o inputs").status == 0
    assert run(f"{EVALUATE} inputs -o whole").status == 0
    cases, counts = load_cases(Path("whole")), []
    while killed_at(len(counts), lambda: save_cases(Path("results"), cases)):
        counts.append(len(list(Path("results").glob("*.ct"))))
        if counts[-1] < 3:
            refusal(f"{DECRYPT} results")
            assert run(f"{EVALUATE} inputs -o results").status == 0
        assert run(f"{DECRYPT} results").json["outputs"] == SQUARES
        shutil.rmtree("results")
    assert set(counts) == {0, 1, 2, 3}


@pytest.mark.parametrize("command", [f"{ENCRYPT} --inputs cases.csv", "keygen program --allow-insecure"])
def test_a_full_disk_leaves_nothing(command, drafts, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("new").mkdir()
    for step in range(5):
        with monkeypatch.context() as patch:
            failing_at(step, full, patch.setattr)
            assert "No space left" in refusal(f"{command} -o new")
        assert names("new") == []
