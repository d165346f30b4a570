"""A stock analyst for made-up companies: a local search tool, and a check on its tickers."""

import json
import re
from pathlib import Path

import workbench as wb

HERE = Path(__file__).parent
COMPANIES = json.loads((HERE / "companies.json").read_text(encoding="utf-8"))
MOST_RESULTS = 4


def search(query: str) -> list[str]:
    """Search company filings and news. Returns the best few passages.

    Args:
        query: A ticker or company name, and what you want to know.
    """
    wanted = set(re.findall(r"\w+", query.lower()))
    found = [
        f"{company['name']} ({ticker}): {passage}"
        for ticker, company in COMPANIES.items()
        if wanted & {ticker.lower(), company["name"].split()[0].lower()}
        for passage in company["passages"]
    ]
    found.sort(key=lambda passage: -len(wanted & set(re.findall(r"\w+", passage.lower()))))
    return found[:MOST_RESULTS]


def right_ticker(case, trial):
    """The note names the company that was asked about, and no other."""
    wanted = case.input["ticker"]
    named = sorted(COMPANIES.keys() & set(re.findall(r"[A-Z]+", trial.output)))
    return wb.Grade(
        named == [wanted], explanation=f"wanted {wanted}; it names {', '.join(named) or 'none'}"
    )
