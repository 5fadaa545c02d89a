"""`/metrics` on a real control plane, and the dashboard, alerts and manual that name its series."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import yaml

from chart import render, values_for
from live import CLAIMS, DAEMON_SETS, DEPLOYMENTS, EVENTS, LEASES, NODES, PODS, POOLS, eventually, pod_spec, workload

ROOT = Path(__file__).resolve().parent.parent
ALERTS = ROOT / "charts/tenon/files/alerts.yaml"
DASHBOARD = ROOT / "charts/tenon/files/dashboard.json"
MANUAL = (ROOT / "docs/metrics.md").read_text()

NAME = r"\b(?:karpenter|tenon|operator|process|leader_election|client_go|controller_runtime)_[a-z_]+"
AWKWARD = 'a"} 1\nfake{b="\\'
# What promtool holds against names that are Karpenter's to choose.
KNOWN_LINT = (
    r'(karpenter|operator)_\w+ non-(counter|histogram and non-summary) metrics should not have "_(total|count)"'
)


def promtool(*arguments, stdin=None):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


class Scrape:
    def __init__(self, tenon):
        status, self.text = tenon.get("/metrics")
        assert status == 200
        self.types = dict(re.findall(r"^# TYPE (\S+) (\S+)$", self.text, re.MULTILINE))
        self.samples = []
        for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", self.text, re.MULTILINE):
            pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
            self.samples.append((name, {key: json.loads(text) for key, text in pairs}, float(value)))

    def series(self, metric, **wanted):
        return [(own, value) for name, own, value in self.samples if name == metric and own.items() >= wanted.items()]

    def sum(self, metric, **wanted):
        return round(sum(value for _, value in self.series(metric, **wanted)), 6)

    def family(self, name):
        return name if name in self.types else re.sub("_(bucket|sum|count)$", "", name)

    def labels(self):
        """The label names of each family that has samples."""
        return {self.family(name): set(labels) - {"le", "quantile"} for name, labels, _ in self.samples}

    def check(self):
        _, complaints = promtool("check", "metrics", stdin=self.text)
        assert [line for line in complaints.splitlines() if line and not re.match(KNOWN_LINT, line)] == []
        assert len({(name, str(sorted(labels.items()))) for name, labels, _ in self.samples}) == len(self.samples)


def scrape_when(tenon, condition, what):
    scrapes = []

    def holds():
        scrapes[:] = [Scrape(tenon)]
        return condition(scrapes[0])

    eventually(holds, what)
    return scrapes[0]


def documented():
    """The type and the fixed labels of each family in the manual's tables."""
    families = {}
    for names, labels in re.findall(r"^\| (`.*?) \|(.*?)\|", MANUAL.split("### Not served")[0], re.MULTILINE):
        for pattern, mark in re.findall(r"`([a-z_{},]+)`( [HS]| \(a gauge\))?", names):
            for parts in itertools.product(*(part.split(",") for part in re.split("[{}]", pattern))):
                if re.fullmatch(NAME, name := "".join(parts)):
                    plain = "counter" if name.endswith("_total") and not mark else "gauge"
                    listed = {label.strip() for label in labels.split(";")[0].split(",")}
                    fixed = {label for label in listed if re.fullmatch("[a-z_]+", label)}
                    families[name] = ({" H": "histogram", " S": "summary"}.get(mark, plain), fixed)
    return families


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [re.sub(r"\$__\w+", "5m", query).replace("$nodepool", ".*") for query in queries]


def alert_rules():
    return yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def reasons(live, kind):
    return {
        event["reason"]
        for event in live.items(f"{EVENTS}?fieldSelector=source%3Dkarpenter,involvedObject.kind%3D{kind}")
    }


def test_every_alert_is_valid_tested_and_in_the_manual():
    for command in [("check", "rules", ALERTS), ("test", "rules", ROOT / "tests/alerts.yaml")]:
        status, output = promtool(*command)
        assert status == 0, output
    cases = [
        case
        for test in yaml.safe_load((ROOT / "tests/alerts.yaml").read_text())["tests"]
        for case in test["alert_rule_test"]
    ]
    alerts = {rule["alert"] for rule in alert_rules()}
    assert (
        alerts
        == {case["alertname"] for case in cases if "exp_alerts" in case}
        == set(re.findall(r"`(Tenon\w+)`", MANUAL))
    )


