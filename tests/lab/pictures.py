"""What a widget shows, read without a browser."""

import html
import re
import time


def words(widget):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", widget.picture["html"])).split())


def wait_for(widget, text):
    deadline = time.monotonic() + 60
    while text not in words(widget):
        assert time.monotonic() < deadline, words(widget)
        time.sleep(0.01)


def listed(widget):
    return sorted(re.findall(r'data-case="([^"]*)"', widget.picture["html"]))
