"""Cgroup trees in the kernel's formats, read by a clock that the test moves."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

from apps.runtimes.live import Sample
from tests.workers.agent.node import LAYOUTS, MIB, MadeUpNode, session_pod
from workers.agent import cgroups
from workers.agent.sampler import Sampler

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

POD, OTHER = session_pod(1), session_pod(2)
both_versions = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def sampling(monkeypatch):
    """Gives, for a node, a function that samples it two seconds after the last time."""

    def sampling(node):
        sampler, clock = Sampler(cgroups.mounted_at(node.cgroup_root)), [0]
        monkeypatch.setattr(cgroups, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))

        def sample(*pods):
            clock[0] += 2
            return [replace(each, at=None) for each in sampler.sample(pods, {})]

        return sample

    return sampling


@both_versions
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_sample(tmp_path, sampling, version, layout):
    node = MadeUpNode(tmp_path, version=version, layout=layout)
    sample = sampling(node)
    node.set(OTHER, cpu=999)
    node.set(POD, cpu=10, quota=1.5, periods=100, throttled=50, read=1000, written=1000)
    assert sample(POD) == []

    memory = {"used": 700 * MIB, "cached": 200 * MIB, "limit": 2048 * MIB}
    node.set(POD, cpu=13, quota=1.5, periods=120, throttled=55, read=1500, written=4000, **memory)
    assert sample(POD) == [Sample(POD.run_id, None, 1.5, 1.5, 25, 500 * MIB, 2048 * MIB, 500, 3000)]


@both_versions
def test_no_limit_is_none_and_a_working_set_is_never_negative(tmp_path, sampling, version):
    node = MadeUpNode(tmp_path, version=version)
    sample = sampling(node)
    node.set(POD, used=MIB, cached=2 * MIB)
    sample(POD)
    assert sample(POD) == [Sample(POD.run_id, None, 0, None, None, 0, None, 0, 0)]


@both_versions
def test_a_pod_that_vanishes_at_any_point_of_a_read_leaves_the_others_sampled(tmp_path, sampling, version):
    node = MadeUpNode(tmp_path, version=version)
    sample = sampling(node)
    node.set(OTHER)
    node.set(POD, quota=1, used=MIB)
    sample(POD, OTHER)
    files = [path for path in node.cgroup_root.rglob("*") if path.is_file() and POD.pod_uid in str(path)]
    assert len(files) >= 7
    for path in files:
        for damage in (lambda path: path.write_text(""), Path.unlink):
            damage(path)
            assert sample(POD, OTHER)[-1].run_id == OTHER.run_id
    node.remove(POD)
    assert [each.run_id for each in sample(POD, OTHER)] == [OTHER.run_id]


def test_a_controller_that_is_off_or_a_counter_that_starts_again_is_no_data_and_not_zero(node, sampling):
    sample = sampling(node)
    node.set(POD, cpu=50)
    sample(POD)
    node.set(POD, cpu=1)
    node.path(POD, "io.stat").unlink()
    node.path(POD, "memory.stat").unlink()
    assert sample(POD) == [Sample(POD.run_id, None)]


def test_the_tree_is_searched_for_a_new_pod_at_once_and_for_a_missing_one_now_and_then(node, sampling, caplog):
    sample = sampling(node)
    assert sample(POD) == []
    assert "The cgroup tree has no pods" in caplog.text
    node.set(POD)
    assert [len(sample(POD)) for _ in range(31)] == [0] * 30 + [1]
    node.set(OTHER)
    assert [len(sample(POD, OTHER)) for _ in range(2)] == [1, 2]


def test_this_machines_own_cgroup_shows_a_burn():
    root = Path("/sys/fs/cgroup")
    if not (tree := cgroups.mounted_at(root)):
        pytest.skip("This machine has no cgroups.")
    before, until = tree.read(""), time.process_time() + 0.1
    while time.process_time() < until:
        pass
    assert tree.read("").cpu_seconds >= before.cpu_seconds + 0.05
