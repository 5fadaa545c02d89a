"""The live page in headless Chromium, and `tenon top` in a pseudo-terminal, on a real control plane."""

import http.client
import json
import secrets
import signal
import socket
import subprocess
import unicodedata

import pytest
from playwright.sync_api import expect

from cluster import free_port
from live import CATALOG, DEPLOYMENTS, NODES, PATIENCE, PODS, POOLS, eventually, instance_type, pod_spec
from terminal import Terminal

MARKUP = """</td>"'><img src=x onerror=alert(1)>&amp;"""
CONTROLS = "\x1b]0;title\x07\x9b2J\r\n"
STATUS = "/api/v1/status"

expect.set_options(timeout=PATIENCE * 1000)


def start(live, *arguments, port=None, **env):
    port = port or free_port()
    tenon = live.start(*arguments, PAGE_PORT=str(port), **env)
    tenon.page_port, tenon.url = port, f"http://127.0.0.1:{port}/"
    eventually(lambda: tenon.logged("serving the live page"), "the page is served")
    return tenon


def ask(tenon, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", tenon.page_port)
    connection.request(method, path, headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.headers, reply.read().decode()


def top(live, tenon, *arguments):
    return live.command("top", "--url", tenon.url, *arguments)


def add_nodes(live, names):
    """Nodes that are not Tenon's, and take no pod."""
    for name in names:
        node = {"metadata": {"name": name}, "status": {"allocatable": {"cpu": "2", "memory": "4Gi", "pods": "0"}}}
        live.cluster.call("POST", NODES, node)


@pytest.fixture
def visit(browser):
    """Opens pages. The test fails if one asks for anything elsewhere, breaks its policy or raises an error."""
    faults, pages = [], []

    def visit(url, query="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        # Chromium logs each request that a stopped Tenon does not answer.
        page.on("console", lambda message: "net::ERR_" in message.text or faults.append(message.text))
        for event in ["pageerror", "dialog"]:
            page.on(event, lambda fault: faults.append(fault))
        page.goto(url + query)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def test_the_page_follows_a_scale_up_and_agrees_with_the_json_and_top(live, visit):
    live.add_pool()
    live.add_pending("web", 3, "1")
    live.add_pending("huge", 2, "100")
    live.kubelets.working.clear()
    tenon = start(live)
    page = visit(tenon.url)
    expect(page.locator("#pending .tag")).to_have_text(["too large", "node starting"])
    stuck = page.locator("#pending tbody tr").first.locator("td").all_inner_texts()
    assert stuck[:3] == ["Deployment/huge\ndefault", "2", "100 CPU"]
    assert "needs 100 CPUs; the largest type in NodePool general has 4" in stuck[-1]

    live.kubelets.working.set()
    expect(page.locator("#nodes .tag")).to_have_text(["ready"])
    expect(page.locator("#pending .tag")).to_have_text(["too large"])
    headline = "1 node at $0.200 an hour; 2 pods cannot get a node"
    expect(page.locator("h1")).to_have_text(headline)
    for text in ["demo.large", "on-demand · zone-a", "$0.2000", "77%", "its NodePool has consolidateAfter: Never"]:
        assert text in page.locator("#nodes tbody").inner_text()
    for text in ["buy", "demo.large", "+$0.2000", "3 pods"]:
        assert text in page.locator("#decisions tbody").inner_text()

    overview = json.loads(top(live, tenon, "-o", "json"))["overview"]
    assert overview == json.loads(ask(tenon, STATUS)[2])["overview"]
    (node,) = overview["nodes"]["items"]
    assert (node["name"], node["pricePerHour"]) == (live.items(NODES)[0]["metadata"]["name"], 0.2)
    assert node["cpu"] == {"requested": 3000, "allocatable": 3900}
    assert overview["waiting"] == [{"reason": "too_large", "pods": 2}]
    assert top(live, tenon).splitlines()[1] == headline

    for scheme, sign in [("light", 1), ("dark", -1)]:
        phone = visit(tenon.url, color_scheme=scheme, viewport={"width": 390, "height": 800})
        red = "style => Number(getComputedStyle(document.body)[style].match(/\\d+/)[0])"
        assert sign * (phone.evaluate(red, "backgroundColor") - phone.evaluate(red, "color")) > 180
        overflows = "all => all.filter(box => box.scrollWidth > box.clientWidth).length"
        assert phone.locator("html, .scroll").evaluate_all(overflows) == 0
    assert visit(tenon.url, java_script_enabled=False).locator("h1").inner_text() == headline


def test_the_page_keeps_the_readers_place_and_says_when_contact_is_lost(live, visit):
    add_nodes(live, [f"own-{number}" for number in range(10, 50)])
    tenon = start(live)
    page = visit(tenon.url, viewport={"width": 1200, "height": 700})
    rows = page.locator("#nodes tbody tr")
    expect(rows).to_have_count(40)
    page.get_by_label("Order").select_option("name")
    page.get_by_label("Filter").fill("OWN-")
    expect(page.locator("#decisions")).to_contain_text("Nothing matches the filter")
    row = page.locator('[id="nodes:own-30"]')
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    row.evaluate("row => getSelection().selectAllChildren(row.cells[1])")
    place = "row => [Math.round(row.getBoundingClientRect().top), String(getSelection()), document.activeElement.name]"
    before = row.evaluate(place)

    add_nodes(live, ["own-01", "own-02", "other"])
    expect(rows).to_have_count(42)
    assert row.evaluate(place) == before
    assert page.url.endswith("?filter=OWN-&sort=name")

    tenon.stop(signal.SIGKILL)
    expect(page.get_by_role("alert")).to_contain_text("Lost contact with Tenon")
    assert rows.count() == 42
    start(live, port=tenon.page_port)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(rows).to_have_count(42)
    assert page.get_by_label("Filter").input_value() == "OWN-"


def test_what_users_write_stays_text_on_the_page_and_in_the_terminal(live, visit, tmp_path):
    hostile = MARKUP + CONTROLS
    catalog = tmp_path / "catalog.json"
    catalog.write_text(json.dumps([*CATALOG, {**instance_type(hostile, 64, 3), "estimateNote": hostile}]))
    live.add_pool()
    # The API server keeps markup out of labels, but not out of owners and volumes.
    owner = {"apiVersion": "example.com/v1", "kind": "Thing", "name": hostile, "uid": "1", "controller": True}
    spec = pod_spec("1", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": hostile}}])
    live.cluster.call("POST", PODS, {"metadata": {"name": "odd", "ownerReferences": [owner]}, "spec": spec})
    live.add_pending("large", 1, "60")
    tenon = start(live, INSTANCE_TYPES_FILE_PATH=str(catalog))

    page = visit(tenon.url)
    for place in ["#pending .name", "#pending .words", "#decisions .name", "#notes"]:
        expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
    assert page.locator("img").count() == 0
    page.get_by_label("Filter").fill(MARKUP)
    page.reload()
    assert page.get_by_label("Filter").input_value() == MARKUP
    assert page.locator("img").count() == 0

    with Terminal([live.binary, "top", "--url", tenon.url], 250, 30) as terminal:
        eventually(lambda: terminal.shows("]0;title"), "top has drawn the pod")
        printed = "".join(terminal.screen()) + top(live, tenon).replace("\n", "")
    assert not [letter for letter in printed if unicodedata.category(letter) == "Cc"]


def test_top_fits_the_terminal_follows_the_cluster_and_tidies_up(live):
    add_nodes(live, [f"own-{number}" for number in range(10, 40)])
    live.add_pool()
    tenon = start(live)
    with Terminal([live.binary, "top", "--url", tenon.url, "--interval", "100ms"], 80, 24) as terminal:
        eventually(lambda: terminal.shows(" of 30 nodes"), "top has drawn the nodes that fit")
        live.add_pending("huge", 2, "100")
        eventually(lambda: terminal.shows("too large"), "top has drawn the stuck pods")
        assert max(map(len, terminal.screen())) <= 80
        assert "\n" not in terminal.written()

        terminal.resize(160, 50)
        terminal.press("s")
        eventually(lambda: "30 nodes" in terminal.screen() and terminal.shows("by emptiest"), "top has grown")
        tenon.stop(signal.SIGKILL)
        eventually(lambda: terminal.shows("Lost contact"), "top says that Tenon is gone")
        assert terminal.shows("own-39")

        terminal.press("q")
        eventually(lambda: terminal.written().endswith("\x1b[?1049l"), "top has left the alternate screen")
        assert terminal.process.wait(PATIENCE) == 0
        assert terminal.modes() == terminal.initial_modes


def test_top_gives_the_port_forward_command_when_nothing_listens(tenon):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        command = [tenon, "top", "--url", f"http://127.0.0.1:{port}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"port-forward deploy/tenon {port}:8082" in done.stderr


def test_the_port_is_on_loopback_read_only_and_deaf_to_other_names(live):
    tenon = start(live, BIND_ADDRESS="127.0.0.2")
    assert tenon.logged("serving the live page")[0]["url"] == tenon.url
    for path in ["/", STATUS, "/live.js"]:
        status, headers, _ = ask(tenon, path, Host="localhost:9000")
        assert status == 200
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert ask(tenon, path, Host=f"site.example:{tenon.page_port}")[0] == 403
        assert ask(tenon, path, "POST")[0] == 405
    assert ask(tenon, "/metrics")[0] == 404
    assert ask(tenon, "/?sort=size")[::2] == (400, 'cannot sort by "size": use price, emptiest, newest, name\n')


def test_a_busy_default_port_is_a_warning_and_a_busy_chosen_one_an_error(live):
    # An address of this test's own, on which nobody else has the default port.
    address = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(250)}.{1 + secrets.randbelow(250)}"
    with socket.create_server((address, 8082)):
        default = live.start(PAGE_ADDRESS=address, PAGE_PORT=None)
        without = live.start("--disable-page", PAGE_ADDRESS=address, PAGE_PORT="8082")
        env = {"KUBECONFIG": str(live.cluster.kubeconfig), "BIND_ADDRESS": "127.0.0.1", "PAGE_ADDRESS": address}
        ports = ["--page-port=8082", "--metrics-port=0", "--health-probe-port=0"]
        command = [live.binary, "run", "--provider=simulated", *ports]
        chosen = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=PATIENCE)
        default.await_ready()
        without.await_ready()
    assert [line["level"] for line in default.logged("live page")] == ["WARN"]
    assert without.logged("live page") == []
    assert chosen.returncode == 1
    assert f"cannot serve the live page on {address}:8082" in chosen.stderr


def test_a_standby_says_so_until_it_leads(live, visit):
    leader = start(live, DISABLE_LEADER_ELECTION="false")
    eventually(lambda: json.loads(ask(leader, STATUS)[2])["role"] == "leader", "the first replica leads")
    standby = start(live, DISABLE_LEADER_ELECTION="false")
    page = visit(standby.url)
    assert page.locator("h1").inner_text() == "This replica is a standby"
    assert "get lease karpenter-leader-election" in page.locator(".caution").inner_text()
    assert "This replica is a standby" in top(live, standby)
    leader.stop()
    expect(page.locator("#role")).to_have_text("leader")
    expect(page.locator("#nodes")).to_contain_text("The cluster has no nodes")


def test_in_shadow_mode_the_page_leads_with_the_savings(live, visit):
    live.add_pool()
    live.add_pending("web", 3, "1")
    other = live.start()
    live.await_running(3)
    live.await_settled()
    other.stop()
    live.cluster.call("PATCH", f"{DEPLOYMENTS}/web", {"spec": {"replicas": 1}})
    live.await_running(1)
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"disruption": {"consolidateAfter": "0s"}}})

    page = visit(start(live, "--shadow").url)
    expect(page.locator("h1")).to_have_text("Tenon would save about $66 a month, 45% of the bill")
    assert "It buys, removes and changes nothing" in page.locator(".caution").inner_text()
    assert page.locator("main .card").first.locator(".bars td:last-child").all_inner_texts() == ["$0.200/h", "$0.110/h"]
    expect(page.locator("#decisions .tag")).to_have_text(["would replace"])
    expect(page.locator("#nodes .words")).to_have_text(["Tenon would remove it"])
