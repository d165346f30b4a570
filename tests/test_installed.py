"""The wheel, installed outside the checkout and used as a new user would: `make test-wheel`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import REPOSITORY

pytestmark = pytest.mark.installed
UV = Path(sys.executable).with_name("uv")


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_new_project_runs_the_demo_and_a_report(tmp_path, monkeypatch):
    succeed(UV, "build", "--wheel", "--out-dir", "dist", REPOSITORY)
    (wheel,) = tmp_path.glob("dist/*.whl")
    succeed(UV, "venv", "--python", os.environ.get("WORKBENCH_TEST_PYTHON", sys.executable), "env")
    install = [
        UV,
        "pip",
        "install",
        "--python",
        tmp_path / "env",
        "-c",
        REPOSITORY / "constraints.txt",
    ]
    workbench = tmp_path / "env/bin/workbench"

    succeed(*install, wheel)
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

    succeed(*install, f"{wheel}[local]")
    assert "24 cases × 3 trials" in succeed(workbench, "demo")
    assert Path("reports/demo.html").exists()
    succeed(
        workbench, "report", "notebooks/quickstart.ipynb", "-p", "tag", "smoke", "-p", "trials", "1"
    )
    assert "with-examples" in Path("reports/quickstart.html").read_text(encoding="utf-8")
