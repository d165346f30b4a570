-- What each run is, so that nothing has to be read out of its name or its notes.
ALTER TABLE runs ADD COLUMN role TEXT NOT NULL DEFAULT 'study';
ALTER TABLE runs ADD COLUMN parent TEXT;  -- the run that it retests or regrades, or its lab
ALTER TABLE runs ADD COLUMN suite TEXT NOT NULL DEFAULT 'default';
ALTER TABLE runs ADD COLUMN part TEXT NOT NULL DEFAULT '';  -- empty for the whole suite
ALTER TABLE runs ADD COLUMN conclusion TEXT;  -- JSON: how a night fared against its baseline
CREATE INDEX runs_by_parent ON runs (parent);

-- Suites from before suites had names. Each takes the name of the first run on its cases.
CREATE TABLE unnamed_suites (
    name       TEXT PRIMARY KEY,
    questions  TEXT NOT NULL  -- JSON: the id and input of each case
) WITHOUT ROWID;

-- A digest of where the model's calls went. Null where that is not known, or there were none.
ALTER TABLE trials ADD COLUMN endpoint TEXT;
CREATE INDEX trials_by_case ON trials (case_hash) WHERE instr(body, '"tool_calls":[{');
ALTER TABLE answers ADD COLUMN endpoint TEXT;

-- Long texts, each once. A trial's body holds "§<digest>" in their place.
CREATE TABLE texts (
    digest  TEXT NOT NULL UNIQUE,
    body    TEXT NOT NULL  -- a JSON string
);
