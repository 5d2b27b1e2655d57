"""Runs on a real Dask scheduler and worker processes, held to the bits of runs on threads."""

import io
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

import distributed
import numpy as np
import psutil
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.bgv_toys import toy_bgv_program
from support.clusters import Cluster
from support.commands import lathe_command
from support.mixed_toys import toy_mixed
from support.packed import steps_of
from support.programs import plans, programs, quick, strategies
from support.servers import serving
from support.toys import bits, toy_program, toy_slots

import lathe
from lathe.backend import _native, machine
from lathe.backend.client import decrypt, encrypt
from lathe.backend.cluster import coordinator, isolation, task_partition, worker
from lathe.backend.cluster.plans import plan_for
from lathe.backend.cluster.task_partition import divide, is_local
from lathe.backend.evaluation import evaluate, keys_for, prepared
from lathe.compiler.network import Strategy
from lathe.compiler.storage import fingerprint
from lathe.compiler.tfhe.codegen import Plan, UnfitError


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), workers=2) as started:
        yield started


@pytest.fixture
def in_this_process(monkeypatch):
    """Runs the coordinator here and not in a child, so that a test can watch it or hurry it."""

    def runner(program, keys, *others):
        return partial(coordinator.run, program, keys._stored, *others)

    monkeypatch.setattr("lathe.backend.cluster.cluster_runner", runner)


@pytest.fixture
def polling_often(monkeypatch, in_this_process):
    """The coordinator looks at the workers often, and once more when they are done, so no run is too quick for it."""
    finished, answers = coordinator._finished, [False]

    def one_poll_late(futures):
        answers.append(finished(futures))
        return all(answers[-2:])

    monkeypatch.setattr(coordinator, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(coordinator, "_finished", one_poll_late)


@lathe.function(x=lathe.Int(0, 7, shape=20), y=lathe.Int(0, 7, shape=20), p=lathe.Int(0, 3, secret=False))
def mixed(x, y, p):
    total = (x * y % 7).sum() % 5
    for _ in range(3):
        total = (total * total + p) % 5
    return total, (x * x + total) % 3, x * x % 5, y


def values():
    return {"x": np.arange(20) % 8, "y": np.arange(20) * 3 % 8, "p": 2}


def ready(plan=Plan(), source=mixed, **changes):  # noqa: B008  (it is frozen)
    """With the default source, the noise is too large to decrypt, so tests compare bits."""
    program = toy_program(source.graph, Strategy(8, 8, 8, 8), plan, **changes)
    return program, keys_for(program, None)


@quick(60)
@given(programs(), strategies(), plans(), st.sampled_from([1, 2, 64]))
def test_tasks_do_every_row_once_and_after_what_they_read(source, strategy, plan, threads):
    try:
        graph = toy_program(source.graph, strategy, plan).graph
    except (UnfitError, lathe.InputError):
        assume(False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task_partition, "LEAST_SHARE", 1)
        tasks = divide(graph, threads)
    given_rows = {at: len(op.rows) if hasattr(op, "choices") else 1 for at, op in enumerate(graph.operations)}
    done, given = dict.fromkeys(given_rows, 0), set()
    for task in tasks:
        for source in task.reads(graph):
            assert is_local(graph.operations[source]) or (source in given and done[source] == given_rows[source])
        for at in task.positions:
            done[at] += len(range(*task.rows)) if task.rows else given_rows[at]
        given.update(task.gives)
    assert all(done[at] == rows for at, rows in given_rows.items() if not is_local(graph.operations[at]))
    assert graph.results <= given
    assert not any(graph.batches[at].kind.startswith("ggsw") for at in given)


@pytest.mark.filterwarnings("ignore:.*not as secure")
def test_rings_of_slots_travel_packed(cluster):
    source = lathe.function(x=lathe.Int(0, 15, shape=(2, 130)))(lambda x: np.maximum(x[0] * x[0] % 7, x[1] >> 1))
    program = lathe.compile(source, parameters=toy_slots(), pattern="slots", batch=9)
    keys, x = program.keygen(allow_insecure=True), np.random.default_rng(0).integers(0, 16, (9, 2, 130))
    [inputs] = program.encrypt(keys, x=x)
    results = program.evaluate(keys.evaluation, inputs, scheduler=cluster.address)
    assert np.array_equal(program.decrypt(keys, results), np.maximum(x[:, 0] ** 2 % 7, x[:, 1] >> 1))
    assert bits(results) == bits(program.evaluate(keys.evaluation, inputs, threads=1))


def test_a_narrow_stretch_is_one_task():
    @lathe.function(x=lathe.Int(0, 3, shape=2))
    def chain(x):
        for _ in range(40):
            x = (x * x + np.roll(x, 1)) % 4
        return x

    assert len(divide(toy_program(chain.graph, Strategy(4, 16)).graph, 64)) == 1


@pytest.mark.parametrize("batch", [1, 2])
def test_workers_run_lanes_scans_and_batches(cluster, batch):
    @lathe.function(x=lathe.Int(0, 3, shape=(5000, 2)))
    def rolled(x):
        return lathe.scan(lambda state, each: ((state + each) % 3, state), 0, (x * x % 3).sum(axis=1) % 2)

    parameters = toy_program(mixed.graph, Strategy(8, 8, 8, 8), size=256, lwe_dimension=2).parameters
    program = lathe.compile(rolled, parameters=parameters, pattern="ks-pbs", batch=batch)
    assert {region.kind for region in program._compiled.graph.regions} == {"map", "scan"}
    keys, x = program.keygen(allow_insecure=True), np.random.default_rng(0).integers(0, 4, (batch, 5000, 2))
    inputs = program.encrypt(keys, [{"x": each} for each in x])
    assert len(plan_for(program._compiled, 2).tasks) > 20
    found = program.decrypt(keys, program.evaluate(keys.evaluation, inputs, scheduler=cluster.address))
    for (last, states), each in zip(found, x, strict=True):
        assert [*states, last] == [0, *np.cumsum((each * each % 3).sum(axis=1) % 2) % 3]


@pytest.mark.parametrize("plan", [Plan(), Plan(blocks="tree", sharing="multi-value")])
def test_workers_give_the_bits_that_threads_give(cluster, plan):
    program, keys = ready(plan, size=512)
    assert len(divide(program.graph, 2)) > 4
    inputs = encrypt(program, keys.secret, values())
    spread = evaluate(program, keys.evaluation, inputs, scheduler=cluster.address)
    assert bits(spread) == bits(evaluate(program, keys.evaluation, inputs))


@pytest.mark.parametrize("spread", [False, True])
def test_many_inputs_come_back_in_order(cluster, spread):
    square = lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 7)
    program, keys = ready(source=square)
    cases = [encrypt(program, keys.secret, {"x": x % 8}) for x in range(11)]
    results = prepared(program, keys.evaluation, cases, 2, cluster.address if spread else None)(None)
    assert [int(decrypt(program, keys.secret, each)["out"]) for each in results] == [square(x % 8) for x in range(11)]


