#!/usr/bin/env python3
"""Runs two replicas of Tenon through churn on a real control plane, and prints what it found, as JSON.

Each round resizes the workloads at random, with consolidation on. In the first part of the run each round also kills,
stops or pauses the leader, or restarts the API server. The rest leaves both replicas alone, to measure their growth.
Exit status 1 means that something was launched twice, leaked, grew, crashed or never settled.
"""

import argparse
import json
import random
import signal
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from churn_rig import NODES, PODS, Cloud, Launch, Replica, Replicas, Sample
from cluster import Cluster, Object, wait_until
from inputs import positive

CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
CLASSES = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
POOLS = "/apis/karpenter.sh/v1/nodepools"

SHARED_WORKLOADS = {"tiny": "100m", "small": "300m", "medium": "700m", "large": "1200m"}
MOST_REPLICAS = 16
# The name of a pool and of its workload, each of whose pods takes a node. So the right number of launches is known.
SOLO = "solo"
FAULTS = ["kill", "terminate", "restart-api-server", "pause"]
FAULTY_SHARE = 0.45
# Longer than the Lease lasts.
PAUSE_SECONDS = 20
PATIENCE_SECONDS = 300

# Growth is judged on a process that kept one role this long, leaving out its first minutes.
JUDGED_MINUTES, WARM_UP_MINUTES = 20, 3
MOST_GROWTH = {"mib": 2.0, "files": 4, "threads": 2}


def launched_twice(launches: Iterable[Launch]) -> list[str]:
    counts = Counter(launch.claim for launch in launches)
    return [f"claim {claim} got {count} instances" for claim, count in counts.items() if count > 1]


def growth(samples: list[Sample]) -> Object | None:
    """The median of each figure in the first and the last quarter, or None if the samples span too little time."""
    if not samples or samples[-1].seconds - samples[0].seconds < JUDGED_MINUTES * 60:
        return None
    warm = [sample for sample in samples if sample.seconds - samples[0].seconds >= WARM_UP_MINUTES * 60]
    quarters = warm[: len(warm) // 4], warm[-(len(warm) // 4) :]
    ends = {
        figure: [round(statistics.median(getattr(sample, figure) for sample in part), 1) for part in quarters]
        for figure in MOST_GROWTH
    }
    slope = statistics.linear_regression([one.seconds / 3600 for one in warm], [one.mib for one in warm]).slope
    grown = [figure for figure, (first, last) in ends.items() if last - first > MOST_GROWTH[figure]]
    minutes = round((samples[-1].seconds - samples[0].seconds) / 60, 1)
    return {"minutes": minutes, **ends, "mibPerHour": round(slope, 1), "grown": grown}


def leftovers(claims: list[Object], nodes: list[Object], instances: set[str]) -> list[str]:
    """How a cluster at rest differs from one claim, one untainted node and one instance for each machine."""
    claimed = {claim.get("status", {}).get("providerID", "").rpartition("/")[2]: claim for claim in claims}
    names = {node["metadata"]["name"] for node in nodes}
    found = [f"instance {name} has no claim" for name in instances - claimed.keys()]
    found += [f"node {name} has no instance" for name in names - instances]
    found += [f"claim {own['metadata']['name']} has no node" for name, own in claimed.items() if name not in names]
    found += [
        f"node {n['metadata']['name']} has the taint {t['key']}" for n in nodes for t in n["spec"].get("taints", [])
    ]
    metas = [item["metadata"] for item in claims + nodes]
    return found + [f"{meta['name']} is held by a finalizer" for meta in metas if "deletionTimestamp" in meta]


def pool(name: str, policy: str, instance_types: list[str]) -> Object:
    wanted = {"karpenter.sh/capacity-type": ["on-demand"], "node.kubernetes.io/instance-type": instance_types}
    template = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [{"key": key, "operator": "In", "values": values} for key, values in wanted.items()],
    }
    disruption = {"consolidationPolicy": policy, "consolidateAfter": "5s", "budgets": [{"nodes": "100%"}]}
    spec = {"template": {"spec": template}, "disruption": disruption}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}


