"""The wheel, installed outside the checkout and used as a new user would: `make test-wheel`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import REPOSITORY
from tests.test_docs import write_out

pytestmark = pytest.mark.installed
UV = Path(sys.executable).with_name("uv")
AFTERWARDS = """
print(result.confirm().decision, "shop" in lab.iteration.draft["system"])
lab.run(system="Ask for the order number.")
"""


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    succeed(UV, "build", "--wheel", "--out-dir", folder, REPOSITORY)
    python = os.environ.get("WORKBENCH_TEST_PYTHON", sys.executable)
    succeed(UV, "venv", "--python", python, folder / "env")
    return folder / "env"


@pytest.fixture(scope="module")
def wheel(environment):
    return next(environment.parent.glob("*.whl"))


def install(environment, requirement):
    pinned = "-c", REPOSITORY / "constraints.txt", "--reinstall-package", "eval-workbench"
    succeed(UV, "pip", "install", "--python", environment, *pinned, requirement)


@pytest.mark.parametrize("source", ["git", "wheel"])
def test_the_readmes_three_uses_work_in_an_empty_folder(environment, wheel, source, api):
    def support(request):
        if not is_broken and "sonnet" in request["model"]:
            return "What is your order number? We refund duplicates."
        return "Sorry." if is_broken else "We refund duplicates."

    from_git = f"eval-workbench @ git+{REPOSITORY.as_uri()}"
    install(environment, from_git if source == "git" else wheel)
    api.reply, is_broken = support, False
    write_out(REPOSITORY / "README.md")
    with Path("page.py").open("a", encoding="utf-8") as page:
        page.write(AFTERWARDS)
    assert succeed(environment / "bin/python", "page.py").split() == ["ship", "True"]

    report = [environment / "bin/workbench", "report", "support.yaml"]
    succeed(*report)
    is_broken = True
    night = subprocess.run(report, capture_output=True, text=True)
    assert night.returncode == 1 and "charged-twice" in night.stdout
    assert "support.yaml" in succeed(report[0], "schedule", "support.yaml", "--for", "cron")


def test_a_new_project_runs_the_demo_and_a_report(environment, wheel, monkeypatch):
    workbench = environment / "bin/workbench"
    install(environment, wheel)
    succeed(workbench, "init", "my project")
    monkeypatch.chdir("my project")
    shipped = {path.name for path in REPOSITORY.glob("notebooks/*.ipynb")}
    assert {path.name for path in Path().glob("notebooks/*")} == shipped
    suites = {
        path.name for path in REPOSITORY.glob("data/*") if path.is_dir() and "." not in path.name
    }
    assert {path.name for path in Path().glob("data/*")} == suites

    bare = subprocess.run([workbench, "demo"], capture_output=True, text=True)
    assert bare.returncode == 2 and "pip install" in bare.stderr and "[local]" in bare.stderr

    install(environment, f"{wheel}[local]")
    assert "24 cases × 3 trials" in succeed(workbench, "demo")
    assert Path("reports/demo.html").exists()
    succeed(
        workbench, "report", "notebooks/quickstart.ipynb", "-p", "tag", "smoke", "-p", "trials", "1"
    )
    assert "with-examples" in Path("reports/quickstart.html").read_text(encoding="utf-8")
