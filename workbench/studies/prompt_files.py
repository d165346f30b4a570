"""The parts of a variant that can be edited as text, and prompt files that hold them."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench.agents.tools import Tool, prepare, read_schema
from workbench.formats.tables import YAML_SUFFIXES, read_document
from workbench.formats.yaml_text import to_yaml
from workbench.models.providers import provider_of
from workbench.models.recording.swaps import with_edits
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.variant import Variant

Texts = Mapping[str, str]
"""By `model`, `effort`, `system`, `prompt`, `examples`, `step N` and `tool NAME`.

The user's own agent may have `system 2` and so on: further prompts, or parts of one.
"""
WAS = "was "
"""In a prompt file, this marks the passage of an agent's own prompt that a text replaces."""
PICKED = ("model", "effort")
"""Chosen from a list, where the others are written."""
SWAPPABLE = re.compile(r"(?:model|effort|system)$|tool ")
SPEAKER = re.compile(r"^(user|assistant):[ \t]*", re.IGNORECASE | re.MULTILINE)


class _Sent(str):
    """A text in the calls of the user's own agent."""

    own: str
    """As the agent itself has it, before any swap."""


class PromptFile(NamedTuple):
    """What saving a revision writes."""

    path: Path
    revision: str
    text: str
    holds: str | None
    """The one text that it holds; None for YAML, which holds them all."""
    overwrites: str | None = None
    """What the file says now, unless it is as the lab left it."""


def text_parameters(variant: Variant) -> dict[str, str]:
    """Those of a `task` whose default is text, such as `system=PROMPT`."""
    parameters = inspect.signature(variant.task).parameters.values() if variant.task else ()
    return {p.name: p.default for p in parameters if isinstance(p.default, str)}


def texts_of(variant: Variant) -> dict[str, str]:
    """For the user's own agent: what it is known to send, with its swaps, and `text_parameters`."""
    if variant.is_own:
        return _swapped_texts(variant) | text_parameters(variant)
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
    if variant.is_own:
        return variant.replace(name=name, **_as_swaps(variant, changed))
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


def _swapped_texts(variant: Variant) -> dict[str, str]:
    swapped = {key: getattr(variant, key) for key in (*PICKED, "system")}
    swapped |= {f"tool {name}": text for name, text in variant.tool_descriptions.items()}
    texts: dict[str, str] = {}
    for key, own in variant.own_texts.items():
        is_prompt = key.startswith("system")
        is_overruled = (
            variant.system is not None if is_prompt else key == "model" and variant.model_swaps
        )
        if not is_overruled:
            texts[key] = sent = _Sent(with_edits(own, variant.system_edits) if is_prompt else own)
            sent.own = own
    return texts | {key: text for key, text in swapped.items() if text is not None}


def _as_swaps(variant: Variant, changed: Texts) -> dict[str, Any]:
    """A prompt of the agent's own is replaced as a passage, so its other prompts stay."""
    bound = {key: text for key, text in changed.items() if key in text_parameters(variant)}
    settings: dict[str, Any] = (
        {"task": partial(variant.task, **bound)} if variant.task and bound else {}
    )
    edits, descriptions = dict(variant.system_edits), dict(variant.tool_descriptions)
    for key in (key for key in changed if key not in bound):
        text, own = changed[key], variant.own_texts.get(key)
        if key in PICKED:
            settings[key] = text.strip() or None
        elif key.startswith("tool "):
            descriptions[key.removeprefix("tool ")] = text
        elif own and variant.system is None:
            edits = {old: new for old, new in edits.items() if old not in own} | {own: text}
            settings["system"] = edits
        else:
            settings["system"] = text
    return settings | ({"tool_descriptions": descriptions} if descriptions else {})


def prompt_file(path: Path, name: str, texts: Texts, original: Texts) -> PromptFile:
    """YAML holds every text. Any other file holds the one text that changed, as it is."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return PromptFile(path, name, as_yaml(name, texts, original), None)
    changed = [key for key, text in texts.items() if text != original[key]] or list(texts)
    if len(changed) > 1 or changed[0] in PICKED:
        raise InputError(
            f"{name} changes {' and '.join(changed)}, and {path.name} can hold only one text. "
            "End the file's name in .yaml."
        )
    return PromptFile(path, name, str(texts[changed[0]]), changed[0])


def as_yaml(name: str, texts: Texts, original: Texts | None = None) -> str:
    """Of what the user's own agent sends, it holds only what changed, and what that replaces."""
    fields = {"name": name}
    for key, text in texts.items():
        own = getattr((original or {}).get(key), "own", None)
        fields |= {key: str(text)} if text != own else {}
        fields |= {WAS + key: own} if own and text != own and key.startswith("system") else {}
    return to_yaml(fields)


def load_prompt(path: StrPath, variant: Variant) -> Variant:
    """A copy of a variant with the name and the texts that a prompt lab or `optimize` saved.

    Args:
        path: The YAML file that was saved.
        variant: The variant that was edited. It supplies all that the file does not hold, such as
            the task and the tools.
    """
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
    if variant.kind in ("task", "command"):  # only the file says what the agent sends
        own = dict.fromkeys(filter(SWAPPABLE.match, texts), "") | dict(variant.own_texts)
        passages = {key[len(WAS) :]: texts.pop(key) for key in [*texts] if key.startswith(WAS)}
        variant = variant.knowing(own | passages)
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
    if isinstance(tool, Mapping):
        schema = read_schema(tool)
        return (
            (f"tool {schema['name']}", schema.get("description", ""))
            if "input_schema" in schema
            else None
        )
    if not isinstance(tool, Tool) and not callable(tool):
        return None
    schema = prepare(Tool.of(tool)).schema
    return f"tool {schema['name']}", schema.get("description", "")


def _reworded(tool: object, changed: Texts) -> object:
    key, _ = _description(tool) or ("", "")
    if key in changed and isinstance(tool, Mapping):
        return read_schema(tool) | {"description": changed[key]}
    return Tool.of(tool).replace(description=changed[key]) if key in changed else tool