def deployment(name: str, cpu: str, pool_name: str) -> Object:
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    # With no grace period, the API server removes a deleted pod without its kubelet.
    spec = {
        "containers": [container],
        "nodeSelector": {"karpenter.sh/nodepool": pool_name},
        "terminationGracePeriodSeconds": 0,
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    return {
        "metadata": {"name": name},
        "spec": {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


class Churn:
    def __init__(self, cluster: Cluster, cloud: Cloud, replicas: Replicas, seed: int) -> None:
        self.cluster, self.cloud, self.replicas = cluster, cloud, replicas
        self.random = random.Random(seed)
        self.sizes: dict[str, int] = {}
        self.rounds = 0
        self.faults: Counter[str] = Counter()
        self.failures: list[str] = []

    def install(self) -> None:
        spec = {
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "instanceProfile": "nodes",
            "securityGroupSelectorTerms": [{"name": "group-1"}],
            "subnetSelectorTerms": [{"tags": {"for": "nodes"}}],
        }
        envelope = {"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}}
        self.cluster.call("POST", CLASSES, envelope | {"spec": spec})
        self.cluster.call("POST", POOLS, pool("shared", "WhenEmptyOrUnderutilized", ["m5.large", "m5.xlarge"]))
        self.cluster.call("POST", POOLS, pool(SOLO, "WhenEmpty", ["m5.large"]))
        self.cluster.call("POST", DEPLOYMENTS, deployment(SOLO, "1500m", SOLO))
        for name, cpu in SHARED_WORKLOADS.items():
            self.cluster.call("POST", DEPLOYMENTS, deployment(name, cpu, "shared"))

    def scale(self, sizes: dict[str, int]) -> None:
        self.sizes |= sizes
        for name, replicas in sizes.items():
            self.cluster.call("PATCH", f"{DEPLOYMENTS}/{name}", {"spec": {"replicas": replicas}})

    def await_none(self, problems: Callable[[], list[str]]) -> None:
        if not wait_until(lambda: not problems(), PATIENCE_SECONDS, interval=2) and (left := problems()):
            raise RuntimeError(f"still after {PATIENCE_SECONDS} s: {'; '.join(left[:10])}")

    def pods_astray(self) -> list[str]:
        running = Counter(
            pod["metadata"]["labels"]["app"] for pod in self.cluster.items(PODS) if pod["status"]["phase"] == "Running"
        )
        return [
            f"{name} runs {running[name]} of {size} pods" for name, size in self.sizes.items() if running[name] != size
        ]

    def solo_instances(self) -> set[str]:
        return {name for name, launch in list(self.cloud.launches.items()) if launch.pool == SOLO}

    def leftovers(self) -> list[str]:
        return leftovers(self.cluster.items(CLAIMS), self.cluster.items(NODES), self.cloud.running())

    def remains(self, *paths: str) -> list[str]:
        return [f"{item['metadata']['name']} is left" for path in paths for item in self.cluster.items(path)]

    def leader(self) -> Replica:
        found: list[Replica | None] = [None]

        def is_found() -> bool:
            found[0] = self.replicas.leader()
            return found[0] is not None

        wait_until(is_found, PATIENCE_SECONDS, interval=1)
        if found[0] is None:
            raise RuntimeError("no replica holds the Lease")
        return found[0]

    def strike(self, fault: str) -> None:
        self.faults[fault] += 1
        if fault == "restart-api-server":
            return self.cluster.restart_api_server()
        leader = self.leader()
        if fault == "pause":
            leader.process.send_signal(signal.SIGSTOP)
            time.sleep(PAUSE_SECONDS)
            leader.process.send_signal(signal.SIGCONT)
        else:
            leader.expected.add(-signal.SIGKILL if fault == "kill" else 0)
            leader.process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
        self.await_none(lambda: [f"{leader.name} outlived a {fault}"] if leader.process.poll() is None else [])

    def round(self, fault: str | None) -> None:
        """A fault falls into the seconds in which claims are made and launched, or into those of the drains."""
        self.rounds += 1
        earlier, wanted = self.solo_instances(), self.random.randint(2, 5)
        strikes_launch = self.random.random() < 0.7
        self.scale({name: self.random.randint(0, MOST_REPLICAS) for name in SHARED_WORKLOADS} | {SOLO: wanted})
        if fault and strikes_launch:
            time.sleep(self.random.uniform(0.5, 4))
            self.strike(fault)
        self.await_none(self.pods_astray)
        self.scale({SOLO: 0})
        solo_claims = f"{CLAIMS}?labelSelector=karpenter.sh/nodepool%3D{SOLO}"
        if fault and not strikes_launch:
            wait_until(
                lambda: any("deletionTimestamp" in one["metadata"] for one in self.cluster.items(solo_claims)),
                PATIENCE_SECONDS,
                1,
            )
            self.strike(fault)
        self.await_none(lambda: self.remains(solo_claims))
        if (bought := len(self.solo_instances() - earlier)) != wanted:
            self.failures.append(f"round {self.rounds}: {bought} instances were launched for {wanted} pods of {SOLO}")
        print(
            f"round {self.rounds}, {fault or 'no fault'}: {len(self.cloud.launches)} launches so far", file=sys.stderr
        )

    def run(self, minutes: int) -> None:
        self.install()
        start = time.monotonic()
        while (share := (time.monotonic() - start) / (minutes * 60)) < 1:
            self.round(FAULTS[self.rounds % len(FAULTS)] if share < FAULTY_SHARE else None)
        # The standby that has waited longest must be fit to lead.
        self.round("kill")
        self.await_none(lambda: self.pods_astray() + self.leftovers())
        self.scale(dict.fromkeys(self.sizes, 0))
        self.await_none(lambda: self.remains(CLAIMS, NODES) + self.leftovers())
        for path in (POOLS, CLASSES):
            self.cluster.call("DELETE", path)
        self.await_none(
            lambda: (
                self.remains(POOLS, CLASSES) + [f"template {name} is left" for name in list(self.cloud.ec2.templates)]
            )
        )

    def result(self, minutes: int) -> Object:
        failures = self.failures + launched_twice(self.cloud.launches.values()) + self.cloud.gateway.violations[:3]
        failures += filter(None, (replica.crash() for replica in self.replicas.all))
        judged = [
            {"replica": replica.name, "role": role, **found}
            for replica in self.replicas.all
            for role, samples in replica.samples.items()
            if (found := growth(samples))
        ]
        failures += [
            f"{one['replica']} grew as {one['role']}: {', '.join(one['grown'])}" for one in judged if one["grown"]
        ]
        unjudged = [role for role in ("leader", "standby") if all(one["role"] != role for one in judged)]
        if minutes * (1 - FAULTY_SHARE) >= JUDGED_MINUTES + WARM_UP_MINUTES:
            failures += [
                f"no {role} lasted the {JUDGED_MINUTES} minutes that it takes to judge its growth" for role in unjudged
            ]
        return {
            "minutes": minutes,
            "rounds": self.rounds,
            "faults": dict(self.faults),
            "processes": len(self.replicas.all),
            "instancesLaunched": len(self.cloud.launches),
            "growth": judged,
            "growthNotJudged": unjudged,
            "failures": failures,
            "logs": str(self.cluster.dir),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", type=Path, default=Path("target/release/tenon"), help="the binary")
    parser.add_argument("--minutes", type=positive, default=60, help="the last rounds and the checks add a few")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if not args.tenon.is_file():
        parser.error(f"{args.tenon} does not exist: build it, or pass --tenon")
    with Cluster() as cluster:
        print(f"the logs are in {cluster.dir}", file=sys.stderr)
        cluster.install_crds()
        cloud = Cloud(cluster)
        churn = Churn(cluster, cloud, Replicas(cluster, args.tenon.resolve(), cloud.gateway.environment()), args.seed)
        try:
            churn.run(args.minutes)
        except (OSError, RuntimeError) as error:
            churn.failures.append(f"round {churn.rounds}: {error}")
        finally:
            churn.replicas.close()
            cloud.loop.stop()
    result = churn.result(args.minutes)
    print(json.dumps(result, indent=2))
    sys.exit(1 if result["failures"] else 0)


if __name__ == "__main__":
    main()
