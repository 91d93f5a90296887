"""Tuning on a real Ray cluster of two nodes on loopback."""

import dataclasses
import socket

import pytest

import tilewright as tw
from support.schedules import matmul
from support.tuning import FACTORS, split_rows
from tilewright import tuning
from tilewright.targets import host_target
from tilewright.targets.names import CPUS

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then keeps to loopback, and doesn't look for this machine's address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.fixture(scope="module")
def nodes():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        import ray
        from ray.cluster_utils import Cluster

        # Even with usage reporting off, that process asks cloud metadata addresses and sends a report.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        small = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
        prompt = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster = Cluster()
        cluster.add_node(num_cpus=1, include_dashboard=False, _system_config=prompt, **small)
        second = cluster.add_node(num_cpus=2, **small)
        yield cluster, second
        ray.shutdown()
        cluster.shutdown()


def test_two_nodes_and_then_one(nodes, tmp_path, monkeypatch):
    cluster, second = nodes
    database, started, running = tuning.Database(tmp_path / "tuning.db"), [], {}
    start, wait = tuning.RayCluster._start, tuning.RayCluster._wait

    def watched_start(self, node, cpus, function, *arguments):
        reference = start(self, node, cpus, function, *arguments)
        if isinstance(arguments[-1], tuning.RunnerInput):
            assert cpus == node.cpus
            assert node.identity not in running.values()
            running[reference] = node.identity
            started.append(node.identity)
            if node.identity == second.node_id and len(database.records()) >= 3:
                cluster.remove_node(second, allow_graceful=False)
                started.append("killed")
        return reference

    def watched_wait(self, reference, deadline):
        try:
            return wait(self, reference, deadline)
        finally:
            running.pop(reference, None)

    monkeypatch.setattr(tuning.RayCluster, "_start", watched_start)
    monkeypatch.setattr(tuning.RayCluster, "_wait", watched_wait)
    parts = {"space": split_rows, "strategy": tuning.ReplayTrace(2), "show": False}
    (task,) = tw.tune(matmul().module, "cpu", 1, 600, database, ray=cluster.address, **parts).tasks
    assert (task.trials, task.failures, task.finished) == (1 + len(FACTORS), 0, True)
    assert len(set(started[: started.index("killed")])) == 2
    assert started[-1] == cluster.head_node.node_id


def test_only_matching_hardware_measures(nodes):
    (task,) = tuning.extract_tasks(matmul().module)
    other = next(name for name in CPUS if name.startswith("znver") and name != host_target().cpu)
    if host_target().triple.startswith(("aarch64", "arm64")):
        other = next(name for name in CPUS if name.startswith("cortex") and name != host_target().cpu)
    target = dataclasses.replace(host_target(), cpu=other)
    with tuning.RayCluster(nodes[0].address) as cluster:
        (built,) = cluster.build([tuning.BuilderInput(task.text, None, target)])
        request = tuning.RunnerInput(built, built, task.args_info, task.sizes, target, 1)
        assert built.error is None
        with pytest.raises(tw.Error, match=f"no node .* can measure .* not a {other}"):
            cluster.run([request])[0].result()
        with pytest.raises(tw.Error, match="CPUs, for 3 threads"):
            cluster.run([dataclasses.replace(request, target=host_target(), threads=3)])[0].result()


def test_an_address_where_nothing_listens():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(tw.Error, match="can't reach a Ray cluster at 127"):
            tuning.RayCluster(f"127.0.0.1:{unused.getsockname()[1]}")
