"""`tenon run --shadow` beside an autoscaler that acts: a Tenon that knows only the larger machine."""

import json
import re
import subprocess

import pytest

from live import CATALOG, LEASES, NODES, POOLS, eventually
from shadow_rig import Shadow


def gauges(tenon):
    found = re.findall(r"^(tenon_(?:shadow_\w+|leader)) (\S+)$", tenon.get("/metrics")[1], re.MULTILINE)
    return {name.removeprefix("tenon_").removeprefix("shadow_"): float(value) for name, value in found}


def test_it_reports_what_it_would_buy_and_remove_and_only_reads(live):
    only_large = live.cluster.dir / "only-large.json"
    only_large.write_text(json.dumps(CATALOG[1:]))
    live.add_pool()
    live.start(INSTANCE_TYPES_FILE_PATH=str(only_large), DISABLE_LEADER_ELECTION="false")
    shadow = Shadow(live, live.start, BATCH_MAX_DURATION="1s", LOG_LEVEL="debug")
    eventually(lambda: shadow.said("compared cost", "actual-nodes") == [["0"]], "the empty cluster is reviewed")
    eventually(lambda: live.items(LEASES), "the other has the Lease")

    live.kubelets.working.clear()
    live.add_pending("web", 1, "1")
    live.add_pending("huge", 1, "64")
    eventually(lambda: shadow.said("would buy"), "the pod is planned for")
    live.kubelets.working.set()
    eventually(lambda: shadow.said("compared purchases"), "the purchases are compared")
    assert shadow.said("would buy", "offerings") == [["1 x demo.small/zone-a/on-demand"]]
    assert shadow.said("compared purchases", "pods", "actual-cost", "estimated-cost") == [["1", "0.2000", "0.1100"]]
    assert shadow.said("would not schedule", "pods") == [[f"default/{live.pods('huge')[0]['metadata']['name']}"]]

    eventually(lambda: gauges(shadow.tenon)["actual_cost_dollars_per_hour"] == 0.2, "the node is on the bill")
    assert gauges(shadow.tenon)["savings_dollars_per_hour"] == 0
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"disruption": {"consolidateAfter": "0s"}}})
    eventually(lambda: shadow.said("would remove"), "the node is found too large")
    (node,) = [node["metadata"]["name"] for node in live.items(NODES)]
    assert shadow.said("would remove", "nodes", "reason", "estimated-savings") == [[node, "underutilized", "0.0900"]]
    expected = {
        "actual_cost_dollars_per_hour": 0.2,
        "cost_dollars_per_hour": 0.11,
        "savings_dollars_per_hour": 0.09,
        "actual_purchases_dollars_per_hour_total": 0.2,
        "purchases_dollars_per_hour_total": 0.11,
        "leader": 0,
    }
    assert {name: gauges(shadow.tenon)[name] for name in expected} == expected
    shadow.stop_and_check_that_it_only_read()


@pytest.mark.parametrize("flag", ["--fake-kubelet", "--instance-groups", "--scenario=none.yaml", "--kaito-only"])
def test_an_option_that_would_act_is_refused(tenon, tmp_path, flag):
    command = [tenon, "run", "--provider=simulated", "--shadow", f"--kubeconfig={tmp_path}/none", flag]
    done = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert flag.partition("=")[0] in done.stderr
    assert "cannot go with --shadow" in done.stderr
