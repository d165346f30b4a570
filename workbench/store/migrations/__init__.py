"""Format 6's second half: tell what each earlier run was, from its name, notes and cases.

Like the SQL files beside it, this is never edited once released, so it imports nothing of ours.
"""

import hashlib
import json
import re
import sqlite3
from typing import Any

Header = dict[str, Any]
LAB_RUN = re.compile(r"(.+)/(?:(?:baseline|sample)-[0-9a-f]{8}|held-out-\d+)")
REGRADED = re.compile(r"These are the trials of (.+?), graded again")
EXPLORER_RETEST = re.compile(r"(.+)/retest-\d+")


def fill_in_run_facts(store: sqlite3.Connection) -> None:
    runs = store.execute("SELECT id, name, header FROM runs ORDER BY started_at, rowid").fetchall()
    headers = {run_id: json.loads(text) for run_id, _, text in runs}
    for run_id, name, _ in runs:
        header = headers[run_id]
        role, parent = _role(store, run_id, name, headers)
        has_tally = role == "lab" and header["baseline"] is not None
        header["notes"] = [
            [note, "tally" if has_tally and not place else "remark"]
            for place, note in enumerate(header["notes"])
        ]
        header["variants"] = [_variant(info, role) for info in header["variants"]]
        header["objections"] = []
        store.execute(
            "UPDATE runs SET role = ?, parent = ?, header = ? WHERE id = ?",
            (role, parent, json.dumps(header), run_id),
        )
    _number_suites(store, headers)
    for night in store.execute("SELECT * FROM nights").fetchall():
        conclusion = json.dumps(_conclusion(store, headers, *night))
        store.execute("UPDATE runs SET conclusion = ? WHERE id = ?", (conclusion, night[0]))
    # Code is hashed in another way from here on, and nothing else tells whose these drafts are.
    store.execute(
        "UPDATE OR IGNORE revision_drafts SET baseline = ''"
        " WHERE lab NOT IN (SELECT parent FROM runs WHERE role = 'lab')"
    )


def _variant(info: dict[str, Any], role: str) -> dict[str, Any]:
    """A lab used to give a version to a task that had none."""
    if role == "lab" and re.fullmatch(r"lab [0-9a-f]{8}", info["settings"].get("version", "")):
        del info["settings"]["version"]
        identity = json.dumps(
            info["settings"] | {"max_cost_usd": None, "endpoint": [""]}, sort_keys=True
        )
        info["fingerprint"] = hashlib.sha256(identity.encode()).hexdigest()[:20]
    return info | {"has_source": False}


def _role(
    store: sqlite3.Connection, run_id: str, name: str, headers: dict[str, Header]
) -> tuple[str, str | None]:
    def has(rows: str, value: str) -> bool:
        return bool(store.execute(f"SELECT 1 FROM {rows}", [value]).fetchone())

    header, night = headers[run_id], name.removesuffix("-retests")
    if has("nights WHERE run_id = ?", run_id):
        return "night", None
    if name.endswith("-regraded") and (found := REGRADED.match("".join(header["notes"][:1]))):
        return "regraded", found[1]
    is_measured = has("outcomes WHERE run_id = ? AND purpose = 'measure'", run_id)
    if night != name and night in headers and not is_measured:
        return "retests", night
    if (found := EXPLORER_RETEST.fullmatch(name)) and found[1] in headers:
        return "retests", found[1]
    if found := LAB_RUN.fullmatch(name):
        return "lab", found[1]
    if lab := store.execute(
        "SELECT lab FROM revisions WHERE lab || '/' || name = ?", [name]
    ).fetchone():
        return "lab", lab[0]
    if header["study"] == "regressions" and header["variants"][1]["name"] == "mutant 1":
        return "mutation", None
    is_traffic = header["variants"][0]["settings"].get("task") == "recorded traces"
    return ("traffic" if is_traffic else "study"), None


def _number_suites(store: sqlite3.Connection, headers: dict[str, Header]) -> None:
    """Runs that share half their cases are on one suite. A subset that nobody watches is a part."""
    cases = {key: json.loads(body) for key, body in store.execute("SELECT * FROM cases")}
    asked = {key: json.dumps([case["id"], case["input"]]) for key, case in cases.items()}
    watched = {
        row[0] for row in store.execute("SELECT run_id FROM nights UNION SELECT run_id FROM pins")
    }
    roles = dict(store.execute("SELECT id, role FROM runs"))
    sets = {
        run_id: frozenset(map(asked.__getitem__, header["cases"]))
        for run_id, header in headers.items()
        if roles[run_id] in ("study", "night") and not header["selections"]
    }
    kept = {sets[run_id] for run_id in watched & sets.keys()}
    distinct = list(dict.fromkeys(sets.values()))
    whole_of = {
        own: max(larger, key=len)
        for own in distinct
        if own not in kept
        and (larger := [other for other in distinct if own < other and len(own) < 0.9 * len(other)])
    }
    latest: dict[str, frozenset[str]] = {}
    names = {}
    for own in (own for own in distinct if own not in whole_of):
        alike = (n for n, last in latest.items() if 2 * len(own & last) >= max(len(own), len(last)))
        names[own] = next(alike, f"earlier suite {len(latest) + 1}")
        latest[names[own]] = own
    for run_id, own in sets.items():
        whole = own
        while whole in whole_of:
            whole = whole_of[whole]
        row = (names[whole], "" if whole == own else "part", run_id)
        store.execute("UPDATE runs SET suite = ?, part = ? WHERE id = ?", row)
    store.execute("UPDATE runs SET suite = 'traffic' WHERE role = 'traffic'")
    rows = [(name, json.dumps(sorted(own))) for name, own in latest.items()]
    store.executemany("INSERT INTO unnamed_suites VALUES (?, ?)", rows)


def _conclusion(
    store: sqlite3.Connection,
    headers: dict[str, Header],
    run_id: str,
    baseline_id: str | None,
    gate: str,
    regressed: str,
) -> dict[str, Any]:
    header = dict(headers[run_id])
    (today,) = header["variants"]
    name = today["name"]
    sources = [[run_id, name, name, None]]
    if gate != "pass" and not json.loads(regressed):
        header["objections"] = [[gate, f"on the night, the gate was {gate!r}"]]
    if baseline_id is not None:
        old, pinned = headers[baseline_id]["variants"][-1], f"{name} (pinned)"
        sources.insert(0, [baseline_id, old["name"], pinned, None])
        ran = "SELECT DISTINCT case_id FROM results WHERE run_id = ?"
        claims = {case_id: "cleared" for (case_id,) in store.execute(ran, [run_id])}
        retests = "SELECT id FROM runs WHERE role = 'retests' AND parent = ? ORDER BY rowid"
        for (child,) in store.execute(retests, [run_id]).fetchall()[-1:]:
            claims |= headers[child]["claims"].get(name, {})
            sources += [[child, side, side, None] for side in (pinned, name)]
        header |= {
            "study": "recorded",
            "baseline": pinned,
            "variants": [old | {"name": pinned}, today],
            "claims": {name: claims | dict.fromkeys(json.loads(regressed), "regressed")},
            "notes": [[f"The baseline is the run {baseline_id}.", "remark"], *header["notes"]],
        }
    return {"header": header, "sources": sources}
