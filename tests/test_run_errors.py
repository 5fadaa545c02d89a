"""What `tenon run` says when it cannot start."""

import json
import subprocess

import pytest

from cluster import Cluster, free_port


@pytest.fixture
def nowhere(tmp_path):
    """A kubeconfig for a loopback port on which nothing listens."""
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{free_port()}"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    }
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


def fail(tenon, kubeconfig, *arguments, **env):
    listeners = {"BIND_ADDRESS": "127.0.0.1", "HEALTH_PROBE_PORT": "0", "METRICS_PORT": "0"}
    env = {"KUBECONFIG": str(kubeconfig), "PROVIDER": "simulated", **listeners, **env}
    done = subprocess.run([tenon, *arguments], env=env, capture_output=True, text=True, timeout=60, check=False)
    assert "panicked" not in done.stderr
    return done.returncode, done.stderr


@pytest.mark.parametrize("command", [["run"], ["snapshot"], ["plan", "--from-cluster"]])
def test_unreachable_cluster_is_named(tenon, nowhere, command):
    status, error = fail(tenon, nowhere, *command)
    assert status == 1
    assert "cannot reach the cluster at http://127.0.0.1:" in error


def test_missing_kubeconfig_is_named(tenon, tmp_path):
    status, error = fail(tenon, tmp_path / "absent", "run")
    assert status != 0
    assert "absent" in error


def test_bad_catalog_is_named(tenon, nowhere, tmp_path):
    catalog = tmp_path / "types.json"
    catalog.write_text('[{"name": "demo.large", "resources": {"cpu": "2", "memory": "8GB"}}]')
    status, error = fail(tenon, nowhere, "run", INSTANCE_TYPES_FILE_PATH=str(catalog))
    assert status == 2
    assert "types.json" in error
    assert "8GB" in error


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("METRICS_PORT", "abc"),
        ("LOG_LEVEL", "warn"),
        ("FEATURE_GATES", "NodeRepair=maybe"),
        ("BATCH_MAX_DURATION", "1d"),
    ],
)
def test_bad_setting_is_named(tenon, nowhere, name, value):
    status, error = fail(tenon, nowhere, "run", **{name: value})
    assert status == 2
    assert value in error
    assert name.lower().replace("_", "-") in error


@pytest.mark.parametrize("flag", ["--metrics-port=abc", "--enable-profiling=1"])
def test_bad_flag_is_named(tenon, nowhere, flag):
    status, error = fail(tenon, nowhere, "run", flag)
    assert status == 2
    assert all(part in error for part in flag.split("="))


@pytest.mark.parametrize("env", [{"ENABLE_PROFILING": "1"}, {"LOG_LEVEL": ""}, {"CPU_REQUESTS": "0"}])
def test_variable_that_karpenter_accepts_is_accepted(tenon, nowhere, env):
    assert "cannot reach the cluster" in fail(tenon, nowhere, "run", **env)[1]


def test_missing_crds_come_with_the_command_that_installs_them(tenon, tmp_path):
    with Cluster(tmp_path, api_only=True) as cluster:
        status, error = fail(tenon, cluster.kubeconfig, "run")
    assert status == 1
    assert "no CRD for" in error
    assert "tenon crds | kubectl apply -f -" in error
