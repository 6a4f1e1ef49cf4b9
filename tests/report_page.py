"""Read a report without a browser."""

import base64
import gzip
import json
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """The visible `text`, the `tags`, the texts in each of the `pictures`, and the `tables`' columns."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.pictures, self.tables, self._words = [], {}, [], []
        self.feed(html)
        self.text = " ".join(self._words)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        attrs = dict(attrs)
        if "data-cells" in attrs:
            self.tables.append(json.loads(gzip.decompress(base64.b64decode(attrs["data-cells"]))))
        if tag == "img":
            picture = ElementTree.fromstring(base64.b64decode(attrs["src"].split(",")[1]))
            self.pictures[attrs["alt"]] = [text.text for text in picture.findall(".//{*}text")]

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self._words += data.split()