def test_every_dashboard_query_parses(tmp_path):
    rules = [{"record": f"panel:query:q{index}", "expr": query} for index, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    status, output = promtool("check", "rules", tmp_path / "rules.json")
    assert rules
    assert status == 0, output


def test_the_chart_installs_both_unchanged():
    objects = render(values_for(prometheusRule={"enabled": True}, dashboard={"enabled": True}))
    by_kind = {item["kind"]: item for item in objects if item}
    assert by_kind["PrometheusRule"]["spec"] == yaml.safe_load(ALERTS.read_text())
    assert by_kind["ConfigMap"]["data"] == {"tenon.json": DASHBOARD.read_text()}


def check_running(scrape, node):
    """Three pods of 1 CPU and a DaemonSet's run on one large node, and a fourth is too large for any."""
    general = {"nodepool": "general"}
    assert scrape.sum("karpenter_nodeclaims_created_total", reason="provisioned", min_values_relaxed="false") == 1
    assert scrape.sum("karpenter_nodes_created_total", zone="zone-a", **general) == 1
    assert scrape.sum("karpenter_cluster_state_node_count") == 1
    on_node = {"node_name": node, "managed": "true", "instance_type": "demo.large", "resource_type": "cpu", **general}
    cpus = {"allocatable": 3.9, "system_overhead": 0.1, "total_pod_requests": 3.1, "total_pod_limits": 0.25}
    cpus |= {"total_daemon_requests": 0.1, "total_daemon_limits": 0.25}
    assert {name: scrape.sum(f"karpenter_nodes_{name}", **on_node) for name in cpus} == cpus
    assert scrape.sum("karpenter_pods_state", node=node, phase="Running", ready="true", zone="zone-a", **general) == 4
    assert scrape.sum("karpenter_pods_state", owner="/apis/apps/v1/namespaces/default/daemonsets/agent") == 1
    [(labels, _)] = scrape.series("karpenter_pods_state", scheduled="false")
    assert labels["owner"] == f"/apis/example.com/v1/namespaces/default/things/{AWKWARD}"
    assert [scrape.sum(f"karpenter_nodepools_{name}", resource_type="cpu") for name in ("usage", "limit")] == [4, 100]
    assert scrape.sum("karpenter_nodepools_allowed_disruptions", reason="Drifted", **general) == 1
    assert scrape.sum("operator_nodeclaim_status_condition_transitions_total", type="Ready", status="True") == 1
    assert scrape.sum("operator_node_status_condition_count", name=node, karpenter_kwok_sh_kwoknodeclass="default") == 1
    assert scrape.sum("karpenter_cloudprovider_duration_seconds_count", method="Create") == 1
    assert scrape.sum("client_go_request_duration_seconds_count", verb="CREATE", kind="nodeclaims") == 1
    assert scrape.sum("leader_election_master_status", name="karpenter-leader-election") == 1

    assert scrape.sum("tenon_cost_dollars_per_hour", capacity_type="on-demand", **general) == 0.2
    assert scrape.sum("tenon_pods_waiting", reason="too_large") == scrape.sum("tenon_pods_waiting") == 1
    cost, bound = (scrape.sum(f"tenon_plan_{name}_dollars_per_hour") for name in ("cost", "lower_bound"))
    assert 0.1 < bound <= cost == 0.2
    assert abs(scrape.sum("tenon_plan_gap_ratio") - (cost / bound - 1)) < 1e-4


def check_consolidated(scrape, old):
    replaced = {"decision": "replace", "reason": "underutilized", "consolidation_type": "single"}
    decisions = "karpenter_voluntary_disruption_decisions_total"
    assert scrape.sum(decisions, **replaced) == scrape.sum(decisions) == 1
    assert scrape.sum("karpenter_nodeclaims_created_total", reason="underutilized") == 1
    why = {
        "reason": "underutilized",
        "consolidation_policy": "WhenEmptyOrUnderutilized",
        "termination_mode": "graceful",
    }
    assert scrape.sum("karpenter_nodeclaims_disrupted_total", **why) == 1
    assert scrape.sum("karpenter_nodes_terminated_total") == 1
    assert scrape.sum("karpenter_nodes_termination_duration_seconds", quantile="0.5") >= 4
    assert [scrape.sum(f"tenon_{name}") for name in ("cost_dollars_per_hour", "savings_dollars_per_hour_total")] == [
        0.11,
        0.09,
    ]
    assert f'"{old}"' not in scrape.text


def check_buckets(scrape):
    def bounds(name):
        return sorted({float(labels["le"]) for labels, _ in scrape.series(f"{name}_bucket")} - {float("inf")})

    assert bounds("karpenter_nodeclaims_termination_duration_seconds") == [2**power for power in range(12)]
    assert bounds("karpenter_nodeclaims_instance_termination_duration_seconds") == [2**power for power in range(11)]
    assert bounds("operator_node_termination_duration_seconds") == [2**power for power in range(-1, 14)]
    steps = [*range(5, 51, 5), *range(60, 101, 10), *range(125, 201, 25), *range(250, 501, 50), *range(600, 1001, 100)]
    expected = [
        0.005,
        0.01,
        0.025,
        *(step / 100 for step in steps),
        15,
        20,
        25,
        30,
        40,
        50,
        60,
        120,
        150,
        300,
        450,
        600,
    ]
    assert bounds("karpenter_scheduler_scheduling_duration_seconds") == expected
    assert bounds("karpenter_voluntary_disruption_decision_evaluation_duration_seconds") == expected


def test_series_follow_a_cluster_and_are_those_that_the_manual_dashboard_and_alerts_name(live):
    live.add_pool()
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"limits": {"cpu": "100"}}})
    agent = pod_spec("100m", tolerations=[{"operator": "Exists"}])
    agent["containers"][0]["resources"]["limits"] = {"cpu": "250m"}
    live.cluster.call("POST", DAEMON_SETS, workload("agent", agent))
    tenon = live.start(DISABLE_LEADER_ELECTION="false", BATCH_IDLE_DURATION="1s")
    tenon.await_ready()
    scrape_when(tenon, lambda own: own.sum("karpenter_cluster_state_synced"), "Tenon leads")
    live.cluster.call("POST", DEPLOYMENTS, workload("web", pod_spec("1"), replicas=3))
    owner = {"apiVersion": "example.com/v1", "kind": "Thing", "name": AWKWARD, "uid": "1"}
    live.cluster.call("POST", PODS, {"metadata": {"name": "huge", "ownerReferences": [owner]}, "spec": pod_spec("64")})

    def is_running(own):
        has_started = own.sum("karpenter_pods_startup_duration_seconds_count") == 4
        is_ready = own.sum("operator_nodeclaim_status_condition_count", type="Ready", status="True")
        is_counted = own.sum("karpenter_nodepools_usage", resource_type="nodes")
        return has_started and is_ready and is_counted and own.sum("karpenter_scheduler_unschedulable_pods_count")

    scrapes = [scrape_when(tenon, is_running, "the pods run")]
    [node] = [item["metadata"]["name"] for item in live.items(NODES)]
    check_running(scrapes[0], node)

    # Keys that would repeat a label's name, or make none.
    keys = ["karpenter.kwok.sh/zone", "karpenter.kwok.sh/Resource.Type", "karpenter.kwok.sh/9lives"]
    live.cluster.call("PATCH", f"{NODES}/{node}", {"metadata": {"labels": dict.fromkeys(keys, "odd")}})
    live.cluster.call("DELETE", f"{PODS}/huge")
    live.cluster.call("PATCH", f"{DEPLOYMENTS}/web", {"spec": {"replicas": 1}})
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"disruption": {"consolidateAfter": "0s"}}})
    scrapes.append(
        scrape_when(tenon, lambda own: own.series("operator_node_termination_current_time_seconds"), "it drains")
    )
    assert '"huge"' not in scrapes[-1].text

    def is_gone(own):
        return own.sum("karpenter_nodeclaims_terminated_total") and not own.series("karpenter_pods_state", node=node)

    # Kubernetes would take its time to collect the pods of a node that is gone.
    eventually(lambda: len(live.items(CLAIMS)) == 1, "the old claim is gone")
    live.cluster.call("DELETE", f"{PODS}?fieldSelector=spec.nodeName%3D{node}", {"gracePeriodSeconds": 0})
    scrapes.append(scrape_when(tenon, is_gone, "the old node is gone"))
    check_consolidated(scrapes[-1], node)
    check_buckets(scrapes[-1])

    live.cluster.call("PATCH", f"{POOLS}/general", {"metadata": {"finalizers": ["example.com/hold"]}})
    live.cluster.call("DELETE", f"{POOLS}/general")
    scrapes.append(
        scrape_when(
            tenon, lambda own: own.series("operator_nodepool_termination_current_time_seconds"), "it is deleted"
        )
    )
    live.cluster.call("PATCH", f"{POOLS}/general", {"metadata": {"finalizers": None}})
    scrapes.append(scrape_when(tenon, lambda own: not own.series("karpenter_nodepools_limit"), "the pool is gone"))
    eventually(lambda: "Finalized" in reasons(live, "NodePool"), "its end is announced")
    assert reasons(live, "NodeClaim") >= {"Launched", "Ready", "Finalized", "DisruptionTerminating"}
    [created, _] = tenon.logged("created nodeclaim")
    assert (created["controller"], created["logger"]) == ("nodeclaim.lifecycle", "controller")
    assert "commit" in created
    assert "caller" not in created

    served = {}
    for scrape in scrapes:
        scrape.check()
        served |= scrape.labels()
    manual, types = documented(), scrapes[0].types
    assert {name: kind for name, (kind, _) in manual.items()} == types
    # The simulated cloud has failed nothing.
    assert set(types) - set(served) <= {
        "karpenter_cloudprovider_errors_total",
    }
    assert {name: manual[name][1] - labels for name, labels in served.items() if manual[name][1] - labels} == {}
    queries = " ".join(dashboard_queries() + [rule["expr"] for rule in alert_rules()])
    assert {name for name in re.findall(NAME, queries) if scrapes[0].family(name) not in types} == {
        f"tenon_shadow_{name}_dollars_per_hour" for name in ("actual_cost", "cost", "savings")
    }


