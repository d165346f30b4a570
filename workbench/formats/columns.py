"""The one mapper of columns: which header of a file holds which of our fields.

Each reader has a table of names for its fields. The user's `columns=` overrules the table.
"""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence

from workbench.formats.cells import name_key
from workbench.formats.json_text import to_json
from workbench.formats.tables import Table
from workbench.records.errors import InputError, refuse, suggest

NameTable = Mapping[str, Sequence[str]]
"""Each field's names, the likeliest first. Names that share one string are equally likely."""
Stated = tuple[tuple[str, str], ...]
"""What the user said with `columns=`: pairs of a header, as the file spells it, and a field."""


def names_in(names: NameTable) -> list[str]:
    return [name for entries in names.values() for entry in entries for name in entry.split()]


def mentioned_in(columns: object) -> list[str]:
    """Every name in the user's `columns=`, which helps to find the header below a title."""
    if not isinstance(columns, Mapping):
        raise InputError(f"columns is {columns!r:.80}. Give a mapping of header to field.")
    return [str(name) for pair in columns.items() for name in pair]


def stated_columns(
    columns: Mapping[str, str], headers: Sequence[str], fields: Collection[str]
) -> Stated:
    """The user's `columns`, checked against a file's `headers` and the reader's `fields`.

    A pair is read as {header: field}. One that makes sense only the other way round is read so.
    """
    header_for = {name_key(header) or header: header for header in headers}
    field_for = {name_key(field): field for field in fields}

    def header(name: str) -> str | None:
        return name if name in headers else header_for.get(name_key(name))

    stated, problems = [], []
    for key, value in ((str(key), str(value)) for key, value in columns.items()):
        for left, right in ((key, value), (value, key)):
            if (found := header(left)) and (field := field_for.get(name_key(right))):
                stated.append((found, field))
                break
        else:
            if header(key):
                problem = f"{key!r} cannot fill {value!r}, which is not a field."
                problems.append(f"{problem} {suggest(value, fields)}")
            else:
                problem = f"there is no column {key!r}. {suggest(key, filter(None, headers))}"
                problems.append(f"{problem} Each pair in `columns` is a header, then its field.")
    refuse(problems)
    return tuple(stated)


def match_columns(
    headers: Iterable[str], names: NameTable, stated: Stated = ()
) -> dict[str, list[str]]:
    """For each field, the headers that were `stated`, or else those with its likeliest name.

    A header that one field has taken is not offered to the fields after it in `names`.
    """
    found: dict[str, list[str]] = {}
    for header, field in stated:
        found.setdefault(field, []).append(header)
    free = {header: name_key(header) for header in headers if header not in dict(stated)}
    for field, entries in names.items():
        for entry in () if field in found else entries:
            keys = set(map(name_key, entry.split()))
            if matches := [header for header, key in free.items() if key in keys]:
                found[field] = matches
                free = {header: key for header, key in free.items() if key not in keys}
                break
    return found


def one_column_each(
    found: Mapping[str, Sequence[str]], table: Table, required: Mapping[str, str], stated: Stated
) -> dict[str, str]:
    """The header of each field that was `found` in the `table`.

    Refuses a field with two headers. `required` maps each field that must have one to the words
    that complete "has no column ...".
    """
    # One remedy mends every choice, and keeps what the user has said already.
    chosen = {header: field for header, field in stated if len(found.get(field, ())) < 2}
    chosen |= {headers[0]: field for field, headers in found.items() if len(headers) > 1}
    missing = [field for field in required if field not in found]
    asked = {f"HEADER{n or ''}": field for n, field in enumerate(missing, len(missing) > 1)}
    # A header that fills a field in another file may be wanted here too, but is a key only once.
    is_shared = any(header in table.columns and field not in found for header, field in stated)
    chosen |= {field: header for header, field in asked.items()} if is_shared else asked
    problems = [
        f"{table.name}: {' and '.join(map(repr, headers))} could each be {field}. Rename all "
        f"but one, or choose: {how_to_state(chosen)}."
        for field, headers in found.items()
        if len(headers) > 1
    ]
    problems += [
        f"{table.name} has no column {required[field]}. Its columns are: "
        f"{', '.join(table.columns):.400}. Call one {field!r}, or say which it is: "
        f"{how_to_state(chosen)}."
        for field in missing
    ]
    refuse(problems)
    return {field: headers[0] for field, headers in found.items()}


def how_to_state(columns: Mapping[str, str], *, in_experiment: bool = False) -> str:
    """`columns` as it is written in Python, in a terminal and, if asked, in an experiment file."""
    options = " ".join(f"--column {shlex.quote(f'{h}={field}')}" for h, field in columns.items())
    entry = f"; beside `file:` in an experiment's cases, columns: {to_json(columns)}"
    return f"columns={dict(columns)!r} (in a terminal, {options}{entry * in_experiment})"
