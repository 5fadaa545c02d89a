"""Two replicas and one Lease: what a standby does, and what a leader stops doing."""

import contextlib
import json
import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aws_rig.fixtures import want_node
from live import CLAIMS, LEASES, NODES, PATIENCE, PODS, POOLS, conditions, eventually

LEASE = f"{LEASES}/karpenter-leader-election"
ELECTED = {"DISABLE_LEADER_ELECTION": "false", "LEADER_ELECTION_NAMESPACE": "default"}
RENEW_DEADLINE = 10
VALIDATION_DELAY = 15
ALL_PODS = "/api/v1/pods"


class Audit:
    """What Tenon asks of the API server from now on."""

    def __init__(self, cluster):
        self.cluster, self.earlier = cluster, len(cluster.audited())

    def requests(self):
        events = [
            one for one in self.cluster.audited()[self.earlier :] if one.get("userAgent", "").startswith("tenon/")
        ]
        return [(one["verb"], one.get("objectRef", {}).get("resource")) for one in events]

    def writes(self):
        return {request for request in self.requests() if request[0] not in ("get", "list", "watch")}

    def await_bids(self, count):
        """Bids are two seconds apart, so this also gives Tenon time to do what it should not."""
        wanted = self.requests().count(("get", "leases")) + count
        eventually(lambda: self.requests().count(("get", "leases")) >= wanted, "Tenon has looked at the Lease")


def hold_lease(live):
    spec = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
    live.cluster.call("POST", LEASES, {"metadata": {"name": "karpenter-leader-election"}, "spec": spec})


def free_lease(live):
    live.cluster.call("PATCH", LEASE, {"spec": {"holderIdentity": ""}})


@contextlib.contextmanager
def lagging_server(live, directory, collections, relists=None):
    """A kubeconfig whose first watches of `collections` never bring an event. Their later lists wait for `relists`."""
    stalled, ended = set(), threading.Event()

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            collection, _, query = self.path.partition("?")
            if relists and self.command == "GET" and collection in stalled:
                relists.wait()
            if "watch=1" in query and collection in collections - stalled:
                stalled.add(collection)
                self.send_response(200)
                self.end_headers()
                return ended.wait()
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {
                "Authorization": f"Bearer {live.cluster.token}",
                "Content-Type": self.headers["Content-Type"] or "",
            }
            with contextlib.suppress(OSError), contextlib.closing(live.cluster._connect()) as server:
                server.request(self.command, self.path, body, headers)
                reply = server.getresponse()
                self.send_response(reply.status)
                self.end_headers()
                while chunk := reply.read1():
                    self.wfile.write(chunk)

        do_POST = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        config = json.loads(live.cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{relay.server_port}"}
        (directory / "kubeconfig").write_text(json.dumps(config))
        try:
            yield directory / "kubeconfig", stalled
        finally:
            ended.set()
            if relists:
                relists.set()
            relay.shutdown()


def test_a_warm_standby_reads_the_cluster_and_sends_nothing_to_it_or_the_cloud(site):
    live, audit = site.live, Audit(site.cluster)
    hold_lease(live)
    tenon = want_node(site, env=ELECTED | {"INTERRUPTION_QUEUE": "demo"})
    tenon.await_ready()
    metrics = tenon.get("/metrics")[1]
    assert "\ntenon_control_loop_up 1\n" in metrics and "\ntenon_leader 0\n" in metrics
    # A leader would answer this with an event.
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"template": {"spec": {"expireAfter": "9999999h"}}}})
    eventually(lambda: "9999999h" in tenon.log.read_text(), "the standby has seen the pool change")
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"template": {"spec": {"expireAfter": "Never"}}}})
    audit.await_bids(2)
    assert {("watch", "pods"), ("watch", "nodeclaims")} <= set(audit.requests())
    assert (audit.writes(), site.gateway.calls) == (set(), [])

    audit = Audit(site.cluster)
    free_lease(live)
    live.await_running(1)
    assert {("patch", "leases"), ("create", "nodeclaims")} <= audit.writes()
    assert site.gateway.sent("ReceiveMessage")


def test_a_cold_standby_is_ready_and_watches_nothing(live):
    audit = Audit(live.cluster)
    hold_lease(live)
    live.add_pool()
    live.add_pending("web", 1, "1")
    live.start("--disable-controller-warmup=true", **ELECTED).await_ready()
    audit.await_bids(1)
    assert {verb for verb, _ in audit.requests()} <= {"get", "list"}
    free_lease(live)
    live.await_running(1)


