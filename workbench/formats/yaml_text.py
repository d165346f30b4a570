"""YAML text into values and back, keeping `no`, `007`, `1.10`, `12:30` and dates as typed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import yaml

from workbench.formats.json_text import TOO_DEEP
from workbench.records.errors import InputError
from workbench.records.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_VALUES

TAG = "tag:yaml.org,2002:"
WHOLE = r"-?(?:0|[1-9][0-9]{0,99})"
PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"(?!-0$){WHOLE}",
    "float": rf"(?:{WHOLE}|-?)\.[0-9]+(?:[eE][-+]?[0-9]{{1,3}})?|{WHOLE}[eE][-+][0-9]{{1,3}}",
    "merge": r"<<",
}


class TypedNumber(float):
    """A number whose `str` is its spelling in the file, such as 1.10."""

    spelling = ""

    def __str__(self) -> str:
        return self.spelling


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_number(self, node: yaml.ScalarNode) -> float:
        number = TypedNumber(node.value)
        number.spelling = node.value
        return float(number) if repr(number) == node.value else number


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Only double quotes keep Unicode's other line breaks as they are.
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar(f"{TAG}str", text, style)

    def represent_number(self, number: float) -> yaml.ScalarNode:
        return self.represent_scalar(f"{TAG}float", repr(number))


for _kind, _pattern in PLAIN_SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(TAG + _kind, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(f"{TAG}float", _Loader.construct_number)
_Dumper.add_representer(float, _Dumper.represent_number)
_Dumper.add_representer(str, _Dumper.represent_text)


def yaml_documents(text: str, name: str) -> list[tuple[Any, yaml.Node]]:
    """Each document's value, with the node that says where its parts stand."""
    with _explaining(name):
        _check_events(text)
        loader = _Loader(text)
        nodes = [loader.get_node() for _ in iter(loader.check_node, False)]
        return [(loader.construct_document(node), node) for node in nodes if node]


def parse_yaml(text: str, name: str) -> Any:
    """The one YAML document in `text`; None where there is none."""
    values = [value for value, _ in yaml_documents(text, name) if value is not None]
    if len(values) > 1:
        raise InputError(f"{name} holds several documents. Remove the '---' between them.")
    return values[0] if values else None


def to_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


class _Collection:
    """A list or mapping that is being read, and its size with every alias written out."""

    def __init__(self, event: Any = None) -> None:
        self.anchor = getattr(event, "anchor", None)
        self.is_mapping = isinstance(event, yaml.MappingStartEvent)
        self.keys: set[str] = set()
        self.children = self.values = self.characters = self.depth = 0

    def add(self, event: Any, values: int, characters: int, depth: int) -> None:
        if self.is_mapping and self.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
            if event.value in self.keys:
                raise _Refusal(event, f"the key {event.value!r:.80} is given twice. Keep one.")
            self.keys.add(event.value)
        self.children += 1
        self.values += values
        self.characters += characters
        self.depth = max(self.depth, depth)


class _Refusal(Exception):
    def __init__(self, event: Any, message: str) -> None:
        super().__init__(f"line {event.start_mark.line + 1}: {message}")


def _check_events(text: str) -> None:
    """Refuse repeated keys, deep nesting and alias bombs before anything is built from them."""
    stack = [_Collection()]
    anchors: dict[str | None, tuple[int, int, int]] = {}
    for event in yaml.parse(text, _Loader):
        size = (0, 0, 0)
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Collection(event))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            size = anchors[done.anchor] = (done.values + 1, done.characters, done.depth + 1)
        elif isinstance(event, yaml.ScalarEvent):
            size = anchors[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _Refusal(event, f"*{event.anchor} names no earlier anchor. Put it in quotes.")
            size = anchors[event.anchor]
        if size[0]:
            stack[-1].add(event, *size)
        if len(stack) + size[2] > MAX_NESTING + 1:
            raise _Refusal(event, TOO_DEEP)
        if stack[-1].values > MAX_VALUES + len(text) or stack[-1].characters > MAX_FILE_BYTES:
            raise _Refusal(event, "its aliases expand past the size limit. Use fewer of them.")


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except _Refusal as error:
        raise InputError(f"{name}, {error}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # the parser looked ahead and gave up first
            raise InputError(f"{name}, line {line}: {TOO_DEEP}") from None
        raise InputError(
            f"{name}, line {line}: this is not valid YAML ({error.problem}). Indent with spaces, "
            "and put quotes round text that holds ': ' or starts with a symbol such as { or *."
        ) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # An explicit tag on the wrong text, as in `!!int x`, raises any of these.
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is not valid YAML ({cause:.200}). Remove that part.") from None
