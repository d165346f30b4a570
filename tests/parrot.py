"""A scripted model for the widgets' tests: it knows the words that its system prompt names."""

import json

import workbench as wb
from tests.scripted_api import last_user_text, system_text

HAIKU = "claude-haiku-4-5-20251001"
BASELINE = wb.Variant("base", model=HAIKU, system="Know: fruit.", max_tokens=50)
CASES = [
    wb.Case(id=f"{kind}-{n}", input=f"{kind} {n}", expected="known", tags=kind, split=split)
    for kind, dev in (("fruit", 3), ("metal", 8))
    for n, split in enumerate(["dev"] * dev + ["test"] * 2)
]


def parrot(request):
    system = system_text(request)
    if "output_config" not in request or "format" not in request["output_config"]:
        return "known" if last_user_text(request).split()[0] in system else "no idea"
    wanted = request["output_config"]["format"]["schema"]["properties"]
    if "themes" in wanted:
        theme = {"name": "Unknown metals", "description": "", "severity": "high", "failures": [1]}
        return json.dumps({"themes": [theme]})
    if "edits" in wanted:
        edit = {"text": "system", "old": "fruit", "new": "fruit, metal"}
        return json.dumps({"reason": "It knows no metal.", "edits": [edit]})
    return json.dumps({"description": "It had no idea."})
