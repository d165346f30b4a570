"""What a case's files cost in time and disk: python -m tests.benchmarks.documents

Each row is 20 cases with a file each, two variants and three trials. The model is the load server.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import workbench as wb
from tests.benchmarks.serving import load_server
from tests.documents import pdf_bytes, put
from tests.helpers import HAIKU

CASES, TRIALS = 20, 120
PAGE = "Sixty characters of an invoice, as they stand on each line.\n" * 30


def photo(path, number):
    noise = np.random.default_rng(number).integers(0, 256, (1500, 2000, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path.with_suffix(".jpg"), quality=85)
    return path.with_suffix(".jpg")


KINDS = {
    "PDF, 1 page": lambda path, n: put(path, pdf_bytes(f"{n}\n{PAGE}")),
    "PDF, 50 pages": lambda path, n: put(path, pdf_bytes(*[f"{n}\n{PAGE}"] * 50)),
    "photo": photo,
}


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def measure(name, make, folder):
    paths = [make(folder / f"{n}.pdf", n) for n in range(CASES)]
    store, old = folder / "results.db", wb.Variant("old", model=HAIKU, max_tokens=50)
    options = {"store": store, "name": "read", "progress": False, "retest": False}
    cases, reading = timed(lambda: [wb.Case(id=p.name, files=p, expected="x") for p in paths])

    def compare():
        new = old.replace(name="new", system="Be exact.")
        return wb.compare(cases, old, new, budget_usd=1000, **options)

    result, running = timed(compare)
    assert sum(trial.status == "ok" for trial in result.trials) == TRIALS, result
    _, replaying = timed(compare)
    _, showing = timed(lambda: wb.load_run("read", store=store)._repr_html_())
    files = sum(path.stat().st_size for path in paths) / 1e6
    print(
        f"{name:<15}read {reading:.2f} s; {running / TRIALS * 1000:.0f} ms a trial; replay "
        f"{replaying:.2f} s; open and show {showing:.2f} s; files {files:.1f} MB, store "
        f"{store.stat().st_size / 1e6:.1f} MB"
    )


def main():
    print("CPU time")
    with load_server() as server:
        os.environ.update(server.environment, ANTHROPIC_OPEN_TELEMETRY="false")
        for name, make in [
            ("(warming up)", lambda path, n: put(path, pdf_bytes(str(n)))),
            *KINDS.items(),
        ]:
            with tempfile.TemporaryDirectory() as folder:
                measure(name, make, Path(folder))


if __name__ == "__main__":
    main()