def test_a_standby_reports_nothing_that_a_sum_would_count_twice(live):
    held = {"holderIdentity": "karpenter-0", "leaseDurationSeconds": 3600}
    live.cluster.call("POST", LEASES, {"metadata": {"name": "karpenter-leader-election"}, "spec": held})
    live.add_pool()
    live.add_pending("web", 1, "1")
    tenon = live.start(DISABLE_LEADER_ELECTION="false")
    tenon.await_ready()
    scrape = Scrape(tenon)
    scrape.check()
    assert [name for name in scrape.types if re.match("karpenter|operator", name)] == ["karpenter_build_info"]
    assert [value for _, value in scrape.series("leader_election_master_status")] == [0]


def test_without_state_observability_no_object_has_series_or_condition_events(live):
    live.add_pool()
    live.add_pending("web", 1, "1")
    tenon = live.start("--disable-cluster-state-observability", "--log-level=debug", LOG_LEVEL="error")
    live.await_running(1)
    live.await_settled()
    scrape = scrape_when(tenon, lambda own: own.sum("karpenter_nodes_created_total"), "the node is counted")
    dropped = "operator_|karpenter_(pods|nodepools)_|karpenter_nodes_(?!created)"
    assert [name for name in scrape.labels() if re.match(dropped, name)] == []
    assert scrape.sum("tenon_cost_dollars_per_hour") == 0.11
    eventually(lambda: "Nominated" in reasons(live, "Pod"), "other events are sent")
    assert reasons(live, "NodeClaim") | reasons(live, "NodePool") | reasons(live, "Node") == set()
    assert "caller" in tenon.logged("created nodeclaim")[0]
    assert tenon.logged("no effect") == []
