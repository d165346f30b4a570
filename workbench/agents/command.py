"""The user's agent as a program in any language: the input goes in, and the answer comes out."""

import asyncio
import json
import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.agents.base import Attempt, Services
from workbench.agents.watched import WatchedAgent
from workbench.models.recording.variables import overruled
from workbench.records.case import Case
from workbench.records.errors import FatalError, InputError, refuse
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.variant import Variant
from workbench.user_code import TRACE_PARENT, Returned, time_limit

MAX_ANSWER_BYTES = 8 * MAX_OUTPUT_CHARS
LAST_WORDS = 600


class CommandAgent(WatchedAgent):
    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._folder = Path(variant.cwd or ".").resolve()
        program, where = variant.command[0], f"variant {variant.name!r}"
        if not self._folder.is_dir():
            raise InputError(f"{where}: there is no folder {variant.cwd}. Mend cwd=.")
        if not shutil.which(self._folder / program if os.sep in program else program):
            raise InputError(
                f"{where}: {program!r} is no program that can be run. Give the program and each of "
                "its arguments as items of a list, as in command=['node', 'agent.js']."
            )
        files = [self._folder / word for word in variant.command[1:]]
        folders = [self._folder, *(path.parent for path in files if os.path.isfile(path))]  # noqa: PTH113 - never raises
        refuse(
            f"{where}: {path} sets {name}, and the program would get the recorder's address in its "
            f"place. Set {name} in the environment too, so that its calls go on to that server."
            for path, name in (overruled(folders, os.environ) if variant.capture else ())
        )

    def check(self, case: Case) -> None:
        if case.later_turns:
            raise InputError(
                f"{case.label}: a command is given one input, so it cannot be given later_turns. "
                "Drop them, or give the conversation as the input."
            )

    async def run_once(self, case: Case, attempt: Attempt, services: Services) -> Returned:
        environment = dict(os.environ)
        if attempt.seen:
            environment = await services.recorder.environment(attempt.seen, environment)
        environment["WORKBENCH_FILES"] = json.dumps(list(map(os.fspath, case.files)))
        if parent := TRACE_PARENT.get():
            environment["TRACEPARENT"] = parent
        started, loop = time.perf_counter(), asyncio.get_running_loop()
        try:
            process, output = await loop.subprocess_exec(
                _Output,
                *self.variant.command,
                cwd=self._folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise FatalError(f"{self.variant.command[0]} cannot be started: {error}.") from None
        try:
            stdin: Any = process.get_pipe_transport(0)
            stdin.write(str(case).encode(errors="replace"))
            stdin.close()
            async with time_limit(attempt.meter.timeout_s):
                await output.has_ended.wait()
                _end(process)  # what it left behind would hold its output open
                await output.is_whole.wait()
        except TimeoutError:
            return Returned.late(attempt.meter.timeout_s)
        finally:
            _end(process)
            await output.has_exited.wait()
            process.close()
        return output.as_returned(process.get_returncode(), time.perf_counter() - started)


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self._answer, self._complaint = bytearray(), b""
        self.has_exited, self.is_whole = asyncio.Event(), asyncio.Event()
        self.has_ended = asyncio.Event()
        """It has exited, or has said too much."""

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._complaint = (self._complaint + data)[-8 * LAST_WORDS :]
        elif len(self._answer) <= MAX_ANSWER_BYTES:
            self._answer += data
        else:
            self.has_ended.set()

    def process_exited(self) -> None:
        self.has_exited.set()
        self.has_ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_whole.set()

    def as_returned(self, status: int | None, seconds: float) -> Returned:
        text = self._answer.decode("utf-8-sig", errors="replace").strip()
        if len(self._answer) > MAX_ANSWER_BYTES:
            return Returned(None, f"the agent's answer is over {MAX_ANSWER_BYTES:,} bytes", seconds)
        if status or not text:
            how = f"ended with status {status}" if status else "printed no answer"
            # Whole words only, since half a key would not be masked.
            words = self._complaint.decode(errors="replace").split()
            while len(" ".join(words)) > LAST_WORDS:
                del words[0]
            return Returned(None, f"the command {how}: {' '.join(words)}".rstrip(": "), seconds)
        with suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(text), dict) and "output" in fields:
                return Returned(fields, None, seconds)
        return Returned(text, None, seconds)


def _end(process: asyncio.SubprocessTransport) -> None:
    """With whatever it has started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.get_pid(), signal.SIGKILL) if os.name == "posix" else process.kill()
