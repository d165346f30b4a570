"""Writes docs/reference.md from the docstrings: python -m tests.reference"""

import inspect
import re
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import docstring_parser
import typer

import workbench as wb
from workbench.cli import app
from workbench.graders.judge_prompt import JudgeSettings

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
INTRODUCTION = """\
# Reference

Every public name, grouped by task, and then every command. The examples in the manual start with
`import workbench as wb`, and the [glossary](glossary.md) explains the terms. `help()` and a
notebook's Shift+Tab show the same text. `make reference` writes this page from the code.

A class without `wb.` before its name is one that a function returns. Those that display themselves
in a notebook also have [`to_html(path)`](#resultto_html)."""

TASKS = {
    "Run and compare": "run compare check_regressions estimate Estimate Options Target Price",
    "Describe cases": "Case load_cases Dataset File",
    "Describe an agent": "Variant Tool State MCP",
    "Grade answers": "checks Metric Grade Judge judges",
    "Read a result": "Result Run Comparison Summary Contrast Difference Plan Trial ToolCall",
    "Open earlier results": "load_run load_trials compare_runs regrade",
    "Look into the answers": "Explorer themes Themes pairwise Pairwise",
    "Improve a prompt": "PromptLab Iteration optimize Optimization Edit load_prompt",
    "Label answers": "Labeler export_review import_labels reviews Reviews true_rate TrueRate",
    "Test a judge": "agreement Agreement calibrate Calibration audit Audit probe Probes",
    "Run from a file or pytest": "load_experiment suite Experiment project_root",
    "Watch over time": "nightly pin history History prune",
    "Test the suite itself": "doctor Checkup LiveCheckup mutate Mutations",
    "Use traces": "load_traces Traces draft_cases load_drafts Drafts Phoenix Langfuse",
    "Handle errors": "WorkbenchError InputError FatalError GateError ToolError",
}

# Users are handed these and never make one, so their constructors are not shown.
RETURNED = {
    name: getattr(import_module(f"workbench.{module}"), name)
    for module, names in {
        "judging.agreement": "Agreement",
        "judging.audit": "Audit",
        "judging.calibration": "Calibration",
        "judging.pairwise": "Pairwise",
        "judging.probes": "Probes",
        "judging.reviews": "Reviews",
        "judging.themes": "Themes",
        "judging.true_rate": "TrueRate",
        "lab.search.optimization": "Optimization",
        "monitoring.doctor": "Checkup",
        "monitoring.history": "History",
        "monitoring.live_checkup": "LiveCheckup",
        "monitoring.mutation": "Mutations",
        "records.findings": "Summary Contrast Difference Plan",
        "studies.estimate": "Estimate",
        "studies.experiment_file": "Experiment",
        "studies.results": "Result Run Comparison",
        "traces.drafts": "Drafts",
        "traces.traces": "Traces",
    }.items()
    for name in names.split()
}

# Where a class also has members that only the package uses, these are the ones for users.
MEMBERS = {
    "Case": "replace to_dict",
    "Contrast": "",
    "Difference": "",
    "Experiment": "select run estimate",
    "Explorer": "selected",
    "File": "read_bytes read_text base64 data_url block",
    "Grade": "passed value",
    "Iteration": "run confirm save variant variant_of",
    "Judge": "replace save",
    "Labeler": "agreement",
    "MCP": "",
    "Metric": "",
    "Options": "",
    "PromptLab": "variant run",
    "Target": "",
    "Tool": "replace",
    "Trial": "passed outcome reason state context conversation replies",
    "Variant": "replace grid",
}

# An annotation cannot have a docstring of its own.
STATE = """Marks the parameter of a tool that gets the trial's state, as in `shop: wb.State[dict]`.

The state is what the variant's `setup` returned. The model never sees this parameter."""


@dataclass
class Entry:
    """One public name, as the page shows it."""

    name: str
    signature: str = ""
    description: str = ""
    arguments: dict[str, str] = field(default_factory=dict)
    """What each means, or "" where the docstring does not say."""
    attributes: dict[str, str] = field(default_factory=dict)
    members: list["Entry"] = field(default_factory=list)
    is_module: bool = False


def one_line(text):
    return " ".join((text or "").split())


def described(name, docstring, parameters=None):
    """`parameters` are those of a function or a constructor."""
    parsed = docstring_parser.parse(
        inspect.cleandoc(docstring or ""), docstring_parser.Style.GOOGLE
    )
    entry = Entry(name, description="\n\n".join(map(one_line, paragraphs(parsed))))
    explained = {p.arg_name.lstrip("*"): one_line(p.description) for p in parsed.params}
    if parameters is None:
        entry.attributes = explained
        return entry
    entry.signature = str(inspect.Signature(parameters))
    entry.arguments = explained | {p.name: explained.get(p.name, "") for p in parameters}
    return entry


