-- Baselines. The newest pin that fits a suite and a variant's name counts.
CREATE TABLE pins (
    run_id    TEXT NOT NULL REFERENCES runs (id),
    variant   TEXT NOT NULL,  -- the name of the variant whose baseline it is
    by_user   INTEGER NOT NULL,
    pinned_at TEXT NOT NULL
);

-- How each nightly run fared against its baseline.
CREATE TABLE nights (
    run_id       TEXT PRIMARY KEY REFERENCES runs (id),
    baseline_id  TEXT REFERENCES runs (id),
    gate         TEXT NOT NULL,
    regressed    TEXT NOT NULL  -- JSON: case ids
);

CREATE TABLE posted_alerts (
    key  TEXT PRIMARY KEY  -- a digest of the alert and the webhook
) WITHOUT ROWID;
