-- What people and judges said of an output. Each source has a row of its own.
CREATE TABLE labels (
    output       TEXT NOT NULL,  -- a digest of the case's id and input, the answer and tool calls
    check_name   TEXT NOT NULL,  -- 'overall' for the trial as a whole
    source       TEXT NOT NULL,  -- 'human', 'model' for imported model labels, or a judge's key
    graded_by    TEXT NOT NULL,  -- 'human', or a model
    label        TEXT NOT NULL,  -- 'pass', 'fail' or 'unsure'
    note         TEXT NOT NULL,
    case_id      TEXT NOT NULL,
    answer       TEXT NOT NULL,  -- a digest of the answer alone
    trial_id     INTEGER REFERENCES trials (id),
    labelled_at  TEXT NOT NULL,
    PRIMARY KEY (output, check_name, source)
) WITHOUT ROWID;
CREATE INDEX labels_by_source ON labels (source);

-- The chance that each trial drawn for review had of being drawn.
CREATE TABLE review_samples (
    trial        TEXT NOT NULL,
    check_name   TEXT NOT NULL,
    probability  REAL NOT NULL,
    PRIMARY KEY (trial, check_name)
) WITHOUT ROWID;

-- Paid answers from outside a study: audits, calibrations, probes and themes.
CREATE TABLE answers (
    key   TEXT PRIMARY KEY,
    body  TEXT NOT NULL
) WITHOUT ROWID;
