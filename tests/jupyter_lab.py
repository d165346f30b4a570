"""A real JupyterLab on loopback, and a notebook in it that a test can drive."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect

from tests.conftest import CLOSED_PORT, DUMMY_KEY, REPOSITORY

PATIENCE_MS = 90_000
EXECUTE = """async code => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    const request = kernel.requestExecute({code, stop_on_error: false});
    let printed = "";
    request.onIOPub = ({content}) => printed += content.text ?? content.evalue ?? "";
    await request.done;
    return printed.trim();
}"""
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
OPTIONS = (
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    "--ServerApp.terminals_enabled=False",
)
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
    "@jupyterlab/extensionmanager-extension/plugin": {"enabled": False},
}


def notebook_of(*cells):
    return nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)], metadata=KERNEL)


@contextmanager
def jupyter_lab(folder):
    """Serves `folder`, and gives the server's address and token."""
    home = folder / ".jupyter"
    for plugin, settings in SETTINGS.items():
        path = home / "CONFIG" / "lab" / "user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")},
        **{f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")},
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_TOKEN": secrets.token_hex(),
        "PYTHONPATH": str(REPOSITORY),
        "ANTHROPIC_BASE_URL": CLOSED_PORT,
        "ANTHROPIC_API_KEY": DUMMY_KEY,
    }
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not list(home.glob("RUNTIME/jpserver-*-open.html")):
            assert server.poll() is None, (home / "server.log").read_text()
            assert time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.1)
        info = json.loads(next(home.glob("RUNTIME/jpserver-*.json")).read_text())
        yield {"url": info["url"], "token": info["token"], "folder": folder}
    finally:
        server.terminate()
        server.wait()


class Notebook:
    """Each has a folder, and so a store, of its own."""

    def __init__(self, page, server, notebook):
        self.page, name = page, secrets.token_hex(4)
        self.folder = server["folder"] / name
        self.folder.mkdir()
        self.path = self.folder / "work.ipynb"
        nbformat.write(notebook, self.path)
        self.widget = page.locator(".wb-live")
        self.alert = self.widget.get_by_role("alert")
        expect.set_options(timeout=PATIENCE_MS)
        page.set_default_timeout(PATIENCE_MS)
        query = f"?token={server['token']}"
        page.goto(f"{server['url']}lab/workspaces/{name}/tree/{name}/work.ipynb{query}")
        self._wait_for_kernel()

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )

    def _session(self, call):
        self.page.evaluate(f"async () => void await jupyterapp.shell.currentWidget.{call}")

    def command(self, name):
        self.page.evaluate("async name => void await jupyterapp.commands.execute(name)", name)

    def run_all(self):
        self.command("notebook:run-all-cells")
        assert not self.page.locator(".jp-RenderedText[data-mime-type$=stderr]").all_inner_texts()
        expect(self.widget.first).to_be_visible()

    def restart_kernel(self):
        self._session("sessionContext.restartKernel()")
        self._wait_for_kernel()

    def run_again(self):
        self.command("notebook:clear-all-cell-outputs")
        self.run_all()

    def restart(self):
        self.restart_kernel()
        self.run_again()

    def reopen(self):
        """As on the next day: the saved notebook, with a new kernel."""
        self.save()
        self.restart_kernel()
        self.page.reload()
        self._wait_for_kernel()

    def start(self, code):
        """Keep the kernel busy with `code`, as a cell does. `outcome` waits for its end."""
        self.page.evaluate(f"code => void ({EXECUTE})(code).then(t => window.printed = [t])", code)

    def outcome(self):
        return self.page.wait_for_function("window.printed").json_value()[0]

    def save(self):
        self._session("context.save()")
        return nbformat.read(self.path, 4)

    def close(self):
        self._session("sessionContext.shutdown()")

    def evaluate(self, code):
        """What the kernel prints for `code`, which it runs only when it is free."""
        return self.page.evaluate(EXECUTE, code)

    def button(self, name):
        return self.widget.get_by_role("button", name=name)

    def row(self, case_id):
        return self.widget.locator(f'[data-case="{case_id}"]')

    def settle(self):
        """Wait until the kernel has answered all that was clicked and typed."""
        expect(self.widget).to_have_attribute("aria-busy", "false")
