"""An executed notebook as a page that needs no kernel or network, and its summary as Markdown.

Widgets are drawn as they stood, and mathematics becomes MathML.
"""

import base64
import json
import mimetypes
import re
from collections.abc import Mapping, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import mistune
from bs4 import BeautifulSoup, Tag
from latex2mathml.converter import convert
from markupsafe import Markup
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode

from workbench.reports.keys import WIDGET_STATE
from workbench.views.shown import styles
from workbench.views.templating import macros
from workbench.views.text import ICONS, escape_markdown
from workbench.views.wording import Tone, readable, seconds, visible

# Pandoc's rule: no space inside either dollar sign, and no digit (or letter) after the second.
MATHEMATICS = (
    r"\$\$(?P<shown_apart>[^$]+)\$\$"
    r"|(?<![\w$])\$(?![\s$]|[\d.,]+[kKM]?[\s/)*_–-])(?P<in_line>[^$\n]+?)(?<![\s\\(])\$(?![\w{])"
)
FETCHES = re.compile(r"<(?:img|link|script|iframe)\b", re.I)
REMOTE = re.compile(r"(?:https?:)?//", re.I)
LOADS_A_LIBRARY = re.compile(r"""(?:import|require|src)\b[^;]{0,200}["']https://[^"']*cdn[^"']*""")
# The page brings its own plotly.js and needs no MathJax.
PROVIDED = re.compile(r"plot\.?ly|mathjax", re.I)
LONGEST_LOADER = 100_000
PLOTLY = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
TRACEBACK = "Traceback (most recent call last):"
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
Data = Mapping[str, Any]
HEADLINES: dict[str, tuple[Tone, str]] = {
    "pass": ("good", "The gate passed"),
    "completed": ("plain", "The notebook ran to its end"),
    "fail": ("bad", "The gate failed"),
    "undecided": ("open", "The gate is undecided"),
    "error": ("bad", "The report could not finish"),
    "crashed": ("bad", "The notebook crashed"),
    "timed out": ("bad", "The notebook timed out"),
    "stopped": ("open", "The notebook was stopped"),
    "kernel died": ("bad", "The notebook lost its kernel"),
}
LONGEST_COMMENT = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


def render_markdown(text: str) -> str:
    return str(_parser()(text))


@cache
def _parser() -> mistune.Markdown:
    plugins = ["table", "strikethrough", "task_lists", "url"]
    # Notebooks may hold HTML, and images as data.
    renderer = mistune.HTMLRenderer(escape=False, allow_harmful_protocols=("data:image/",))
    parser = mistune.create_markdown(renderer=renderer, plugins=plugins)
    parser.inline.register("mathematics", MATHEMATICS, _mathematics, before="link")
    return parser


def _mathematics(_: object, match: re.Match[str], state: Any) -> int:
    apart = match["shown_apart"]
    try:
        html = convert(apart or match["in_line"], display="block" if apart else "inline")
    except Exception:  # the converter's errors share no base class
        html = escape(match[0])
    state.append_token({"type": "inline_html", "raw": html})
    return match.end()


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


class Outputs:
    def __init__(self, widgets: Data, folder: Path) -> None:
        self._widgets, self._folder = widgets, folder
        self._pieces = macros("notebook")

    def markdown(self, text: str, attachments: Data | None = None) -> Markup:
        html = self_contained(render_markdown(text), self._folder, attachments or {})
        return Markup('<div class="prose">{}</div>').format(Markup(html))

    def all(self, outputs: Sequence[Data]) -> Markup:
        return Markup().join(map(self._output, outputs))

    def _output(self, output: Data) -> Any:
        if output["output_type"] == "stream":
            # A carriage return starts its line again, as in a progress bar.
            lines = [line.rstrip("\r").rpartition("\r")[2] for line in output["text"].split("\n")]
            return self._pieces.text(strip_ansi("\n".join(lines)), output["name"] == "stderr")
        if output["output_type"] == "error":
            # The top of the page says how the gate, or an exit, ended the notebook.
            is_told = output["ename"] in ("GateError", "SystemExit")
            return "" if is_told else self._pieces.error(strip_ansi("\n".join(output["traceback"])))
        return self._richest(output["data"], output.get("metadata", {}))

    def _richest(self, data: Data, metadata: Data) -> Any:
        if PLOTLY in data:
            return self._pieces.plotly(data[PLOTLY])
        if WIDGET in data and data[WIDGET]["model_id"] in self._widgets:
            return self._widget(data[WIDGET]["model_id"])
        if "text/html" in data:
            return self._html(data["text/html"])
        if "image/svg+xml" in data:
            encoded = base64.b64encode(data["image/svg+xml"].encode(errors="replace")).decode()
            return self._pieces.picture(data_url("image/svg+xml", encoded), None)
        for kind in filter(data.__contains__, PICTURES):
            width = metadata.get(kind, {}).get("width")
            return self._pieces.picture(data_url(kind, data[kind]), width)
        for kind in filter(data.__contains__, ("text/markdown", "text/latex")):
            return self.markdown(data[kind])
        plain = data.get("application/json", data.get("text/plain", ""))
        return self._pieces.text(strip_ansi(readable(plain)), False)

    def _html(self, html: str) -> Markup:
        return Markup('<div class="html">{}</div>').format(
            Markup(self_contained(html, self._folder, {}))
        )

    def _widget(self, reference: str) -> Any:
        widget = self._widgets.get(reference.removeprefix("IPY_MODEL_"))
        if widget is None or self._layout(widget["state"]).get("display") == "none":
            return ""
        kind, state = widget["model_name"].removesuffix("Model"), widget["state"]
        if "children" in state:
            children = list(map(self._widget, state["children"]))
            return self._pieces.box(children, state.get("titles") or (), kind == "HBox")
        if "_widget_data" in state:
            return self._pieces.plotly(_figure(widget))
        if kind == "Output":
            return self.all(state["outputs"])
        if kind in ("HTML", "HTMLMath"):
            return self._html(state["value"])
        if kind == "Image" and widget.get("buffers") and state["format"] != "url":
            source = data_url(f"image/{state['format']}", widget["buffers"][0]["data"])
            return self._pieces.picture(source, state["width"])
        if kind == "Any":
            return self._pieces.note("This widget needs a live kernel: open it in JupyterLab.")
        return self._pieces.control(state.get("description", ""), _value(state))

    def _layout(self, state: Data) -> Data:
        layout = self._widgets.get(str(state.get("layout")).removeprefix("IPY_MODEL_"))
        return layout["state"] if layout else {}