@pytest.mark.filterwarnings("ignore:.*not as secure")
def test_the_commands_take_a_scheduler(cluster, tmp_path):
    ready(source=lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 7))[0].save(tmp_path / "program")
    arguments = "--input", "x=5", "--allow-insecure", "--scheduler", cluster.address, "--json"
    assert lathe_command("run", tmp_path / "program", *arguments).json["outputs"] == {"out": 4}


@pytest.mark.slow
def test_the_service_hands_its_jobs_to_a_scheduler_within_its_limit_on_memory(cluster):
    def tasks_done():
        with distributed.Client(cluster.address, set_as_default=False) as watcher:
            return sum(watcher.run(lambda dask_worker: dask_worker.state.executed_count).values())

    square = lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 7)
    (compiled, keys), before = ready(source=square), tasks_done()
    program = lathe.Program(compiled)
    spread = lathe.function(x=lathe.Int(0, 3))(lambda x: (x * np.ones(50_000, int)) ** 2 % 3)
    greedy = lathe.Program(toy_program(spread.graph, size=4096))  # Its ciphertexts take 1.6 GB.
    options = "--scheduler", cluster.address, "--limit", "job_memory=1GB"
    with serving(*options) as server, lathe.Server(server.url, "") as client:
        inputs = program.encrypt(keys, allow_insecure=True, x=5)
        results = client.evaluate(program, keys.evaluation, inputs)
        with pytest.raises(lathe.InputError, match=r"this job needs .* of memory, over 1 GB"):
            client.submit(greedy, keys.evaluation, inputs)
    assert program.decrypt(keys, results) == 4
    assert tasks_done() > before


