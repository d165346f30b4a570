"""Alerts as a POST of JSON, whose `text` chat services show as it is."""

from __future__ import annotations

import html
from collections.abc import Sequence

from workbench.project import StrPath
from workbench.records.errors import CallError, InputError
from workbench.records.hashing import digest, jsonable
from workbench.records.history import Alert
from workbench.records.secrets import Redactor
from workbench.store.codec import dump
from workbench.store.database import Store
from workbench.store.history import add_posted_alerts, posted_alerts
from workbench.views.history import describe_alert

TIMEOUT_S = 15


def post_new_alerts(alerts: Sequence[Alert], url: str, store: StrPath | None) -> list[Alert]:
    """The store remembers what was delivered, so a failed post is made again next time."""
    if not url.lower().startswith(("http://", "https://")):
        raise InputError("The webhook's URL must start with https:// or http://.")
    keyed = {digest([url, a.kind, a.variant, a.run]): a for a in alerts if a.ended is None}
    if not keyed:
        return []
    with Store(store) as opened:
        posted = posted_alerts(opened)
        new = {key: alert for key, alert in keyed.items() if key not in posted}
        if new:
            _post(list(new.values()), url)
            add_posted_alerts(opened, new)
    return list(new.values())


def _post(alerts: Sequence[Alert], url: str) -> None:
    """A webhook's URL is its key, so no message quotes it."""
    import httpx2

    # Slack reads <!channel> as a mention.
    text = html.escape("\n".join(map(describe_alert, alerts)), quote=False)
    body = dump(Redactor()({"text": text, "alerts": jsonable(alerts)}))
    headers = {"content-type": "application/json"}
    try:
        answer = httpx2.post(url, content=body, headers=headers, timeout=TIMEOUT_S)
        problem = "" if answer.is_success else f"answered {answer.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        problem = f"could not be reached ({type(error).__name__})"
    if problem:
        raise CallError(f"The webhook {problem}. Check its URL; the alerts will be posted again.")
