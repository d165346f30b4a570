"""The parts of a variant that can be edited as text, and prompt files that hold them."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench.agents.tools import Tool, prepare
from workbench.formats.tables import YAML_SUFFIXES, read_document
from workbench.formats.yaml_text import to_yaml
from workbench.models.providers import provider_of
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.variant import Variant

Texts = Mapping[str, str]
"""By `model`, `effort`, `system`, `prompt`, `examples`, `step N` and `tool NAME`."""
PICKED = ("model", "effort")
"""Chosen from a list, where the others are written."""
SPEAKER = re.compile(r"^(user|assistant):[ \t]*", re.IGNORECASE | re.MULTILINE)


class PromptFile(NamedTuple):
    """What saving a revision writes."""

    path: Path
    revision: str
    text: str
    holds: str | None
    """The one text that it holds; None for YAML, which holds them all."""
    overwrites: str | None = None
    """What the file says now, unless it is as the lab left it."""


def texts_of(variant: Variant) -> dict[str, str]:
    """For a `task`, these are its parameters whose default is text, such as `system=PROMPT`."""
    if variant.task:
        parameters = inspect.signature(variant.task).parameters.values()
        return {p.name: p.default for p in parameters if isinstance(p.default, str)}
    if not variant.model:
        return {}
    texts = {name: getattr(variant, name) or "" for name in ("model", "effort", "system")}
    steps = {f"step {number}": step for number, step in enumerate(variant.steps, 1)}
    texts |= steps or {"prompt": variant.prompt or ""}
    if variant.kind == "model":
        texts["examples"] = "\n\n".join(map(_written, variant.examples))
    return texts | dict(filter(None, map(_description, variant.tools)))


def edited(variant: Variant, texts: Texts, name: str) -> Variant:
    """The variant with other texts, under another name."""
    before = texts_of(variant)
    refuse(
        f"{key!r} cannot be edited. {suggest(key, before)}" for key in texts if key not in before
    )
    changed = {key: text for key, text in texts.items() if text != before[key]}
    if variant.task and changed:
        return variant.replace(name=name, task=partial(variant.task, **changed))
    settings: dict[str, Any] = {
        key: text if text.strip() else None for key, text in changed.items() if " " not in key
    }
    if "examples" in changed:
        settings["examples"] = _read_examples(changed["examples"])
    settings["steps"] = [changed.get(f"step {n}", step) for n, step in enumerate(variant.steps, 1)]
    settings["tools"] = [_reworded(tool, changed) for tool in variant.tools]
    provider = provider_of(changed.get("model", variant.model or ""))
    if provider != provider_of(variant.model or ""):
        # These belong to the provider that was left.
        settings |= {"base_url": None, "api_key_env": None, "headers": {}} | (
            {} if provider.takes_temperature else {"temperature": None}
        )
    return variant.replace(name=name, **settings)


def prompt_file(path: Path, name: str, texts: Texts, original: Texts) -> PromptFile:
    """YAML holds every text. Any other file holds the one text that changed, as it is."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return PromptFile(path, name, as_yaml(name, texts), None)
    changed = [key for key, text in texts.items() if text != original[key]] or list(texts)
    if len(changed) > 1 or changed[0] in PICKED:
        raise InputError(
            f"{name} changes {' and '.join(changed)}, and {path.name} can hold only one text. "
            "End the file's name in .yaml."
        )
    return PromptFile(path, name, texts[changed[0]], changed[0])


def as_yaml(name: str, texts: Texts) -> str:
    return to_yaml({"name": name, **texts})


def load_prompt(path: StrPath, variant: Variant) -> Variant:
    """`variant` with the name and texts in a YAML file that a prompt lab saved."""
    fields = read_document(path)
    if not isinstance(fields, Mapping) or not fields:
        raise InputError(f"{path} is not a prompt file. It needs lines such as 'system: ...'.")
    refuse(
        f"{path}: {key} is {text!r:.60}. Put it in quotes, to make it text."
        for key, text in fields.items()
        if not isinstance(text, str | None)
    )
    texts = {str(key): text or "" for key, text in fields.items()}
    name = texts.pop("name", "") or Path(path).stem
    try:
        return edited(variant, texts, name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _written(example: tuple[str, str]) -> str:
    """Further lines are indented, so that none can pass for a new turn."""
    user, assistant = (turn.replace("\n", "\n  ") for turn in example)
    return f"user: {user}\nassistant: {assistant}"


def _read_examples(text: str) -> list[tuple[str, str]]:
    before, *parts = SPEAKER.split(text)
    speakers = [speaker.lower() for speaker in parts[::2]]
    turns = [turn.replace("\n  ", "\n").strip() for turn in parts[1::2]]
    if before.strip() or not all(turns) or speakers != ["user", "assistant"] * (len(turns) // 2):
        raise InputError(
            "Write each example as a line that starts with 'user:', and then one that starts "
            "with 'assistant:'."
        )
    return list(zip(turns[::2], turns[1::2], strict=True))


def _description(tool: object) -> tuple[str, str] | None:
    """None for the tools of a server, which describes them itself."""
    if not isinstance(tool, Tool) and not callable(tool):
        return None
    schema = prepare(Tool.of(tool)).schema
    return f"tool {schema['name']}", schema.get("description", "")


def _reworded(tool: object, changed: Texts) -> object:
    key, _ = _description(tool) or ("", "")
    return Tool.of(tool).replace(description=changed[key]) if key in changed else tool
