"""The memory that a container leaves, on mock trees of control groups."""

import pytest

import lathe
from lathe.backend import cgroups, machine
from lathe.service.limits import Limits

V1, V2, UNLIMITED = "memory.limit_in_bytes", "memory.max", 2**63 - 4096
MOUNT_1 = "36 30 0:31 {root} {top}/memory rw,nosuid shared:15 - cgroup cgroup rw,memory"
MOUNT_2 = "30 23 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
TREES = {
    "a container of version 2": ("0::/", [MOUNT_2], "/", {V2: 5_000_000}),
    "its own group is tightest": ("0::/a/b", [MOUNT_2], "/", {f"a/{V2}": 9_000_000, f"a/b/{V2}": 5_000_000}),
    "an ancestor is tightest": (
        "0::/a/b/c",
        [MOUNT_2],
        "/",
        {f"a/{V2}": 5_000_000, f"a/b/{V2}": 9_000_000, f"a/b/c/{V2}": "max", f"other/{V2}": 1},
    ),
    "version 1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job:7\n1:name=systemd:/other",
        [MOUNT_1],
        "/",
        {f"memory/slurm/{V1}": 5_000_000, f"memory/slurm/job:7/{V1}": UNLIMITED, f"memory/other/{V1}": 1},
    ),
    "a container of version 1": ("4:memory:/docker/x/in", [MOUNT_1], "/docker/x", {f"memory/in/{V1}": 5_000_000}),
    "a hidden ancestor of version 1": (
        "4:memory:/pod/x",
        [MOUNT_1],
        "/pod/x",
        {f"memory/{V1}": UNLIMITED, "memory/memory.stat": "cache 0\nhierarchical_memory_limit 5000000"},
    ),
    "both versions": ("4:memory:/a\n0::/b", [MOUNT_2, MOUNT_1], "/", {f"memory/a/{V1}": 5_000_000, "b/tasks": ""}),
}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    def make(memberships, mounts, root, files):
        top = tmp_path / "control groups"
        for name, content in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{content}\n")
        lines = ["23 1 8:1 / / rw - ext4 /dev/sda1 rw", *mounts, ""]
        (tmp_path / "mountinfo").write_text("\n".join(lines).format(root=root, top=str(top).replace(" ", "\\040")))
        (tmp_path / "cgroup").write_text(memberships + "\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(machine, "READING_SECONDS", 1e-9)
    return make


@pytest.mark.parametrize("name", TREES)
def test_the_tightest_limit_holds_for_the_guard_and_for_jobs(tree, name):
    tree(*TREES[name])
    assert Limits().job_memory == 3_750_000
    with pytest.raises(lathe.InputError, match="these keys would take 10 MB of memory, but only 0 B is free"):
        machine.require_memory("these keys", 10**7)


def test_without_a_limit_the_machines_memory_counts(tree):
    assert cgroups.memory_limit() is None
    whole = machine.total_memory()
    tree("4:memory:/\n0::/a", [MOUNT_1, MOUNT_2], "/", {f"memory/{V1}": UNLIMITED, f"a/{V2}": "max"})
    assert machine.total_memory() == whole > 10**8
