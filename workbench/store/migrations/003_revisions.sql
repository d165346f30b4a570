-- The prompts that a lab has tried. The result of each is the run `<lab>/<name>`.
CREATE TABLE revisions (
    lab       TEXT NOT NULL,
    name      TEXT NOT NULL,
    basis     TEXT NOT NULL,  -- digest of the baseline, cases and graders that it was tried with
    texts     TEXT NOT NULL,  -- JSON: the prompt, model and tool descriptions
    PRIMARY KEY (lab, name)
);

-- The edit in a lab's editors, run or not.
CREATE TABLE revision_drafts (
    lab       TEXT NOT NULL,
    baseline  TEXT NOT NULL,  -- the fingerprint of the variant that it edits
    texts     TEXT NOT NULL,
    PRIMARY KEY (lab, baseline)
) WITHOUT ROWID;

-- Each time that held-out cases were unlocked.
CREATE TABLE held_out_looks (
    lab       TEXT NOT NULL,
    revision  TEXT NOT NULL,
    cases     TEXT NOT NULL,  -- digest of the held-out cases
    run_name  TEXT NOT NULL
);

-- Each time that a revision was written to a prompt file.
CREATE TABLE saved_revisions (
    lab       TEXT NOT NULL,
    revision  TEXT NOT NULL,
    path      TEXT NOT NULL
);