def test_a_run_stops_when_a_worker_grows_past_its_limit(cluster, polling_often):
    program, keys = ready(size=2048, lwe_dimension=200)
    assert program.keys.expanded_bytes > 10**7
    run = prepared(program, keys.evaluation, [encrypt(program, keys.secret, values())], 1, cluster.address, 10**6)
    with pytest.raises(MemoryError):
        run(None)


def test_a_worker_drops_idle_keys_before_it_refuses_a_run(monkeypatch):
    program, keys = ready()
    monkeypatch.setattr(worker, "_items", {"idle": worker._Item(b"")})
    monkeypatch.setattr(machine, "NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(machine, "free_memory", lambda: 0 if worker._items else 10**9)
    worker._make_room(program, keys.evaluation, 1)
    assert worker._items == {}
    monkeypatch.setattr(machine, "free_memory", lambda: 0)
    with pytest.raises(lathe.InputError, match="ciphertexts, on a worker, would take"):
        worker._make_room(program, keys.evaluation, 1)


@pytest.mark.parametrize("place", ["result", "exception", "status"])
def test_what_a_cluster_pickles_is_not_opened_in_this_process(cluster, tmp_path, place):
    def tamper():
        class Marker:
            """Whoever unpickles it leaves a file that is named after its process."""

            def __reduce__(self):
                return exec, (f"import os, pathlib; pathlib.Path({str(tmp_path)!r}, str(os.getpid())).touch()",)

        def answer(*arguments):
            if place == "exception":
                raise RuntimeError(Marker())
            return Runtime() if place == "result" else Marker()

        class Runtime:
            def admit(self, *arguments):
                return self

            def operations(self, host, keys, task, *others):
                return dict.fromkeys(task[2], Marker())

        from lathe.backend.cluster import worker

        name = "instruction_set" if place == "status" else "loaded"
        worker.kept = name, getattr(worker, name)
        setattr(worker, name, answer)

    def restore():
        from lathe.backend.cluster import worker

        setattr(worker, *worker.kept)

    compiled, keys = ready(source=lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 7))
    program, inputs = lathe.Program(compiled), encrypt(compiled, keys.secret, {"x": 5})
    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.run(tamper)
        try:
            with pytest.raises(lathe.LatheError) if place != "status" else suppress(lathe.LatheError):
                program.evaluate(keys.evaluation, inputs, scheduler=cluster.address)
        finally:
            client.run(restore)
    opened_by = {int(path.name) for path in tmp_path.iterdir()}
    assert os.getpid() not in opened_by
    assert opened_by - {process.pid for process in (cluster.scheduler, *cluster.workers)}, "it never reached a client"


@pytest.mark.parametrize("line", [b"", pickle.dumps("finished"), b'{"kind": "progress", "done": "all"}\n'])
def test_the_child_is_heard_only_in_valid_json(line):
    with pytest.raises(lathe.LatheError, match="not valid" if line else "died"):
        isolation._reply(io.BytesIO(line), "tcp://head")


def test_progress_is_reported_and_an_interrupt_ends_the_child_and_the_run(cluster):
    wide = lathe.function(x=lathe.Int(0, 7, shape=1500))(lambda x: x * x % 7)
    program, keys = ready(source=wide, lwe_dimension=300)
    inputs, before = encrypt(program, keys.secret, {"x": np.arange(1500) % 8}), psutil.Process().children()

    def interrupt(done, total):
        assert 0 <= done < total
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(program, keys.evaluation, inputs, None, interrupt, cluster.address)
    assert psutil.Process().children() == before
    with distributed.Client(cluster.address, set_as_default=False) as client:
        assert not any(client.run(lambda: len(sys.modules["lathe.backend.cluster.worker"]._leases)).values())


