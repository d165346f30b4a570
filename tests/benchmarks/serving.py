"""The load server in a process of its own, for the length of a `with` block."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen


@dataclass
class LoadServer:
    url: str

    @property
    def environment(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "dummy-key-for-benchmarks"}

    def stats(self):
        with urlopen(f"{self.url}/stats") as response:
            return json.load(response)


@contextmanager
def load_server(**options):
    command = [sys.executable, Path(__file__).with_name("load_server.py"), "--port=0"]
    command += [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield LoadServer(server.stdout.readline().strip())
        finally:
            server.kill()
