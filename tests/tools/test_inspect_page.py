"""The page of softpod inspect, in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from cli_support import CASES, FLOAT, ON_TPU, node, placeholder

# Boxes in the drawing that stick out of their parents, or whose text does not fit.
SPILLS = """() => [...document.querySelectorAll('.pod *')].filter(e => {
  const box = e.getBoundingClientRect(), around = e.parentElement.getBoundingClientRect();
  return box.width && (box.right > around.right + 1 || box.left < around.left - 1 ||
                       e.scrollWidth > e.clientWidth + 1);
}).map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "run scripts/install-packages browser"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def show(tab, softpod, tmp_path):
    """Opens a model's page, which must load nothing else and log nothing."""
    events = []

    def record(event):
        events.append(event.url if hasattr(event, "url") else event.text)

    def show(model):
        softpod("inspect", model, "--html", "pod.html")
        url = (tmp_path / "pod.html").as_uri()
        tab.set_viewport_size({"width": 1100, "height": 800})
        tab.goto(url)
        assert events == [url]
        return tab

    for kind in ("request", "console"):
        tab.on(kind, record)
    yield show
    for kind in ("request", "console"):
        tab.remove_listener(kind, record)


def colours(locator):
    return locator.evaluate_all("all => all.map(e => getComputedStyle(e).backgroundColor)")


def test_it_draws_the_host_iterator_replicas_tiles_and_collectives(show):
    page = show(CASES / "together/device_loop/graph.pb")
    host, cluster = page.locator(".host").first, page.locator(".cluster").first
    assert "2 shards" in host.locator(".iterator").inner_text()
    assert host.bounding_box()["y"] + host.bounding_box()["height"] < cluster.bounding_box()["y"]
    replicas = cluster.locator(".replica").all()
    assert [replica.locator(".core").all_inner_texts() for replica in replicas] == [
        list("0123"),
        list("4567"),
    ]
    tiles = cluster.locator(".tile")
    boxes = [tile.bounding_box() for tile in tiles.all()]
    assert boxes[0]["y"] == boxes[1]["y"] < boxes[2]["y"] == boxes[3]["y"]
    assert colours(tiles) == colours(replicas[1].locator(".core"))
    assert len(set(colours(tiles))) == 4
    assert cluster.locator(".bead").all_inner_texts() == ["0", "1"]


def test_a_tile_names_every_core_that_holds_it(show):
    page = show(CASES / "partition/partial_tiling/graph.pb")
    assert page.locator(".tensor").first.locator(".tile").all_inner_texts() == ["3,1", "0,2"]


@pytest.mark.parametrize(
    "case",
    ["together/device_loop", "feed/loop_v1", "pod/train_256_replicas", "strategy/spmd_dense"],
)
def test_nothing_spills_on_a_desk_or_a_phone(show, case):
    page = show(CASES / case / "graph.pb")
    for width in (1100, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(SPILLS) == []


def test_the_line_is_copied_as_it_is_printed(show, softpod):
    model = CASES / "feed/loop_v1/graph.pb"
    page = show(model)
    page.locator(".command").click()
    line = page.evaluate("getSelection().toString()").strip()
    assert f"\n  {line}\n" in softpod("inspect", model).stdout


def test_a_long_table_opens_on_a_click(show):
    page = show(CASES / "strategy/spmd_dense/graph.pb")
    sheet = page.locator("details", has=page.locator("summary", has_text="Variables"))
    assert not sheet.locator("td").first.is_visible()
    sheet.locator("summary").click()
    assert sheet.locator("tbody tr:visible").count() == 57


def test_names_stay_text(show, tmp_path):
    name = "\"'><img src=x><script>1</script>&amp;"
    cluster = ON_TPU.replace("negation", name.replace('"', '\\"'))
    nodes = placeholder(name), node("z", name.replace('"', ""), "y", T=FLOAT)
    (tmp_path / "<b>.pbtxt").write_text(cluster + "".join(nodes))
    page = show("<b>.pbtxt")
    assert page.locator("img, script").count() == 0
    assert page.title() == page.locator("h1").inner_text() == "<b>.pbtxt"
    assert page.locator(".cluster .title b").inner_text() == name
    assert page.get_by_role("cell", name=name, exact=True).count() == 1
