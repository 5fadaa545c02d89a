"""The benchmark runs, and its checker can tell a bad plan from a good one."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import check
import churn
import contest
import inputs
import large_cluster
import plans
from churn_rig import Launch, Sample
from cluster import Cluster
from fractional import cheapest_fleet
from large_objects import LargeCluster
from live import eventually

BENCH = Path(check.__file__).parent
A, B, C = inputs.ZONES
WORKLOADS = {
    "web": check.Workload(3, (1000, 1024, 0, 1), tolerates_gpu=False, zone_spread=True, one_per_host=False),
    "db": check.Workload(2, (500, 512, 0, 1), tolerates_gpu=False, zone_spread=False, one_per_host=True),
}
OFFERS = {
    ("general", "small"): check.Offer(1.0, (1000, 2048, 0, 10), tainted=False),
    ("general", "large"): check.Offer(1.5, (2000, 4096, 0, 10), tainted=False),
    ("gpu", "large"): check.Offer(1.5, (2000, 4096, 1, 10), tainted=True),
}


def node(instance_type, zone, *pods, pool="general"):
    names = [f"default/{pod}" for pod in pods]
    return {"name": "node", "nodePool": pool, "instanceType": instance_type, "zone": zone, "pods": names}


def plan_ending_with(*nodes, cost=4.0):
    return {"nodes": [node("large", A, "web-0", "db-0"), *nodes], "costPerHour": cost}


def script(name, *args):
    return subprocess.run([sys.executable, BENCH / name, *args], capture_output=True, text=True, check=False)


def test_valid_plan_is_priced_from_the_catalog():
    plan = plan_ending_with(node("large", B, "web-1", "db-1"), node("small", C, "web-2"))
    assert check.checked_cost(plan, WORKLOADS, OFFERS) == 4.0


@pytest.mark.parametrize(
    ("fault", "nodes"),
    [
        ("web: 2 of 3 pods placed", [node("large", B, "web-1", "db-1")]),
        ("placed 2 times", [node("large", B, "web-1", "db-1"), node("small", C, "web-1")]),
        ("not in the input", [node("large", B, "web-1", "db-1"), node("small", C, "web-3")]),
        ("pods need", [node("small", B, "web-1", "db-1"), node("small", C, "web-2")]),
        ("spread over zones", [node("large", B, "web-1", "db-1"), node("small", B, "web-2")]),
        ("one per host", [node("large", B, "db-0", "db-1")]),
        ("does not tolerate", [node("large", B, "web-1", "db-1", pool="gpu"), node("small", C, "web-2")]),
        ("does not offer huge", [node("huge", B, "web-1", "db-1"), node("small", C, "web-2")]),
        ("in us-east-1z", [node("large", B, "web-1", "db-1"), node("small", "us-east-1z", "web-2")]),
        ("its nodes cost 4.5", [node("large", B, "web-1", "db-1"), node("large", C, "web-2")]),
    ],
)
def test_checker_names_the_fault_in_a_bad_plan(fault, nodes):
    with pytest.raises(check.InvalidPlan, match=fault):
        check.checked_cost(plan_ending_with(*nodes), WORKLOADS, OFFERS)


def test_bound_buys_fractions_of_the_cheapest_room():
    assert check.lower_bound(WORKLOADS, OFFERS) == pytest.approx(3.0)  # 4 CPUs at 0.75


def test_bound_knows_that_pods_cannot_be_split():
    # Only one pod of 6 fits a node of 10, so five pods need five nodes, not three.
    bound = cheapest_fleet(np.array([1.0]), np.array([[10]]), np.array([[6]]), np.array([5]), np.array([[True]]))
    assert bound == pytest.approx(5.0)


@pytest.mark.parametrize(
    ("cost", "own_bound", "expected"),
    [(101, 99, "ok"), (103, 99, "over target"), (101, 90, "own bound too low"), (101, 102, "own bound above the cost")],
)
def test_verdict_holds_cost_and_own_bound_to_their_targets(cost, own_bound, expected):
    assert plans.verdict(cost, own_bound, bound=100, target=1.02) == expected


def test_only_provisioning_passes_are_read_from_the_metrics():
    page = "\n".join(
        f'{contest.PASS_METRIC}_{series}{{controller="{controller}"}} {value}'
        for controller, seconds, count in [("disruption", 9, 7), ("provisioner", 1.25, 1)]
        for series, value in [("sum", seconds), ("count", count)]
    )
    assert contest.passes(page) == (1, 1.25)


def test_phase_is_finished_only_if_every_run_finished():
    runs = [{"finished": finished, "seconds": s} for finished, s in [(True, 1), (True, 9), (False, 2)]]
    assert contest.medians(runs) == {"finished": False, "seconds": 2}


def test_inputs_depend_on_the_seed_alone():
    assert inputs.varied(200, seed=1) == inputs.varied(200, seed=1) != inputs.varied(200, seed=2)


def test_plans_of_a_thousand_pods_are_valid_and_meet_their_targets(tenon, tmp_path):
    done = script("plans.py", "--tenon", tenon, "--inputs", tmp_path, "--only", "*-1000", "--runs", "2")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("| ok |") == 3


def test_contest_measures_a_scale_up(tenon, tmp_path):
    inputs.write(tmp_path, ["pools", "constrained-40"], seed=1, data=None)
    files = ["-f", tmp_path / "pools.yaml", "-f", tmp_path / "constrained-40.yaml"]
    autoscaler = f"'{tenon}' run --provider simulated"
    done = script(
        "contest.py", "--autoscaler", autoscaler, "--catalog", tmp_path / "catalog.json", *files, "--timeout=90"
    )
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)["scaleUp"]
    assert (figures["running"], figures["daemonPodsPending"]) == (40, 0)
    assert figures["costPerHour"] >= check.lower_bound(*check.load(tmp_path / "catalog.json", files[1::2]))


def test_large_cluster_is_accepted_by_the_api_server_and_read_whole(tenon, tmp_path):
    with Cluster(tmp_path, api_only=True) as cluster:
        cluster.install_crds()
        large_cluster.store(cluster, map(large_cluster.put, LargeCluster(300, seed=1).objects()))
        running = large_cluster.Tenon(cluster, tenon)
        eventually(lambda: running.is_ready() and running.pods_held() == 300, "Tenon holds every pod")
        assert not running.has_logged("Tenon cannot read")


def test_churn_finds_double_launches_leftovers_and_growth():
    launches = [Launch(claim, "general", 0) for claim in ("a", "b", "a")]
    assert churn.launched_twice(launches) == ["claim a got 2 instances"]

    claim = {"metadata": {"name": "a"}, "status": {"providerID": "aws:///zone/i-1"}}
    node = {"metadata": {"name": "i-1"}, "spec": {}}
    assert churn.leftovers([claim], [node], {"i-1"}) == []
    assert churn.leftovers([claim], [node], {"i-1", "i-2"}) == ["instance i-2 has no claim"]
    assert churn.leftovers([claim], [node], set()) == ["node i-1 has no instance"]
    assert churn.leftovers([claim], [], {"i-1"}) == ["claim a has no node"]
    held = {"metadata": {"name": "i-1", "deletionTimestamp": "now"}, "spec": {"taints": [{"key": "k"}]}}
    assert churn.leftovers([claim], [held], {"i-1"}) == ["node i-1 has the taint k", "i-1 is held by a finalizer"]

    def grown(minutes, mib=0, files=0):
        found = churn.growth([Sample(60 * at, 20 + mib * at, 9 + files * at, 4) for at in range(minutes + 1)])
        return found and found["grown"]

    assert [grown(30), grown(30, mib=0.2), grown(30, files=1), grown(10, mib=5)] == [[], ["mib"], ["files"], None]
