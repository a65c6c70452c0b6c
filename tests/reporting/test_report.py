"""The HTML report."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from graphs import tiny

import signa_scale as signa


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("labelled", [True, False])
def test_the_report_is_self_contained_and_keeps_users_text_as_text(read, tmp_path, labelled):
    names = ["<script>alert(1)</script>", r"$\broken{$", "_北京"]
    edges = pd.DataFrame({"source": np.arange(30), "target": (np.arange(30) + 3) % 30})
    labels = pd.DataFrame({"id": np.arange(30), "label": names * 10}) if labelled else None
    run = signa.train(read(edges, labels=labels), tmp_path / "<b>run", tiny({"probe.splits": 1}))
    page = Page(signa.report(run))
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert all(re.match("data:image/png;base64,", source) for source in images)
    assert len(images) == len(list(run.report_folder.glob("*.png"))) == (5 if labelled else 3)
    assert all(text in page.text for text in ["<b>run", "effective rank", "mask_rate"])
    assert all((text in page.text) == labelled for text in [*names, "untrained", "raw features"])
