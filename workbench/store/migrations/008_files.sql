-- The files of cases, each once. A case's body names its files by these digests.
CREATE TABLE files (
    sha256  TEXT NOT NULL UNIQUE,
    body    BLOB NOT NULL
);
