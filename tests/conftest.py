import os
from pathlib import Path

import pytest

from cluster import Cluster
from live import control_plane

pytest_plugins = ["aws_rig.fixtures", "browser"]

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    group = parser.getgroup("differential test")
    group.addoption("--mixes", type=int, default=30, help="how many random mixes to run")
    group.addoption("--first-seed", type=int, default=1, help="the seed of the first mix")
    group.addoption("--shrink", action="store_true", help="cut each failing mix down to what makes it fail")


@pytest.fixture
def cluster(tmp_path_factory):
    """A fresh control plane without CRDs or nodes. Its logs stay in `cluster.dir`."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        print(f"the control plane's logs are in {running.dir}")
        yield running


@pytest.fixture(scope="session")
def tenon():
    """The path of the binary under test."""
    path = Path(os.environ.get("TENON_BIN") or ROOT / "target/debug/tenon").resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run `cargo build`, or set TENON_BIN", pytrace=False)
    return path


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party CRDs, samples and data that the repository does not carry."""
    named = os.environ.get("TENON_SHARED")
    path = Path(named or ROOT.parent / "shared").resolve()
    if (path / "data").is_dir():
        return path
    if named:
        pytest.fail(f"TENON_SHARED is {named}, which has no data folder", pytrace=False)
    pytest.skip("needs the shared folder: set TENON_SHARED, or put it at ../shared")


@pytest.fixture(scope="module")
def live_module(tmp_path_factory, tenon):
    with control_plane(tmp_path_factory.mktemp("cluster"), tenon) as running:
        yield running


@pytest.fixture
def live(live_module):
    """An empty cluster with Tenon's CRDs and kubelets. A module's tests share it: it is slow to start."""
    yield live_module
    live_module.reset()