def test_a_standby_whose_watches_lag_does_not_buy_the_last_leaders_node_again(live, tmp_path):
    live.add_pool(delay="1h")
    leader = live.start(**ELECTED)
    eventually(lambda: leader.logged("became leader"), "the first replica leads")
    with lagging_server(live, tmp_path, {CLAIMS, NODES}) as (kubeconfig, stalled):
        standby = live.start(f"--kubeconfig={kubeconfig}", NO_PROXY="127.0.0.1", **ELECTED)
        eventually(lambda: stalled == {CLAIMS, NODES}, "the standby's watches have stalled")
        live.add_pending("web", 1, "3")
        eventually(lambda: leader.logged("launched nodeclaim"), "a node boots for the pod")
        assert leader.stop() == 0
        # This pod needs a node of its own, which shows that the new leader has planned.
        live.add_pending("late", 1, "3")
        eventually(lambda: "default/late-" in json.dumps(live.items(CLAIMS)), "the new leader has bought a node")
        assert standby.stop() == 0
        assert len(live.items(CLAIMS)) == 2


def test_a_new_leader_removes_no_node_before_it_has_listed_the_pods(live, tmp_path):
    live.add_pool()
    leader, relists = live.start(**ELECTED), threading.Event()
    eventually(lambda: leader.logged("became leader"), "the first replica leads")
    with lagging_server(live, tmp_path, {ALL_PODS}, relists) as (kubeconfig, stalled):
        standby = live.start(f"--kubeconfig={kubeconfig}", NO_PROXY="127.0.0.1", **ELECTED)
        eventually(lambda: stalled, "the standby's watch has stalled")
        live.add_pending("web", 1, "3")
        live.await_running(1)
        assert leader.stop() == 0
        live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"disruption": {"consolidateAfter": "0s"}}})
        # The new leader is at work, and to its eyes the node is empty.
        eventually(lambda: "Consolidatable" in conditions(live.items(CLAIMS)[0]), "the new leader has seen the pool")
        time.sleep(VALIDATION_DELAY + 2)
        relists.set()
        eventually(lambda: "karpenter_pods_state{" in standby.get("/metrics")[1], "it has seen the pod")
        assert not standby.logged("disrupting node")
        assert [pod["status"]["phase"] for pod in live.items(PODS)] == ["Running"]


def test_a_leader_that_is_stopped_in_mid_launch_records_its_instance(site):
    asked, stopping = threading.Event(), threading.Event()

    def answer_once_stopping(handler, parameters):
        asked.set()
        stopping.wait(PATIENCE)
        return handler(**parameters)

    site.gateway.faults["CreateFleet"] = [answer_once_stopping]
    tenon = want_node(site, env=ELECTED)
    assert asked.wait(PATIENCE)
    tenon.process.terminate()
    eventually(lambda: tenon.logged("shutting down"), "Tenon has the signal")
    stopping.set()
    assert tenon.process.wait(PATIENCE) == 0
    assert [conditions(claim).get("Launched") for claim in site.live.items(CLAIMS)] == ["True"]


def test_a_leader_that_wakes_from_a_pause_in_mid_launch_sends_nothing_more(site):
    asked, paused = threading.Event(), threading.Event()

    def answer_once_paused(handler, parameters):
        asked.set()
        paused.wait(PATIENCE)
        return handler(**parameters)

    site.gateway.faults["CreateFleet"] = [answer_once_paused]
    # The reply will be a shortage, on which a leader sends another fleet.
    site.gateway.fake.refusal = lambda override, target: "InsufficientInstanceCapacity"
    tenon = want_node(site, env=ELECTED | {"INTERRUPTION_QUEUE": "demo"})
    assert asked.wait(PATIENCE)
    tenon.process.send_signal(signal.SIGSTOP)
    paused.set()
    time.sleep(RENEW_DEADLINE)
    audit, calls = Audit(site.cluster), len(site.gateway.calls)
    tenon.process.send_signal(signal.SIGCONT)
    assert tenon.process.wait(PATIENCE) == 1
    assert "lost the leader election" in tenon.log.read_text()
    assert (audit.writes(), site.gateway.calls[calls:]) == (set(), [])


def test_a_leader_that_is_stuck_fails_its_probe_and_makes_way(live, tmp_path):
    os.mkfifo(log := tmp_path / "log")
    with open(log, "r+b", buffering=0) as pipe:
        live.add_pool()
        stuck = live.start(f"--log-output-paths=stdout,{log}", **ELECTED)
        eventually(lambda: stuck.logged("became leader"), "the first replica leads")
        standby = live.start(**ELECTED)
        assert stuck.get("/healthz") == (200, "ok")
        # Nobody reads the pipe, so the next line that is logged blocks.
        os.set_blocking(pipe.fileno(), False)
        while pipe.write(b"x"):
            pass
        live.add_pending("web", 1, "1")
        eventually(lambda: stuck.get("/healthz") == (503, "the control loop is stuck"), "the probe fails")
        eventually(lambda: standby.logged("became leader"), "the standby leads")
        live.await_running(1)