def _value(state: Data) -> str:
    if "_options_labels" not in state:
        return readable(state["value"]) if state.get("value") is not None else ""
    chosen = state["index"] if isinstance(state["index"], (list, tuple)) else [state["index"]]
    return ", ".join(state["_options_labels"][index] for index in chosen if index is not None)


def _figure(widget: Data) -> Data:
    """A FigureWidget's state, with its binary arrays put back in plotly's own encoding."""
    state = json.loads(json.dumps(widget["state"]))
    for buffer in widget.get("buffers", ()):
        array = state
        for step in buffer["path"][:-1]:
            array = array[step]
        array.update(bdata=buffer["data"], shape=", ".join(map(str, array["shape"])))
    return {"data": state["_widget_data"], "layout": state["_widget_layout"]}


def render_page(
    notebook: NotebookNode, summary: Mapping[str, Any], folder: Path, show_code: bool
) -> str:
    widgets = notebook.metadata.get("widgets", {}).get(WIDGET_STATE, {}).get("state", {})
    outputs, pieces = Outputs(widgets, folder), macros("notebook")
    cells: list[str] = []
    for cell in notebook.cells:
        # Prose about cells that never ran would describe what is not there.
        if not cell.metadata.papermill.get("start_time"):
            break
        if cell.cell_type == "markdown":
            cells.append(outputs.markdown(cell.source, cell.get("attachments")))
        elif cell.cell_type == "code":
            # The banner has all there is to say of one of the workbench's own errors.
            is_told = summary["status"] == "error" and cell.metadata.papermill.get("exception")
            shown = [out for out in cell.outputs if not (is_told and _is_traceback(out))]
            cells += [pieces.code(cell.source) if show_code else "", outputs.all(shown)]
    body = Markup().join(cells)
    tone, headline = HEADLINES[summary["status"]]
    banner = pieces.banner(tone, headline, summary["message"], about(summary))
    head = styles() + _plotly_library(body)
    return str(pieces.page(f"{summary['name']}: {headline}", head, banner, body))


def _is_traceback(output: Data) -> bool:
    """IPython prints the traceback of an exception that an exception group led to."""
    is_printed = output.get("name") == "stderr" and TRACEBACK in output["text"]
    return is_printed or output["output_type"] == "error"


def about(summary: Mapping[str, Any]) -> str:
    """Which notebook ran, when, and with what."""
    commit = summary["commit"]
    parts = [
        summary["name"],
        f"{summary['started_at'][:16].replace('T', ' ')} UTC",
        seconds(summary["seconds"]),
        commit and f"commit {commit['sha'][:7]}{' with edits' * commit['dirty']}",
        *(f"{name} = {readable(value):.120}" for name, value in summary["parameters"].items()),
    ]
    return visible(" · ".join(filter(None, parts)))


def render_summary(summary: Mapping[str, Any], sections: Sequence[str]) -> str:
    """`sections` is the Markdown of each result and history, the weightiest first."""
    tone, headline = HEADLINES[summary["status"]]
    lines = summary["message"].splitlines()[:20]
    blocks = [
        f"## {ICONS[tone]} {headline}",
        "<br>".join(escape_markdown(line, 500) for line in lines),
        f"<sub>{escape_markdown(about(summary))}</sub>",
    ]
    for section in sections:
        if sum(map(len, blocks)) + len(section) > LONGEST_COMMENT:
            blocks.append("The page has more.")
            break
        blocks.append(section.strip())
    return "\n\n".join(filter(None, blocks)) + "\n"


def _plotly_library(body: str) -> Markup:
    """Once, where a chart needs it and no output has brought it along."""
    if "Plotly.newPlot" not in body or re.search(r"\* plotly\.js v\d", body):
        return Markup()
    from plotly.offline import get_plotlyjs

    return Markup(f"<script>{get_plotlyjs()}</script>")
