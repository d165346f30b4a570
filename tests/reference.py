"""Writes docs/reference.md from the code: python -m tests.reference"""

import inspect
from pathlib import Path

import typer

import workbench as wb
from workbench.cli import app

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"


def first_paragraph(thing):
    return " ".join((thing.__doc__ or "").strip().split("\n\n")[0].split())


def call(name, function):
    """The signature without its annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def row(shown, meaning):
    return f"| `{shown}` | {meaning} |".replace(" | None", " or None")


def members(cls):
    for owner in cls.__mro__:
        for name, member in vars(owner).items():
            if owner.__module__.startswith("workbench") and not name.startswith("_"):
                if isinstance(member, property):
                    yield row(name, first_paragraph(member))
                elif inspect.isfunction(member):
                    yield row(call(name, member), first_paragraph(member))


def python_names():
    yield from ("## Python", "", "| `wb.` | |", "|---|---|")
    for name in sorted(wb.__all__, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(wb, name)
        if name == "State":
            yield row(name, "Marks a tool's parameter that takes the trial's state.")
        else:
            yield row(
                call(name, thing) if inspect.isfunction(thing) else name, first_paragraph(thing)
            )
    shared = list(members(wb.Run.__base__))
    tables = {"Any result": shared}
    tables |= {
        f"`{c.__name__}`": [r for r in members(c) if r not in shared]
        for c in (wb.Run, wb.Comparison, wb.Optimization, wb.Dataset)
    }
    for title, rows in tables.items():
        yield from ("", f"### {title}", "", "| | |", "|---|---|", *rows)


def commands():
    yield from ("", "## Command line")
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = " ".join(["workbench", name, *(p.name.upper() for p in arguments)])
        yield from ("", f"### `{usage}`", "", " ".join(command.help.split()))
        if command.params:
            yield from ("", "| | |", "|---|---|")
        for p in command.params:
            yield row(p.name.upper() if p in arguments else ", ".join(p.opts), p.help or "")


def reference():
    heading = ["# Reference", "", "`make reference` writes this page from the code.", ""]
    return "\n".join([*heading, *python_names(), *commands(), ""])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
