"""A notebook's HTML with nothing left to fetch."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag

FETCHES = re.compile(r"<(?:img|link|script|iframe)\b", re.I)
REMOTE = re.compile(r"(?:https?:)?//", re.I)
LOADS_A_LIBRARY = re.compile(r"""(?:import|require|src)\b[^;]{0,200}["']https://[^"']*cdn[^"']*""")
# The page brings its own plotly.js and needs no MathJax.
PROVIDED = re.compile(r"plot\.?ly|mathjax", re.I)
LONGEST_LOADER = 100_000


def self_contained(html: str, folder: Path, attachments: Mapping[str, Mapping[str, str]]) -> str:
    """Pictures beside the notebook are embedded; what needs the network is named instead."""
    if not FETCHES.search(html):
        return html
    soup = BeautifulSoup(html, "html.parser")
    for image in soup("img", src=True):
        if embedded := _embedded(str(image["src"]), folder, attachments):
            image["src"] = embedded
        else:
            _leave_out(soup, image, f"the picture {image['src']}")
    for frame in soup("iframe", src=True):
        if not str(frame["src"]).startswith("data:"):
            _leave_out(soup, frame, f"the frame {frame['src']}")
    for link in soup("link"):
        link.decompose()
    for script in soup("script"):
        loader = len(script.text) < LONGEST_LOADER and LOADS_A_LIBRARY.search(script.text)
        if source := str(script.get("src") or (loader[0] if loader else "")):
            if PROVIDED.search(source):
                script.decompose()
            else:
                _leave_out(soup, script, "an output that loads its code from the network")
    return str(soup)


def data_url(kind: str, encoded: str) -> str:
    return f"data:{kind};base64,{''.join(encoded.split())}"


def _embedded(source: str, folder: Path, attachments: Mapping[str, Mapping[str, str]]) -> str:
    if source.startswith("data:"):
        return source
    name = unquote(source)
    if attached := attachments.get(name.removeprefix("attachment:")):
        return data_url(*next(iter(attached.items())))
    kind = mimetypes.guess_type(name)[0] or ""
    if REMOTE.match(source) or not kind.startswith("image/") or not (folder / name).is_file():
        return ""
    return data_url(kind, base64.b64encode((folder / name).read_bytes()).decode())


def _leave_out(soup: BeautifulSoup, element: Tag, what: str) -> None:
    note = soup.new_tag("span", attrs={"class": "note"})
    note.string = f"Left out, as this page works offline: {what}."
    element.replace_with(note)