def paragraphs(parsed):
    return re.split(r"\n\s*\n", parsed.description.strip()) if parsed.description else []


def parameters_of(function):
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]


def of_class(name, cls):
    takes_arguments = inspect.isfunction(cls.__init__) and name not in RETURNED
    is_made_up = (cls.__doc__ or "").startswith(f"{cls.__name__}(")  # as for a bare dataclass
    parameters = parameters_of(cls.__init__) if takes_arguments else None
    entry = described(name, "" if is_made_up else cls.__doc__, parameters)
    # These take their fields as keywords, which their constructors' signatures do not list.
    if fields := getattr(JudgeSettings if cls is wb.Judge else cls, "model_fields", None):
        entry.arguments = {n: text for n, text in entry.arguments.items() if text or n in fields}
        entry.arguments |= {n: "" for n in fields if n not in entry.arguments}
    entry.members = [of_member(f"{cls.__name__}.{n}", getattr(cls, n)) for n in member_names(cls)]
    return entry


def member_names(cls):
    if cls.__name__ in MEMBERS:
        return MEMBERS[cls.__name__].split()
    owners = [cls] if cls in (wb.Run, wb.Comparison) else cls.__mro__
    return dict.fromkeys(
        name
        for owner in owners
        if owner.__module__.startswith("workbench")
        for name, member in vars(owner).items()
        if not name.startswith("_")
        and name != "sheet"  # how a result lays itself out
        and (name != "to_html" or cls is RETURNED["Result"])  # the same for every result
        and (inspect.isfunction(member) or isinstance(member, property | cached_property))
    )


def of_member(name, member):
    parameters = parameters_of(member) if callable(member) else None
    return described(name, inspect.getdoc(member), parameters)


def entry_of(name):
    if name in RETURNED:
        return of_class(name, RETURNED[name])
    thing, name = getattr(wb, name), f"wb.{name}"
    if thing is wb.State:
        return described(name, STATE)
    if isinstance(thing, ModuleType):
        entry = described(name, thing.__doc__)
        entry.is_module = True
        entry.members = [of_member(f"{name}.{n}", getattr(thing, n)) for n in thing.__all__]
        return entry
    return of_class(name, thing) if inspect.isclass(thing) else of_member(name, thing)


def entries():
    return {task: list(map(entry_of, names.split())) for task, names in TASKS.items()}


def commands():
    """Each command as an entry whose signature is its arguments."""
    for name, command in typer.main.get_command(app).commands.items():
        entry = Entry(f"workbench {name}", description=one_line(command.help))
        for parameter in command.params:
            shown = ", ".join(parameter.opts)
            if parameter.param_type_name == "argument":
                shown = parameter.name.upper()
                entry.signature += f" {shown}" if parameter.required else f" [{shown}]"
            entry.arguments[shown] = one_line(parameter.help)
        yield entry


def gaps():
    """What a reader of the page, or of `help()`, would look for in vain."""
    listed = " ".join(TASKS.values()).split()
    yield from (f"wb.{name} is under no task" for name in wb.__all__ if name not in listed)
    tops = [entry for group in entries().values() for entry in group]
    for entry in [*tops, *(member for top in tops for member in top.members), *commands()]:
        if not entry.description:
            yield f"{entry.name} has no summary"
        if unexplained := [name for name, meaning in entry.arguments.items() if not meaning]:
            yield f"{entry.name} does not explain {', '.join(unexplained)}"


def table(heading, meanings):
    rows = [f"| `{name}` | {text.replace('|', '&#124;')} |" for name, text in meanings.items()]
    return ["\n".join([f"| {heading} | Meaning |", "|---|---|", *rows])] if rows else []


def section(entry, level=3):
    """A method that takes arguments gets a section, and all other members share one table."""
    yield f"{'#' * level} `{entry.name}`"
    if entry.signature:
        yield f"```text\n{entry.name}{entry.signature}\n```"
    yield entry.description
    yield from table("Argument", entry.arguments)
    methods = [m for m in entry.members if m.arguments and not entry.is_module]
    yield from table(
        "Name", entry.attributes | dict(row(m) for m in entry.members if m not in methods)
    )
    for method in methods:
        yield from section(method, level + 1)


def row(member):
    arguments = (f"<br>`{name}`: {meaning}" for name, meaning in member.arguments.items())
    return member.name.rpartition(".")[2] + member.signature, one_line(
        member.description
    ) + "".join(arguments)


def anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def link(heading):
    return f"[{heading}](#{anchor(heading)})"


def reference():
    groups = entries() | {"Command line": list(commands())}
    contents = [
        f"| {link(task)} | {', '.join(link(f'`{entry.name}`') for entry in group)} |"
        for task, group in groups.items()
    ]
    blocks = [INTRODUCTION, "\n".join(["| Task | Names |", "|---|---|", *contents])]
    for task, group in groups.items():
        blocks += [f"## {task}", *(block for entry in group for block in section(entry))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
