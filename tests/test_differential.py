"""Tenon's plans for random mixes of scheduling rules, judged by the real kube-scheduler."""

import json
import subprocess
from collections import Counter
from functools import partial

import pytest

from cluster import Cluster
from differential.judge import Disagreement, judge
from differential.machines import catalog
from differential.mixes import Mix, generate, manifest
from differential.rules import REQUIRED
from differential.scheduler import Scheduler
from differential.shrink import shrink
from inputs import HOST, workload


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("first_seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("mixes")))


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("differential"), api_only=True) as cluster:
        yield Scheduler(cluster)


@pytest.fixture(scope="module")
def totals(pytestconfig):
    counts = Counter()
    yield counts
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\nagreed on: {dict(counts)}")


def plan(tenon, mix, folder):
    done = subprocess.run(
        [tenon, "plan", *mix.write(folder), "-o", "json"], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise Disagreement(f"exit status {done.returncode}", done.stderr)
    (folder / "plan.json").write_text(done.stdout)
    return json.loads(done.stdout)


def test_kube_scheduler_agrees_with_the_plan(scheduler, tenon, totals, tmp_path, pytestconfig, seed):
    def fails_as(found, mix):
        try:
            judge(scheduler, mix, plan(tenon, mix, tmp_path / "trial"))
        except Disagreement as again:
            return again.kind == found.kind
        return False

    mix = generate(seed)
    print(f"the manifests and the plan are in {tmp_path}")
    try:
        totals.update(judge(scheduler, mix, plan(tenon, mix, tmp_path)))
    except Disagreement as found:
        if pytestconfig.getoption("shrink"):
            smallest = shrink(mix, partial(fails_as, found))
            judge(scheduler, smallest, plan(tenon, smallest, tmp_path))
        raise


APART = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}]}}


@pytest.mark.parametrize(
    ("kind", "rules", "daemon_millicpu", "planned"),
    [
        ("planned pod refused", {"affinity": APART}, 100, 2),
        ("planned pod refused", {}, 1000, 2),
        ("DaemonSet pod refused", {}, 2000, 2),
        ("unschedulable pod bound", {}, 100, 1),
    ],
)
def test_wrong_plans_are_caught(scheduler, kind, rules, daemon_millicpu, planned):
    web, agent = (
        workload("Deployment", "web", 500, 64, rules, 2),
        workload("DaemonSet", "agent", daemon_millicpu, 64, {}),
    )
    web["metadata"]["namespace"] = agent["metadata"]["namespace"] = "default"
    pool = manifest(
        "karpenter.sh/v1",
        "NodePool",
        "pool",
        spec={"template": {"metadata": {"labels": {}}, "spec": {"requirements": []}}},
    )
    pods = ["default/web-0", "default/web-1"]
    node = {
        "name": "new",
        "nodePool": "pool",
        "instanceType": "c.large",
        "zone": "zone-a",
        "capacityType": "spot",
        "labels": {},
    }
    wrong = {
        "nodes": [node | {"pods": pods[:planned]}],
        "existing": [],
        "unschedulable": [{"pod": pod, "reason": ""} for pod in pods[planned:]],
    }
    with pytest.raises(Disagreement, match=kind):
        judge(scheduler, Mix(catalog(sold_out=lambda: False), [pool, web, agent]), wrong)
