"""Drives the explorer's page, in a notebook or in a report."""

import os
import re

import pytest
from playwright.sync_api import expect

from benchmarks.explorer import find_chromium

HOSPITALS = [f"The University Hospital of Somewhere, site {n}" for n in range(3)]

# The numbers that take more than one line.
BROKEN_NUMBERS = """table => {
    const texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode())
        for (const number of texts.currentNode.data.matchAll(/-?\\d[\\d.]*(e[-+]\\d+)?|NaN/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, number.index);
            range.setEnd(texts.currentNode, number.index + number[0].length);
            const lines = new Set([...range.getClientRects()].map(box => box.top));
            if (lines.size > 1) broken.push(number[0]);
        }
    return broken;
}"""


def chromium():
    if (program := find_chromium()) is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("The browser tests need chromium on the PATH.")
    expect.set_options(timeout=30_000)
    return program


class Shown:
    def __init__(self, root):
        self.root, self.keyboard = root, root.page.keyboard

    def __getitem__(self, selector):
        """`"tree lit"` is the lit part of that picture, and other words are classes."""
        names = selector.split()
        views = ("tree", "placements", "calls")
        parts = [f".fedlab-paper[data-view={n}]" if n in views else f".fedlab-{n}" for n in names]
        return self.root.locator(" ".join(parts))

    def click(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def click_text(self, view, text):
        self[view].locator("text").get_by_text(text, exact=True).first.click()

    def bar(self, step):
        """A step's bar in the timeline."""
        title = self.root.page.locator("> title", has_text=re.compile(f"^{step}, "))
        return self["bars"].locator("g", has=title).locator("path")

    def click_map(self, right, down):
        """At these shares of the width and the height of the map of clients by rounds."""
        cells = self["map"].locator("image").nth(1)
        cells.scroll_into_view_if_needed()
        box = cells.bounding_box()
        self.root.page.mouse.click(box["x"] + right * box["width"], box["y"] + down * box["height"])

    def names(self, pane):
        """Of the rows in a table of the training screen."""
        return self[pane].locator("tbody th")

    def field(self, label):
        return self.root.get_by_label(label, exact=True)

    def press(self, *keys):
        self.root.focus()
        self.press_here(*keys)

    def press_here(self, *keys):
        for key in keys:
            self.keyboard.press(key)

    def type_round(self, digits):
        self.field("Round").click()
        self.field("Round").select_text()
        self.keyboard.type(digits)

    def expect_round(self, number):
        expect(self.field("Round")).to_have_value(str(number))
        expect(self["row"].locator("td").first).to_have_text(str(number))

    def expect_blank(self, reason):
        expect(self["sentence"]).to_contain_text(reason)
        parts = ("facts", "position", "sheets", "listing", "inner", "values scroller", "lanes")
        assert {part: self[part].text_content() for part in parts} == dict.fromkeys(parts, "")

    def row(self, name):
        return self["row"].filter(has=self.root.page.locator("th", has_text=name))

    def expect_nothing_cut_off(self):
        """Of `HOSPITALS`, of which the first reads 1.2345e-9, in rounds with a NaN and an error."""
        self.press("n")
        expect(self["notice"]).to_contain_text("this step made it")
        for part in ("story", "notice", "values scroller"):
            assert self[part].evaluate("part => part.scrollWidth <= part.clientWidth"), part
        assert self["story"].evaluate("part => part.scrollHeight <= part.clientHeight")
        expect(self["table"]).to_contain_text("1.2345e-09")
        assert self["table"].evaluate(BROKEN_NUMBERS) == []
        self.press("e")
        expect(self["error"].first).to_contain_text("too small")
        error, values = self["error"].first.bounding_box(), self["values"].bounding_box()
        assert error["width"] > 0.9 * values["width"]
