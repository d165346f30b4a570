"""Suites as pytest tests. Every session imports this, so it loads the rest only when needed."""

import re
import sys
from pathlib import Path

import pytest

EXPERIMENTS = "workbench_experiments"
HAS_VARIANTS = re.compile(rb"^(?:\xef\xbb\xbf)?variants\s*:", re.M | re.I)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(EXPERIMENTS, "Experiment files to collect as tests.", type="paths")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Trials cost money, so a file is collected only where it was asked for by name."""
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    is_listed = file_path in parent.config.getini(EXPERIMENTS)
    is_named = parent.session.isinitpath(file_path) and HAS_VARIANTS.search(file_path.read_bytes())
    if not (is_listed or is_named):
        return None
    from workbench.pytest_plugin.collection import ExperimentFile

    return ExperimentFile.from_parent(parent, path=file_path)


def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> pytest.Collector | None:
    module = sys.modules.get("workbench.studies.experiment_file")
    if not (module and type(obj) is module.Experiment and collector.funcnamefilter(name)):
        return None
    from workbench.pytest_plugin.collection import SuiteCollector

    return SuiteCollector.from_parent(collector, name=name, experiment=obj)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Each comparison's headline. It rides on the reports, so that it comes from workers too."""
    reports = (report for group in terminalreporter.stats.values() for report in group)
    headlines = {
        re.sub(r"::(?:gate|case\[.*)$", "", report.nodeid): text
        for report in reports
        for title, text in getattr(report, "sections", ())
        if title == "Captured decision call"
    }
    for suite, headline in headlines.items():
        terminalreporter.write_line(f"{suite}: {headline}")
