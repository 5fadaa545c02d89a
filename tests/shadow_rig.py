"""Runs `tenon run --shadow` as the chart's read-only account, and checks from the audit log that it only read."""

import signal


class Shadow:
    def __init__(self, live, start, provider="simulated", **env):
        """`start` starts a Tenon for the provider, given its variables."""
        self.live = live
        kubeconfig = live.accounts.kubeconfig_for([], {"SHADOW": "true", "PROVIDER": provider})
        name, namespace, _ = kubeconfig.name.split(".")
        self.user = f"system:serviceaccount:{namespace}:{name}"
        own = {"SHADOW": "true", "KUBECONFIG": str(kubeconfig), "DISABLE_LEADER_ELECTION": "false"}
        self.tenon = start(**own, **env)

    def said(self, message, *fields):
        """These fields of each log line with the message."""
        return [[line[field] for field in fields] for line in self.tenon.logged(message)]

    def stop_and_check_that_it_only_read(self):
        assert self.tenon.stop(signal.SIGTERM) == 0
        requests = [one for one in self.live.cluster.audited() if one["user"]["username"] == self.user]
        assert {one["verb"] for one in requests} == {"get", "list", "watch"}
        resources = {one.get("objectRef", {}).get("resource") for one in requests}
        assert {"nodeclaims", "nodes", "pods"} <= resources
        assert "leases" not in resources
        # Nor did any write get as far as the clients that would refuse it.
        assert "not sent" not in self.tenon.log.read_text()