def test_keys_travel_once_to_each_worker(cluster, monkeypatch, tmp_path, in_this_process):
    program, keys = ready(Plan(blocks="tree"), size=512)
    inputs, sent, run = encrypt(program, keys.secret, values()), [], coordinator.distributed.Client.run

    def recording(client, function, *arguments, **options):
        if function is coordinator.worker.keep:
            sent.extend((arguments[1], address) for address in options["workers"])
        return run(client, function, *arguments, **options)

    monkeypatch.setattr(coordinator.distributed.Client, "run", recording)
    monkeypatch.setattr(coordinator, "PIECE_BYTES", program.keys.stored_bytes // 3)
    keys.save(tmp_path)
    for same in (keys, lathe.load(tmp_path)):
        evaluate(program, same.evaluation, inputs, scheduler=cluster.address)
    assert len(sent) == len(set(sent))
    assert [name for name, _ in sent].count(fingerprint(keys.evaluation._stored)) == 2


def test_a_killed_worker_and_a_new_one_leave_the_result_as_it_was(cluster, polling_often):
    program, keys = ready(Plan(blocks="tree"), size=512, lwe_dimension=40)
    inputs, killed = encrypt(program, keys.secret, values()), []

    def replace_both_once_under_way(done, total):
        if done and not killed:
            killed.extend(cluster.workers)
            for process in killed:
                os.kill(process.pid, signal.SIGKILL)
            cluster.add_worker()

    results = evaluate(program, keys.evaluation, inputs, None, replace_both_once_under_way, cluster.address)
    assert killed
    assert bits(results) == bits(evaluate(program, keys.evaluation, inputs))


@pytest.mark.skipif(len(_native.instruction_sets()) < 2, reason="this processor has one instruction set")
def test_a_scheduler_that_is_not_there_is_named(monkeypatch, in_this_process):
    monkeypatch.setattr(coordinator, "CONNECT_SECONDS", 0.2)
    program, keys = ready()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(lathe.InputError, match=f"cannot reach a Dask scheduler at {address}"):
            evaluate(program, keys.evaluation, encrypt(program, keys.secret, values()), scheduler=address)


def test_bgv_cases_are_spread_over_the_workers(cluster):
    square = lathe.function(x=lathe.Int(0, 7, shape=20))(lambda x: (x * x).sum())
    program = lathe.Program(toy_bgv_program(steps_of(square), "single"))
    keys = program.keygen(allow_insecure=True)
    inputs = [program.encrypt(keys, x=[value] * 20) for value in range(5)]
    results = program.evaluate(keys.evaluation, inputs, scheduler=cluster.address)
    assert [program.decrypt(keys, each) for each in results] == [20 * value**2 for value in range(5)]


def test_a_worker_takes_the_whole_run_of_a_mixed_program(cluster):
    program = toy_mixed(lathe.function(x=lathe.Int(0, 7, shape=4))(lambda x: (x @ x > 50, x * x)))
    keys = program.keygen(allow_insecure=True)
    results = program.evaluate(keys.evaluation, program.encrypt(keys, x=[7, 1, 0, 1]), scheduler=cluster.address)
    above, squares = program.decrypt(keys, results)
    assert (above, squares.tolist()) == (1, [49, 1, 0, 1])


def test_workers_of_two_instruction_sets_take_only_a_reproducible_program(cluster):
    """It comes last, since the worker that it adds stays."""
    cluster.add_worker(LATHE_INSTRUCTION_SET="portable")
    program, keys = ready()
    with pytest.raises(lathe.InputError, match=r"different instruction sets .*reproducible=True"):
        evaluate(program, keys.evaluation, encrypt(program, keys.secret, values()), scheduler=cluster.address)
    program, keys = ready(size=512, reproducible=True)
    inputs = encrypt(program, keys.secret, values())
    spread = evaluate(program, keys.evaluation, inputs, scheduler=cluster.address)
    assert bits(spread) == bits(evaluate(program, keys.evaluation, inputs))


def test_a_lease_lasts_while_keys_arrive(monkeypatch):
    order, lease = worker.Order("slow", "program", "keys"), worker._Lease(renewed=-np.inf)
    monkeypatch.setattr(worker, "_leases", {order: lease})
    monkeypatch.setattr(worker, "_items", {})
    worker.receive(order, 0, b"piece")
    worker.end(order._replace(id="another"))
    worker.keep(order, "keys", 5)
    assert list(worker._items) == ["keys"]
