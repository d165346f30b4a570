-- Cases made from traces, which wait here, out of git, until someone accepts or dismisses them.
CREATE TABLE drafts (
    id     TEXT PRIMARY KEY,
    state  TEXT NOT NULL,  -- waiting, accepted or dismissed
    body   TEXT NOT NULL   -- JSON: the redacted case, why it failed, and its traces
);
