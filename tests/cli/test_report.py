"""The page of `kernsmith report`."""

import re
import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest


class Page(HTMLParser):
    """Fails unless every element is closed in order."""

    def __init__(self, text):
        super().__init__()
        self.tree = TreeBuilder()
        self.feed(text)
        self.root = self.tree.close()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag == "meta":
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def report(command, *arguments):
    file = command.json("report", *arguments)["file"]
    return Page((command.folder / file).read_text(encoding="utf-8")).root


def text(element):
    return " ".join(part.strip() for part in element.itertext() if part.strip())


def cells(table):
    return [[text(cell) for cell in row] for row in table]


@pytest.fixture
def sections(fresh, tuning):
    fresh.merge(tuning)
    return report(fresh).findall("body/section")


def test_gain_and_bandwidth(sections):
    _, row = cells(sections[0].find(".//table"))
    assert row[:4] == ["dequant4 map 01234567 · [1000, 64]", "500 ms", "250 ms", "2.00\xd7"]
    assert row[5] == "2.00 GB/s"
    assert "no such device" in text(sections[0])


def test_the_curve_falls_from_the_default_to_the_winner(sections):
    svg = sections[0].find(".//svg")
    default, slow, best = ([float(c.get(a)) for a in ("cx", "cy")] for c in svg.iter("circle"))
    assert slow[1] < default[1] < best[1]  # The y axis points down.
    curve = svg.find("path[@class='best']").get("d")
    assert [float(n) for n in re.findall(r"[\d.]+", curve)][:-1] == default + best
    assert "timed out: it hung" in text(svg.find("text[@class='failed']"))


def test_the_heat_map_has_tile_against_width(sections):
    table = sections[0].find(".//table[@class='heat']")
    assert cells(table) == [
        ["tile ↓ width →", "4", "16"],
        ["1024", "3.00", ""],
        ["4096", "2.00", "1.00"],
    ]


def test_estimates_are_marked_and_measurements_are_not(sections):
    measured, estimated = map(text, sections)
    assert "~" not in measured
    figures = re.findall(r"(~?)[\d.]+(?:\xd7|%| .s\b| .B/s)", estimated)
    assert len(figures) > 8
    assert set(figures) == {"~"}


def test_text_stays_text_and_nothing_is_fetched(fresh, tuning):
    hostile = "\"'></title></style><script>alert(1)</script><img src=x>{}&lt;"
    winner = tuning["winners"][0]
    for field in ("name", "model", "skeleton", "vector_type"):
        winner[field] = hostile
    winner["measurements"][2]["detail"] = hostile
    fresh.merge(tuning)
    with closing(sqlite3.connect(fresh.db)) as db, db:  # An import would refuse this name.
        db.execute("""UPDATE measurements SET config = '"><script>=1 ' || config""")

    page = report(fresh)
    assert page.find(".//h3").text == hostile
    for element in page.iter():
        assert element.tag not in ("script", "img", "link")
        assert element.get("href", "#").startswith("#")
    assert not re.search(r"url\(|@import", page.find("head/style").text)


def test_a_real_search_is_shown_against_a_ceiling(fresh, affine, device):
    fresh("tune", fresh.save(affine), "--device", device, "--dim", "n=65536", "--budget", "500ms")
    page = report(fresh, "affine", "--output", "affine.html")
    tried = fresh.json("db", "list")["totals"]["measurements"]
    assert len(page.findall(".//svg//title")) == tried
    _, model = cells(page.find(".//table[@class='overview models']"))
    _, row = cells(page.find(".//table[@class='overview']"))
    assert model == ["affine", "1 of 1", "about 100%", *row[1:4]]
    # Another test's search may have the CPU.
    assert re.fullmatch(r"~?\d+% of ~?[\d.]+ .B/s", row[-1]) or "was using" in text(page)
    if device == "sim":  # The kernel is little more than a copy.
        assert 50 < int(re.search(r"\d+", row[-1])[0]) < 120


def test_an_empty_database(fresh):
    assert "Nothing is tuned yet" in text(report(fresh).find("body"))
    assert not fresh.db.exists()


def test_giving_a_product_to_pytorch_is_no_gain(fresh, tuning):
    kernel = tuning["winners"][0]
    sides = [
        {"config": {"ours": 1}, "outcome": "timed", "seconds": 0.8},
        {"config": {"ours": 0}, "outcome": "timed", "seconds": 0.1},
    ]
    choice = {"name": "aten.mm", "kernel": "ab" * 16, "skeleton": "choice", "config": {"ours": 0}}
    times = {"seconds": 0.1, "default_seconds": 0.8, "measurements": sides}
    tuning["winners"] = [kernel, kernel | choice | times]
    fresh.merge(tuning)
    section = report(fresh).find("body/section")
    assert [text(tile) for tile in section.find("div[@class='tiles']")][:3] == [
        "1 kernels tuned",
        "2.00\xd7 typical gain (geometric mean)",
        "2.00\xd7 largest gain",
    ]
    _, races = section.findall("div/table")
    assert cells(races)[1] == ["aten.mm", "800 ms", "100 ms", "PyTorch"]

    assert "gain (" not in text(report(fresh, "aten.mm").find("body"))
