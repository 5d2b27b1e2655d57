import pytest
from support.servers import serving
from support.toys import toy_program

import lathe


@pytest.fixture(scope="session")
def server():
    """With no tokens, and the default limits."""
    with serving() as running:
        yield running
        # Schemathesis first tries whether a header may hold a zero byte.
        assert running.log in ("", "Invalid HTTP request received.\n")


@pytest.fixture
def http(server):
    return server.http


@lathe.function(x=lathe.Int(0, 7, shape=3), bias=lathe.Int(0, 3, secret=False))
def squares(x, bias):
    return (x * x + bias) % 5


class Work:
    """A program on toy parameters, with keys and inputs, as objects and as files."""

    def __init__(self, folder, function, values, **parameters):
        self.folder, self.expected = folder, function(**values).tolist()
        self.program = lathe.Program(toy_program(function.graph, **parameters))
        self.keys = self.program.keygen(threads=1, allow_insecure=True)
        self.inputs = self.program.encrypt(self.keys, **values)
        self.program.save(folder / "program")
        self.keys.save(folder)
        self.inputs.save(folder / "inputs")

    def __iter__(self):
        return iter((self.program, self.keys.evaluation, self.inputs))

    def file(self, name):
        return (self.folder / name).read_bytes()

    def is_answered_by(self, results):
        return self.program.decrypt(self.keys, results).tolist() == self.expected


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    return Work(tmp_path_factory.mktemp("work"), squares, {"x": [2, 3, 7], "bias": 1})


@pytest.fixture(scope="session")
def long_work(tmp_path_factory):
    """Half a minute or so, which no test waits for."""

    @lathe.function(x=lathe.Int(0, 7, shape=16))
    def chain(x):
        for _ in range(300):
            x = lathe.table([3, 1, 4, 1, 5, 7, 2, 6])[(x + x[[*range(1, 16), 0]]) % 8]
        return x

    return Work(tmp_path_factory.mktemp("long"), chain, {"x": [1] * 16}, lwe_dimension=300)
