"""Stored files: whole or refused."""

import hashlib
import json
import subprocess
import sys

import pytest
from support.toys import toy_program

import lathe
from lathe.compiler.program.compiled import load_program
from lathe.compiler.storage import changed
from lathe.optimizer.atomic_files import write_atomically


@lathe.function(x=lathe.Int(0, 7), p=lathe.Int(2**70, 2**70 + 3, secret=False))
def source(x, p):
    return (x * x + p) % 5


@pytest.fixture
def path(tmp_path):
    toy_program(source.graph).save(tmp_path / "program")
    return tmp_path / "program"


def rewrite(path, change):
    """Changes the header, and mends its checksum."""
    data = path.read_bytes()
    end = 16 + int.from_bytes(data[8:16], "little")
    header = json.loads(data[16:end])
    change(header)
    text = json.dumps(header).encode()
    path.write_bytes(
        data[:8] + len(text).to_bytes(8, "little") + text + hashlib.sha256(text).digest() + data[end + 32 :]
    )


def test_a_program_is_written_again_byte_for_byte(path):
    load_program(path).save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_every_truncation_and_every_changed_byte_is_refused(path):
    data = path.read_bytes()
    for at in [*range(1, 60), *range(60, len(data), 37), len(data) - 1]:
        path.write_bytes(data[:at])
        with pytest.raises(lathe.InputError, match="truncated"):
            load_program(path)
        path.write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        with pytest.raises(lathe.InputError, match=r"damaged|truncated|not a Lathe"):
            load_program(path)


def test_a_file_copied_as_text_is_told_so(path):
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    with pytest.raises(lathe.InputError, match="line ends"):
        load_program(path)


MANY_DIGITS = {"shape": [2**24], "layout": {"offset": 0, "radices": [2] * 64}, "encodings": [{"modulus": 4}] * 64}


def port(header):
    return header["content"]["graph"]["inputs"]["x"]


def operation(header, name):
    return next(op for op in header["content"]["graph"]["operations"] if op["op"] == name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=3), "format version 3"),
        (lambda header: header.update(kind="ciphertexts"), "holds ciphertexts, not a program"),
        (lambda header: operation(header, "rotate").update(op="teleport"), "teleport"),
        (lambda header: operation(header, "rotate").update(source=99), "reads a later value"),
        (lambda header: operation(header, "rotate").update(source=0), "wrong key"),
        (lambda header: operation(header, "rotate").update(part=1), "wrong key"),
        (lambda header: operation(header, "key_switch").update(origin="large1"), "wrong key"),
        (lambda header: header["content"].update(parameter_sets=[]), "need 1 parameter sets"),
        (lambda header: header["content"]["graph"].update(outputs={}), "'single', but there are 0 outputs"),
        (lambda header: operation(header, "rotate").update(boxes=3), "wrong shape"),
        (lambda header: operation(header, "rotate").update(tables=0), "array"),
        (lambda header: operation(header, "linear").update(sources=[0] * 1000), "lists a value twice"),
        (lambda header: header["arrays"][0][1].extend([1] * 70), "arrays.0.1: List should have at most 3"),
        (lambda header: header["arrays"].append(["uint8", [0, 2**40, 2**40]]), "too long an axis"),
        (lambda header: port(header).update(shape=[0, 2**70]), "over the limit"),
        (lambda header: port(header)["layout"].update(radices=[2**60] * 10**5), "a layout may have up to"),
        (lambda header: port(header).update(MANY_DIGITS), "ciphertexts, and the limit is"),
        (lambda header: header["content"]["requirements"].update(security=1), "requirements.security"),
        (
            lambda header: header["content"]["parameter_sets"][0].update(lwe_dimension=900),
            "keys that it lists do not match its param",
        ),
    ],
)
def test_a_header_that_does_not_hold_together_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(lathe.InputError, match=message):
        load_program(path)


def test_a_rotation_of_nothing_is_refused(path):
    graph = load_program(path).graph
    at, op = next((at, op) for at, op in enumerate(graph.operations) if op.op == "rotate")
    empty = op.model_copy(update={name: getattr(op, name)[:0] for name in ("rows", "labels", "choices", "selectors")})
    with pytest.raises(ValueError, match="it has no rows"):
        changed(graph, operations=(*graph.operations[:at], empty, *graph.operations[at + 1 :]))


def test_a_public_range_that_the_noise_analysis_relies_on_is_checked_on_every_run(tmp_path):
    scaled = lathe.function(x=lathe.Int(0, 7), p=lathe.Int(0, 100, secret=False))(lambda x, p: x * p)
    toy_program(scaled.graph).save(path := tmp_path / "program")
    rewrite(path, lambda header: header["content"]["graph"].update(public_ranges={"0": [0, 1]}))
    program = lathe.Program(load_program(path))
    assert program.simulate(x=3, p=1) == 3
    with pytest.raises(lathe.InputError, match=r"a public value is 100, and the program was compiled for 0\.\.1"):
        program.simulate(x=3, p=100)


def test_what_a_kernel_refuses_is_bad_input(path):
    rewrite(path, lambda header: operation(header, "rotate").update(extension=3))
    program = lathe.Program(load_program(path))
    keys = program.keygen(allow_insecure=True)
    with pytest.raises(
        lathe.InputError, match="operation 3 of the program cannot be run: an extension must be a power"
    ):
        program.evaluate(keys.evaluation, program.encrypt(keys, x=1, p=2**70))


def test_a_rotation_too_extended_for_the_memory_is_refused_before_it_starts(path, monkeypatch):
    rewrite(path, lambda header: operation(header, "rotate").update(extension=4096))
    monkeypatch.setattr("lathe.backend.machine.free_memory", lambda: 50 * 10**6)
    with pytest.raises(lathe.InputError, match="of memory"):
        lathe.Program(load_program(path)).keygen(allow_insecure=True)


def test_a_failed_write_leaves_the_old_file_and_no_draft(path):
    def parts():
        yield b"half"
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(lathe.InputError, match="No space left"):
        write_atomically(path, parts())
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_large_file_opens_in_a_thread_that_outlives_the_main_one(path):
    script = f"""if True:
        import threading
        from lathe.compiler import storage
        from lathe.compiler.program.compiled import load_program

        def late():
            threading.main_thread().join()
            print(*load_program({str(path)!r}).inputs)

        storage._PIECE_BYTES = 8
        threading.Thread(target=late).start()
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "x p\n"
