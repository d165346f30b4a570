"""The file of accepted losses, which stands beside a suite and can be committed with it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path

from workbench.formats.cells import plain_name
from workbench.formats.files import read_text, write_text
from workbench.formats.yaml_text import parse_yaml, to_yaml
from workbench.project import project_root
from workbench.records.errors import InputError
from workbench.records.run import Acceptance

PREAMBLE = (
    "# Known losses that the gate lets through. An entry lapses when its case changes.\n"
    "# To guard a case again, delete its entry.\n"
)


def accepted_file(home: str) -> Path:
    return project_root() / f"{home}.accepted.yaml"


def read_accepted(homes: Iterable[str]) -> list[Acceptance]:
    """The entries beside these suites, newest first."""
    files = [file for file in map(accepted_file, dict.fromkeys(homes)) if file.exists()]
    return [entry for file in files for entry in _entries(read_text(file), file)][::-1]


def add_accepted(home: str, new: Acceptance, variant: str) -> None:
    """Add an entry at the end, so that the user's comments stay."""
    file = accepted_file(home)
    text = read_text(file) if file.exists() else PREAMBLE
    entries = _entries(text, file)
    if new in entries:
        return
    fields = {"case": new.case, "reason": new.reason, "content": new.content}
    fields |= {"variant": variant, "date": date.today().isoformat()}
    with suppress(InputError):
        appended = f"{text.rstrip()}\n{to_yaml([fields])}"
        if _entries(appended, file) == [*entries, new]:
            write_text(file, appended)
            return
    write_text(file, PREAMBLE + to_yaml([*(parse_yaml(text, str(file)) or ()), fields]))


def _entries(text: str, file: Path) -> list[Acceptance]:
    document = parse_yaml(text, str(file)) or []
    if not isinstance(document, list):
        raise InputError(f"{file} must be a list, in which each entry starts with '- case:'.")
    return [_entry(entry, f"{file}, entry {place}") for place, entry in enumerate(document, 1)]


def _entry(entry: object, where: str) -> Acceptance:
    given = entry.items() if isinstance(entry, Mapping) else ()
    fields = {plain_name(str(key)): str(v) for key, v in given if isinstance(v, str | int | float)}
    lacking = [key for key in ("case", "reason") if not fields.get(key, "").strip()]
    if lacking or "content" not in fields:
        raise InputError(
            f"{where} has no {(lacking or ['content'])[0]!r}. Delete the entry, and add it with "
            "result.accept(CASE, reason=...) or `workbench accept`."
        )
    return Acceptance(fields["case"], fields["reason"], fields["content"])
