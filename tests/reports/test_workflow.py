"""GitHub workflows, whose steps are really run: on a fresh clone, in a new environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

import workbench as wb
from tests.conftest import CLOSED_PORT, DUMMY_KEY, REPOSITORY, need
from tests.report_tools import experiment, workbench

ON_NODE_24 = {
    *("actions/checkout@v5", "actions/setup-python@v6", "actions/upload-artifact@v6"),
    *("actions/cache/restore@v5", "actions/cache/save@v5"),
}


@pytest.fixture(autouse=True)
def repository(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init", "-q", "repository")
    monkeypatch.chdir("repository")
    return tmp_path / "repository"


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *words], check=True)


def schedule(*words):
    """The workflow's job, once actionlint has accepted it; and what the user was told."""
    need(shutil.which("actionlint"), "there is no actionlint on PATH")
    done = workbench("schedule", *words, "--for", "github")
    assert done.returncode == 0, done.stderr
    path = Path(done.stdout.splitlines()[0])
    linted = subprocess.run(["actionlint", path], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
    return yaml.safe_load(path.read_bytes())["jobs"]["report"], done.stderr


def step(job, name):
    return next((step for step in job["steps"] if step.get("name", "").startswith(name)), None)


class Runner:
    """Does what GitHub does with these workflows. Only the workbench's dependencies are there."""

    def __init__(self, job, repository, secrets):
        self.job, self.repository, self.secrets = job, repository, secrets
        self.home, self.runs, self.caches = repository.with_name("runner"), 0, []
        venv.create(self.home / "env", symlinks=True)
        (self.home / "dependencies").mkdir()
        for package in Path(sysconfig.get_path("purelib")).iterdir():
            if "workbench" not in package.name:
                (self.home / "dependencies" / package.name).symlink_to(package)
        (site,) = self.home.glob("env/lib/*/site-packages")
        (site / "dependencies.pth").write_text(str(self.home / "dependencies"))

    def run(self, *, restores=True, **context):
        """The exit code, and all that the run printed or showed."""
        self.runs += 1
        temp = self.home / str(self.runs)
        clone = temp / "clone"
        git("clone", "-q", self.repository, clone)
        values = {f"secrets.{name}": value for name, value in self.secrets.items()}
        values["inputs.new_baseline"] = context.get("new_baseline", "")
        values["github.event.repository.visibility"] = context.get("visibility", "private")
        machine = {
            "PATH": f"{self.home}/env/bin:/usr/bin:/bin",
            "PIP_NO_INDEX": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "DO_NOT_TRACK": "1",
            "GITHUB_RUN_NUMBER": str(self.runs),
            "GITHUB_RUN_ATTEMPT": "1",
            **dict.fromkeys(("HOME", "RUNNER_TEMP"), str(temp)),
            **{name: str(temp / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")},
        }
        status, said = 0, ""
        for step in self.job["steps"]:
            action, condition = step.get("uses", ""), step.get("if", "")
            if status and not (condition and (temp / "reported").exists()):
                continue
            if "restore" in action and restores and self.caches:
                shutil.copytree(self.caches[-1], clone, dirs_exist_ok=True)
                values["steps.restore.outputs.cache-matched-key"] = "a key"
            elif "save" in action and "outputs.keep == 'true'" in condition:
                if "keep=true" in text_of(temp / "GITHUB_OUTPUT"):
                    self.caches.append(temp / "cache")
                    for file in filter(Path.is_file, clone.glob(step["with"]["path"])):
                        copy = temp / "cache" / file.relative_to(clone)
                        copy.parent.mkdir(parents=True, exist_ok=True)
                        shutil.copy(file, copy)
            elif "run" in step:
                own = {
                    name: values.get(text[4:-3], "") for name, text in step.get("env", {}).items()
                }
                done = subprocess.run(
                    ["bash", "-e", "-c", step["run"]],
                    cwd=clone / self.job["defaults"]["run"]["working-directory"],
                    env=machine | own,
                    capture_output=True,
                    text=True,
                )
                status, said = status or done.returncode, said + done.stdout + done.stderr
                if step.get("id") == "report":
                    (temp / "reported").touch()
        return status, said + text_of(temp / "GITHUB_STEP_SUMMARY")


def text_of(path):
    return path.read_text() if path.exists() else ""


def test_a_new_projects_workflow_runs_as_written_and_a_lost_baseline_is_undecided(
    api, repository, monkeypatch
):
    folder = "my evals [1]"
    assert workbench("init", folder).returncode == 0
    monkeypatch.chdir(folder)
    case = {"id": "quick", "input": "hi", "must_not_include": "zebra"}
    experiment("night.yaml", cases=[case], variants={"haiku": {"model": "claude-haiku-4-5"}})
    job, told = schedule("night.yaml")
    assert "secrets: ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL." in told
    assert len(list(repository.glob(".github/workflows/*.yml"))) == 1
    assert {step["uses"] for step in job["steps"] if "uses" in step} == ON_NODE_24
    git("add", "-A", repository)
    git("commit", "-qm", "Check every night")
    runner = Runner(
        job, repository, {"ANTHROPIC_API_KEY": DUMMY_KEY, "ANTHROPIC_BASE_URL": api.url}
    )

    status, said = runner.run()
    assert status == 0 and "now pinned" in said and api.requests, said

    status, said = runner.run(restores=False)
    assert (status, len(runner.caches)) == (3, 1) and "Run workflow" in said, said
    assert "now pinned" not in said

    status, said = runner.run()
    assert (status, len(runner.caches)) == (0, 2) and "The baseline is the run" in said, said

    status, said = runner.run(restores=False, new_baseline="true")
    assert (status, len(runner.caches)) == (0, 3) and "now pinned" in said, said

    status, said = runner.run(visibility="public")
    assert status == 1 and "Anyone could read" in said and "Installing" not in said


def test_a_night_that_is_asked_for_a_new_baseline_replaces_the_old_one(monkeypatch):
    cases = [wb.Case(id=word, input=word, expected=word) for word in ("a", "b")]
    wb.nightly(cases, wb.Variant("own", task=lambda case: case.input))
    worse = wb.Variant("own", task=lambda case: "a")
    gates = []
    for state in ("kept", "new", "kept"):
        monkeypatch.setenv("WORKBENCH_BASELINE", state)
        gates.append(wb.nightly(cases, worse).gate)
    assert gates == ["fail", "pass", "pass"]


def test_every_variable_and_extra_of_the_experiment_is_passed_and_named(monkeypatch):
    for name in ("GITHUB_PAT", "OWN_KEY"):
        monkeypatch.setenv(name, "dummy-value-1")
    variants = {
        "own": {
            "model": "openai:small",
            "base_url": f"{CLOSED_PORT}/own",
            "api_key_env": "OWN_KEY",
        },
        "other": {"url": CLOSED_PORT, "headers": {"Authorization": "${GITHUB_PAT}"}},
    }
    checks = [{"judge": {"criterion": "It names ${price}.", "model": "claude-haiku-4-5"}}]
    words = [experiment("night.yaml", variants=variants, checks=checks), "--env", "DATABASE_URL"]
    job, told = schedule(*words)
    needed = "ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, DATABASE_URL"
    assert f"{needed}, WORKBENCH_GITHUB_PAT, OWN_KEY." in told
    report = step(job, "Run the report")
    assert report["env"]["GITHUB_PAT"] == "${{ secrets.WORKBENCH_GITHUB_PAT }}"
    assert {"OWN_KEY", "DATABASE_URL"} < report["env"].keys() and "dummy" not in str(job)
    assert ".whl[openai]" in step(job, "Install the workbench")["run"]
    for scheduler in ("systemd", "cron"):
        told = workbench("schedule", *words, "--for", scheduler).stderr
        assert f"{needed}, GITHUB_PAT, OWN_KEY." in told

    without_its_server = {"PATH": "/usr/bin:/bin", "ANTHROPIC_BASE_URL": ""}
    bash = ["bash", "-e", "-c", report["run"]]
    done = subprocess.run(bash, env=without_its_server, capture_output=True, text=True)
    assert done.returncode and "ANTHROPIC_BASE_URL: is not among the secrets" in done.stderr


def test_a_clouds_and_the_projects_variables_are_passed(monkeypatch):
    for name in ("AWS_REGION", "AWS_BEARER_TOKEN_BEDROCK", "CORP_KEY", "DOOR"):
        monkeypatch.setenv(name, "dummy-value-1")
    with Path("pyproject.toml").open("a") as project:
        project.write(
            f"[tool.workbench.endpoints.anthropic]\nbase_url = '{CLOSED_PORT}/own'\n"
            "api_key_env = 'CORP_KEY'\nheaders = {X-Door = '${DOOR}'}\n"
        )
    variants = {"cloud": {"model": "bedrock:us.anthropic.claude-opus-5-5"}}
    checks = [{"judge": {"criterion": "It is kind.", "model": "claude-haiku-4-5"}}]
    job, told = schedule(experiment("night.yaml", variants=variants, checks=checks))
    assert ": AWS_BEARER_TOKEN_BEDROCK, AWS_REGION, CORP_KEY, DOOR." in told
    assert ".whl[bedrock]" in step(job, "Install the workbench")["run"]


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ("https://example.com/wb.git", "'eval-workbench @ git+https://example.com/wb.git@abc123'"),
        ("ssh://git@example.com/wb.git", "./schedules/eval_workbench-9-py3-none-any.whl"),
        ("tools/workbench", "./tools/workbench/"),
    ],
)
def test_the_workbench_comes_from_where_this_copy_came(origin, source, tmp_path, monkeypatch):
    recorded = {"url": origin, "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    if "://" not in origin:
        Path(origin).mkdir(parents=True)
        Path(origin, "pyproject.toml").touch()
        git("add", origin)
        recorded = {"url": Path(origin).resolve().as_uri(), "dir_info": {}}
    info = tmp_path / "site/eval_workbench-9.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: eval-workbench\nVersion: 9\n")
    (info / "direct_url.json").write_text(json.dumps(recorded))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(info.parent), str(REPOSITORY)]))
    job, _ = schedule(experiment("night.yaml"))
    assert step(job, "Install the workbench")["run"].endswith(f"pip install {source}\n")
    assert Path("schedules").exists() == source.endswith(".whl")


