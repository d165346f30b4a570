"""Every test runs in an empty folder, with a dummy key, no telemetry and no way out."""

import os
import signal
from pathlib import Path
from shutil import which

import pytest
from hypothesis import settings

pytest_plugins = ["tests.scripted_api"]

REPOSITORY = Path(__file__).parent.parent
CLOSED_PORT = "http://127.0.0.1:9"
DUMMY_KEY = "sk-ant-dummy-key-for-tests"

CLOUDS = ("AWS_", "GOOGLE_", "CLOUD_ML_")
QUIET = {
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "PHOENIX_DISCOVER_CONFIG": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
}
os.environ.update(QUIET, OPENBLAS_NUM_THREADS="1")
# Started in the background, this process would ignore Ctrl-C, and so would those that tests stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def need(present, reason):
    """Skip where something is absent, except in CI, where nothing may skip."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.node.get_closest_marker("live"):
        return
    for name in os.environ.keys() - QUIET.keys():
        if name.startswith(("ANTHROPIC_", "OPENAI_", "PHOENIX_", "LANGFUSE_", "OTEL_", *CLOUDS)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", CLOSED_PORT)
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path / "no-profiles"))
    # No cloud's library may look for credentials in the user's files or at a metadata address.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ):
        monkeypatch.setenv(name, str(tmp_path / "no-credentials"))
    for provider in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{provider}_BASE_URL", CLOSED_PORT)
        monkeypatch.setenv(f"{provider}_API_KEY", DUMMY_KEY)


@pytest.fixture
def hurried(monkeypatch):
    """Waits a hundredth as long after a fault. Call it to set how long an outage is waited for."""
    from workbench.models import downtime, pacing

    for name in ("FAULT_DELAYS_S", "BUSY_DELAYS_S"):
        monkeypatch.setattr(pacing, name, tuple(delay / 100 for delay in getattr(pacing, name)))
    for name in ("SHORTEST_GAP_S", "LONGEST_GAP_S", "PATIENCE_S"):
        monkeypatch.setattr(downtime, name, getattr(downtime, name) / 100)
    monkeypatch.setattr(pacing, "PAUSE_GROWTH", 1.1)
    return lambda patience_s: monkeypatch.setattr(downtime, "PATIENCE_S", patience_s)


@pytest.fixture(scope="session")
def public_data():
    """Published results from other projects, which are kept outside this repository."""
    folder = Path(os.environ.get("WORKBENCH_PUBLIC_DATA", REPOSITORY.parent / "shared" / "data"))
    need(folder.is_dir(), "the public data is absent: set WORKBENCH_PUBLIC_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def chromium():
    path = which("chromium") or which("chromium-browser") or which("google-chrome")
    need(path, "there is no Chromium on PATH")
    return path


@pytest.fixture
def page(chromium):
    """A browser page, 1280 pixels wide. Each test has its own: Playwright holds an event loop."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 1280, "height": 900})
        browser.close()
