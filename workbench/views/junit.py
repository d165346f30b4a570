"""JUnit XML for CI: a test for each case, and one for the gate."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from workbench.records.findings import CaseRow, Findings
from workbench.views.headline import headline
from workbench.views.text import render_text
from workbench.views.trials import plain_marks
from workbench.views.wording import one_line, visible

MOST_OUTPUT_CHARS = 2000
# Against a baseline, a case that was already failing or flaky is not the candidate's doing.
IN_A_COMPARISON = {
    "regressed": "failure",
    "errors": "error",
    "stable": "",
    "fixed": "",
    "rose": "",
}
ON_ITS_OWN = {"failing": "failure", "flaky": "failure", "errors": "error", "stable": ""}
GATE = {"fail": "failure", "undecided": "error"}


def render_junit(findings: Findings) -> str:
    name = findings.record.name
    root = Element("testsuites", name=name)
    results = IN_A_COMPARISON if findings.comparisons else ON_ITS_OWN
    if findings.gate == "pass":  # what the gate's rules allow must not turn a build red
        results = {state: result for state, result in results.items() if not result}
    for variant, rows in findings.rows.items():
        suite = SubElement(root, "testsuite", name=f"{name}.{variant}")
        for row in rows:
            _add_case(suite, row, results.get(row.state, "skipped"))
    suite = SubElement(root, "testsuite", name=name)
    if findings.decision:
        properties = SubElement(suite, "properties")
        for key, value in (("decision", findings.decision), ("choice", findings.choice or "")):
            SubElement(properties, "property", name=key, value=value)
    gate = SubElement(suite, "testcase", classname=name, name="gate")
    if result := GATE.get(findings.gate):
        problem = SubElement(gate, result, message=str(headline(findings)), type=findings.gate)
        problem.text = "\n".join(findings.gate_reasons)
    SubElement(gate, "system-out").text = render_text(findings)
    for group in (root, *root):
        _add_totals(group)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{visible(tostring(root, "unicode"))}\n'


def _add_case(suite: Element, row: CaseRow, result: str) -> None:
    time = f"{sum(trial.latency_s or 0 for trial in row.candidate):.3f}"
    case = SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=row.case_id, time=time
    )
    if not result:
        return
    message = f"{row.state}: {one_line(row.reason, 500)}" if row.reason else row.state
    sides = {"baseline": row.baseline, "trials": row.candidate}
    lines = [f"{side}: {plain_marks(trials)}" for side, trials in sides.items() if trials]
    if trial := next((trial for trial in row.candidate if not trial.passed), None):
        cut = " [cut]" if len(trial.output) > MOST_OUTPUT_CHARS else ""
        lines.append(f"trial {trial.number}: {one_line(trial.reason)}")
        lines.append(f"output: {trial.output[:MOST_OUTPUT_CHARS]}{cut}")
    SubElement(case, result, message=message).text = "\n".join(lines)


def _add_totals(group: Element) -> None:
    tags = Counter(element.tag for element in group.iter())
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    group.attrib.update({total: str(tags[tag]) for total, tag in totals.items()})
