"""Every Python example in the README and the manual runs, and every link leads somewhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import reference
from tests.conftest import REPOSITORY
from tests.scripted_support import play_support
from workbench.formats.examples import lay_out_project

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE = re.compile(r'^```\w+ title="(.*?)"\n(.*?)^```', re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)")


def fitting(schema):
    """The plainest value that fits a JSON schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: fitting(part) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fitting(schema["items"])]
    return {"string": "Scripted.", "number": 0.9, "integer": 1, "boolean": True}[schema["type"]]


def play(request):
    schema = request.get("output_config", {}).get("format", {}).get("schema")
    if schema:
        return json.dumps(fitting(schema))
    tools = {tool.get("name") for tool in request.get("tools", ())}
    return play_support(request) if "create_refund" in tools else "yes"


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def write_out(page):
    """The files that a page has its reader write, and its examples as `page.py`."""
    files = FILE.findall(page.read_text(encoding="utf-8"))
    for name, text in [*files, ("page.py", "\n".join(examples(page)))]:
        Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, api):
    api.reply = play
    lay_out_project(Path.cwd())
    write_out(page)
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert (done.returncode, api.rejections) == (0, []), done.stderr[-3000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return set(map(reference.anchor, headings))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in LINK.findall(page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference(), "run make reference"


def test_every_public_name_and_argument_is_explained():
    assert list(reference.gaps()) == []
