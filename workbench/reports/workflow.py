"""A GitHub workflow that installs this copy of the workbench, and makes a report every day."""

import glob
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

from workbench.formats.files import read_text
from workbench.records.errors import git_requirement, own_origin, refuse
from workbench.reports.needs import URL_VARIABLES, Needs
from workbench.reports.schedule import ScheduledReport, render, slug_of, write_files
from workbench.reports.wheel import WHEEL_NAME, write_wheel

LIST_DEPENDENCIES = (
    "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; "
    "print(*project.get('dependencies', []), sep=chr(10))"
)


def write_workflow(job: ScheduledReport, needs: Needs, to: Path | None, force: bool) -> list[Path]:
    """Returns the files to commit: the workflow, and a wheel if it installs from one."""
    top = next((f for f in (job.root, *job.root.parents) if (f / ".git").exists()), job.root)
    folder = job.root.relative_to(top)
    extras = f"[{','.join(sorted(needs.extras))}]" if needs.extras else ""
    reachable = _reachable_source(job.root, top, extras)
    wheels = [] if reachable else [job.root / "schedules" / WHEEL_NAME]
    _refuse_what_a_runner_lacks(job, top, wheels)
    # The projects of a repository share its workflows, and its caches.
    name = slug_of("-".join([*folder.parts, job.subject.name]))
    store = glob.escape((folder / job.path(job.store)).as_posix()).replace("${{", "*")
    hour, minute = job.time
    fields = {
        "name": name,
        "cron": f"{minute} {hour} * * *",
        "python": "{}.{}".format(*sys.version_info),
        "folder": _yaml_text(folder.as_posix()),
        "workbench": _shell_words(reachable or f"./schedules/{WHEEL_NAME}{extras}"),
        "requirements": _own_requirements(job.root, top),
        "secrets": {v: secret_for(v) for v in sorted(needs.variables | needs.optional)},
        "addresses": sorted(needs.variables & URL_VARIABLES),
        "command": _shell_words("workbench", *job.arguments),
        "store": _yaml_text(re.sub(r"^(?=[!#~ ])", "./", f"{store}*")),
        "out": _shell_words(job.path(job.out)),
        "summary": _shell_words(job.path(job.out / f"{job.subject.name}.md")),
    }
    files = {f"workbench-{name}.yml": render("workflow.yml", fields)}
    written = write_files(files, to or top / ".github/workflows", force=force)
    return [*written, *map(write_wheel, wheels)]


def secret_for(variable: str) -> str:
    """GitHub keeps the names that start with GITHUB_ for itself."""
    return f"WORKBENCH_{variable}" if variable.upper().startswith("GITHUB_") else variable


def _reachable_source(root: Path, top: Path, extras: str) -> str | None:
    """Where this copy came from, if a runner can get there. It has no SSH key and no login."""
    url = own_origin().get("url", "")
    if "vcs_info" in own_origin() and url.startswith("https://") and "@" not in url:
        return git_requirement(extras)
    checkout = Path(unquote(url.removeprefix("file://"))) if "dir_info" in own_origin() else None
    if checkout and _git(top, "ls-files", "--", checkout / "pyproject.toml"):
        return f"./{Path(os.path.relpath(checkout, root)).as_posix()}/{extras}"
    return None


def _own_requirements(root: Path, top: Path) -> str:
    """The command that installs the project's requirements or, without any, the repository's."""
    for folder in (root, top):
        file = folder / "pyproject.toml"
        tables = re.findall(r"^\[([\w-]+)\]", read_text(file), re.M) if file.exists() else []
        if (folder / "requirements.txt").exists():
            command = "python -m pip install -r requirements.txt"
        elif "project" not in tables:
            continue
        elif "build-system" in tables:
            command = "python -m pip install -e ."
        else:  # an application, which pip cannot build
            listed = '"$RUNNER_TEMP/requirements.txt"'
            command = (
                f'python -c "{LIST_DEPENDENCIES}" > {listed}\npython -m pip install -r {listed}'
            )
        return command if folder == root else f"cd {os.path.relpath(top, root)}\n{command}"
    return ""


def _refuse_what_a_runner_lacks(job: ScheduledReport, top: Path, wheels: list[Path]) -> None:
    given = (job.subject.source, job.subject.experiment, job.values_file, *wheels)
    inputs = [path.resolve() for path in given if path]
    refuse(
        f"{path} is outside the project, so a workflow would not find it. Move it in."
        for path in (*inputs, job.out, job.store)
        if not path.resolve().is_relative_to(job.root)
    )
    refuse(
        f"Git ignores {path}, so a workflow would not find it. Take out the rule that this "
        f"shows: git check-ignore -v {shlex.quote(str(path))}"
        for path in inputs
        if _git(top, "check-ignore", "--", path)
    )
    refuse(
        f"The parameter {name!r} is a path on this machine. Write {job.path(Path(value))} instead."
        for name, value in job.subject.values.items()
        if isinstance(value, str) and Path(value).is_relative_to(job.root)
    )


def _git(top: Path, *words: str | Path) -> bytes:
    """What git prints: nothing outside a repository."""
    if not (top / ".git").exists():
        return b""
    return subprocess.run(["git", *words], cwd=top, capture_output=True, check=False).stdout


def _shell_words(*words: str) -> str:
    """GitHub evaluates ${{ before the shell sees it, quoted or not."""
    return shlex.join(words).replace("${{", "$''{{")


def _yaml_text(text: str) -> str:
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