@pytest.mark.parametrize(
    ("file", "text", "installed"),
    [
        ("requirements.txt", "rich", "repository: -r requirements.txt"),
        ("evals/pyproject.toml", "[build-system]\n[project]", "evals: -e ."),
        ("pyproject.toml", "[project]\ndependencies = ['rich>1', 'six']", "rich>1\nsix"),
    ],
)
def test_the_projects_own_requirements_are_installed(file, text, installed, tmp_path, monkeypatch):
    experiment("evals/night.yaml").with_name("pyproject.toml").touch()
    Path(file).write_text(text)
    monkeypatch.chdir("evals")
    script = step(schedule("night.yaml")[0], "Install the project")["run"]
    pip = 'pip() { echo "${PWD##*/}: ${*:2}"; cat "$RUNNER_TEMP"/*.txt || true; }\n'
    bash = ["bash", "-e", "-c", pip + re.sub("python -m pip", "pip", script)]
    machine = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "RUNNER_TEMP": str(tmp_path)}
    assert installed in subprocess.check_output(bash, env=machine, text=True)


def test_what_a_runner_would_not_find_is_refused(repository):
    experiment("night.yaml")
    github = ["schedule", "night.yaml", "--for", "github"]
    assert "Write kept.db" in workbench(*github, "-p", "store", repository / "kept.db").stderr
    Path(".gitignore").write_text("*.whl\n")
    assert "git check-ignore -v" in workbench(*github).stderr and not Path(".github").exists()
