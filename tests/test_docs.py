"""The manual: its links lead somewhere, and its commands run, or at least parse where they need more than CI has."""

import os
import re
import shlex
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest

from cluster import free_port
from live import CLAIMS, NODES, PATIENCE, PODS, eventually

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "bench/README.md"])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# Words that tie a command to a cluster, a cloud or a file of the reader's.
NEEDS_MORE = re.compile(r"--from-cluster|--provider|\$|(-f|--trace|--catalog) (?!examples/)")


def blocks(page):
    return [textwrap.dedent(text) for language, text in FENCED.findall(page.read_text()) if language == "sh"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", FENCED.sub("", page.read_text()))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def commands(page):
    """The arguments of each `tenon` command, wherever it stands in a pipeline."""
    start = r"(?:^(?:\w+=\S+ )*|\| |<\()(?:tenon|cargo run --release --) "
    for block in blocks(page):
        for found in re.finditer(start + r"([^|>)\n]*)", block.replace("\\\n", ""), re.MULTILINE):
            yield shlex.split(found[1], comments=True)


def is_self_contained(words):
    has_input = words[0] in ("catalog", "completions", "crds", "--version") or "-f" in words
    return has_input and not NEEDS_MORE.search(" ".join(words))


SHOWN = sorted({tuple(words) for page in PAGES for words in commands(page)})


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/*.md")) - {target for target, _ in links(index)} == {index}


def test_the_reference_lists_every_command(tenon):
    usage = subprocess.run([tenon, "--help"], capture_output=True, text=True, check=True).stdout
    offered = set(re.findall(r"^  ([a-z][\w-]+)  ", usage, re.MULTILINE)) - {"help"}
    table = (ROOT / "docs/reference.md").read_text().split("## Commands")[1].split("##")[0]
    assert set(re.findall(r"^\| \[?`([\w-]+)`", table, re.MULTILINE)) == offered


@pytest.mark.parametrize("words", SHOWN, ids=" ".join)
def test_command_is_accepted(tenon, checkout, words):
    # What comes before --help is parsed, and nothing is run.
    arguments = words if is_self_contained(words) else [*words, "--help"]
    done = subprocess.run([tenon, *arguments], cwd=checkout, env={}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout


def test_first_run(tenon, cluster, checkout):
    *_, start, watch, shrink, clean_up = blocks(ROOT / "docs/getting-started.md")
    page = free_port()
    ports = {"METRICS_PORT": free_port(), "HEALTH_PROBE_PORT": free_port(), "PAGE_PORT": page}
    env = {name: str(port) for name, port in ports.items()} | {"BIND_ADDRESS": "127.0.0.1", "HOME": str(checkout)}
    env |= {"PATH": f"{tenon.parent}:{os.environ['PATH']}", "KUBECONFIG": str(cluster.kubeconfig)}

    def follow(script):
        script = script.replace("tenon top", f"tenon top --url http://127.0.0.1:{page}")
        shell = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.check_output(shell, cwd=checkout, env=env, text=True, timeout=PATIENCE)

    *prepare, run = start.splitlines()
    follow("\n".join(prepare))
    running = cluster.spawn("tenon", ["bash", "-c", f"exec {run}"], env)
    shown = follow(watch)
    first = {node["metadata"]["name"] for node in cluster.items(NODES)}
    assert first
    assert all(name in shown for name in first)

    assert "Nominated" in follow(shrink)
    eventually(lambda: len(cluster.items(NODES)) < len(first), "a node is removed")
    eventually(lambda: [pod["status"]["phase"] for pod in cluster.items(PODS)] == ["Running"] * 4, "four pods run")

    follow(clean_up)
    assert cluster.items(CLAIMS) == cluster.items(NODES) == []
    running.send_signal(signal.SIGINT)
    assert running.wait(PATIENCE) == 0
    assert "--leader-election-namespace" in (cluster.dir / "tenon.log").read_text()
