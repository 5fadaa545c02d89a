"""The HTML report, in headless Chromium."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

SHOP = Path(__file__).resolve().parent.parent / "examples/shop"
MARKUP = """</script></td>"'><img src=x onerror=alert(1)>&amp;"""


def simulate(tenon, folder, *args):
    """The page's path, and the JSON of the same simulation."""
    path = folder / "report.html"
    command = [tenon, "simulate", *args, "--compare", "cluster-autoscaler", "--html", path, "-o", "json"]
    return path, json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(scope="module")
def shop(tenon, tmp_path_factory):
    return simulate(tenon, tmp_path_factory.mktemp("shop"), "-f", SHOP)


@pytest.fixture
def visit(browser):
    """Opens pages offline. The test fails if one asks for another file, logs anything or raises an error."""
    faults, pages = [], []

    def visit(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        for event in ["console", "pageerror", "dialog"]:
            page.on(event, lambda fault: faults.append(fault))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def test_the_page_shows_the_figures_of_the_json_even_without_scripts(visit, shop):
    path, result = shop
    page = visit(path, java_script_enabled=False)
    assert page.locator(".run h3").all_inner_texts() == ["Tenon", "Cluster Autoscaler (model)"]
    for total, run in zip(page.locator(".total").all_inner_texts(), result["runs"], strict=True):
        assert total.startswith(f"${run['totalCost']:,.2f}")
    assert page.locator(".lead .event").count() == len({event["at"] for event in result["events"]}) > 0
    assert page.locator("#log tbody tr").count() == sum(len(run["decisions"]) for run in result["runs"])


def test_the_log_filters_by_run_action_and_text(visit, shop):
    path, result = shop
    page = visit(path)
    launches = [decision for decision in result["runs"][0]["decisions"] if decision["action"] == "launch"]
    shown = page.locator("#log tbody tr:visible")
    page.get_by_label("Run", exact=True).select_option("Tenon")
    page.get_by_label("Action").select_option("launch")
    assert shown.count() == len(launches) > 1
    page.get_by_label("Filter by text").fill(launches[0]["subject"].upper())
    assert shown.count() == 1
    assert launches[0]["reason"] in shown.inner_text()


def test_pointing_at_a_chart_reads_out_its_values(visit, shop):
    path, result = shop
    page = visit(path)
    plot = page.locator(".lead .plot")
    plot.hover(position={"x": plot.bounding_box()["width"] - 1, "y": 50})
    values = [float(text.removeprefix("$")) for text in page.locator(".tip b").all_inner_texts()]
    assert values == pytest.approx([run["series"]["costPerHour"][-1] for run in result["runs"]], rel=0.05)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_colour_scheme_and_fits_a_phone(visit, shop, scheme):
    page = visit(shop[0], color_scheme=scheme, viewport={"width": 390, "height": 800})
    red = "style => Number(getComputedStyle(document.body)[style].match(/\\d+/)[0])"
    contrast = page.evaluate(red, "backgroundColor") - page.evaluate(red, "color")
    assert contrast > 180 if scheme == "light" else contrast < -180
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_names_from_the_input_stay_text(visit, tenon, tmp_path):
    pod = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": 1}}}]}}
    scenario = {"events": [{"at": "5m", "scale": {"name": MARKUP, "replicas": 3}}]}
    manifests = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": MARKUP}, "spec": {"template": pod}},
        {"apiVersion": "tenon.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "test"}, "spec": scenario},
    ]
    machine = {"name": MARKUP, "resources": {"cpu": 2, "memory": "4Gi"}, "offerings": [{"Price": 0.1}]}
    (tmp_path / "input.yaml").write_text(yaml.safe_dump_all(manifests))
    (tmp_path / "catalog.json").write_text(json.dumps([{**machine, "estimateNote": MARKUP}]))
    path, _ = simulate(tenon, tmp_path, "-f", tmp_path / "input.yaml", "--catalog", tmp_path / "catalog.json")
    page = visit(path)
    assert page.locator("img").count() == 0
    for place in [".events", ".bars", "#log", ".notes", "details"]:
        assert MARKUP in page.locator(place).first.text_content(), place
    assert MARKUP in page.locator(".event").first.get_attribute("title")
