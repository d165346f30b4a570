CREATE TABLE runs (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    started_at  TEXT NOT NULL,
    updated_at  TEXT NOT NULL,
    finished    INTEGER NOT NULL DEFAULT 0,
    git_sha     TEXT,
    git_dirty   INTEGER,
    header      TEXT NOT NULL,  -- JSON: variants, cases, rules and what retesting showed
    summary     TEXT            -- JSON: the findings, as to_dict() gives them
);
CREATE INDEX runs_by_name ON runs (name);

CREATE TABLE cases (
    key   TEXT PRIMARY KEY,
    body  TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE trials (
    id           INTEGER PRIMARY KEY,
    run_id       TEXT NOT NULL REFERENCES runs (id),  -- the run that drew it
    variant      TEXT NOT NULL,
    fingerprint  TEXT NOT NULL,
    case_id      TEXT NOT NULL,
    case_hash    TEXT NOT NULL,
    sample       TEXT NOT NULL,
    trial        INTEGER NOT NULL,
    ran_at       TEXT NOT NULL,
    git_sha      TEXT,
    git_dirty    INTEGER,
    agent_model  TEXT,
    status       TEXT NOT NULL,
    cost_usd     REAL,
    latency_s    REAL,
    body         TEXT NOT NULL  -- JSON: output, error, tool calls, transcript, usage, metadata
);
CREATE INDEX trials_by_run ON trials (run_id);
CREATE INDEX trials_by_fingerprint ON trials (fingerprint);

CREATE TABLE grades (
    trial_id     INTEGER NOT NULL REFERENCES trials (id),
    grader       TEXT NOT NULL,  -- the grader's fingerprint
    body         TEXT NOT NULL,
    PRIMARY KEY (trial_id, grader)
) WITHOUT ROWID;

-- Which trials a run stands on, and how its graders judged them.
CREATE TABLE outcomes (
    run_id     TEXT NOT NULL REFERENCES runs (id),
    trial_id   INTEGER NOT NULL REFERENCES trials (id),
    purpose    TEXT NOT NULL,
    outcome    TEXT NOT NULL,
    graded_by  TEXT,
    reason     TEXT NOT NULL,
    graders    TEXT NOT NULL,  -- JSON: fingerprints of the grades that were used, in order
    PRIMARY KEY (run_id, trial_id)
) WITHOUT ROWID;
CREATE INDEX outcomes_by_trial ON outcomes (trial_id);

-- Paid replies and batch ids of trials that have not finished yet.
CREATE TABLE journal (
    name   TEXT NOT NULL,
    key    TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (name, key)
) WITHOUT ROWID;

CREATE VIEW results AS
SELECT o.run_id, t.ran_at, t.git_sha, t.variant, t.agent_model, t.case_id, t.trial,
       o.outcome = 'passed' AS passed, o.graded_by, o.reason,
       o.outcome, t.git_dirty, t.cost_usd, t.latency_s, t.id AS trial_id
FROM outcomes o JOIN trials t ON t.id = o.trial_id
WHERE o.purpose = 'measure';

CREATE VIEW all_grades AS
SELECT o.run_id, t.ran_at, t.variant, t.case_id, t.trial, o.purpose, o.outcome,
       json_extract(g.body, '$.check') AS check_name,
       json_extract(g.body, '$.label') AS label,
       json_extract(g.body, '$.score') AS score,
       json_extract(g.body, '$.explanation') AS explanation,
       json_extract(g.body, '$.graded_by') AS graded_by,
       t.id AS trial_id
FROM outcomes o JOIN trials t ON t.id = o.trial_id
LEFT JOIN grades g
       ON g.trial_id = t.id AND g.grader IN (SELECT value FROM json_each(o.graders));
