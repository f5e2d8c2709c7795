CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE,
    -- The project's path, or its id in project-pipeline mode.
    project TEXT NOT NULL,
    pipeline_id TEXT,
    trigger TEXT NOT NULL,
    -- The one-off process that runs it; null when a daemon does.
    owner TEXT,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    finished_at REAL,
    run TEXT NOT NULL
);
CREATE INDEX runs_by_finish ON runs (finished_at);
CREATE INDEX runs_by_project ON runs (project, seq);
CREATE INDEX runs_by_round ON runs (project, trigger, pipeline_id, seq);

-- Apart from the run, because it is large and is not rewritten at every step.
CREATE TABLE requests (
    run_id TEXT PRIMARY KEY REFERENCES runs (run_id) ON DELETE CASCADE,
    request TEXT NOT NULL
);

CREATE TABLE idempotency_keys (
    key TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (run_id) ON DELETE CASCADE
);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run_id);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL REFERENCES runs (run_id) ON DELETE CASCADE,
    event TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run_id);

-- One row for each lane that ran. It outlives the run, so that a lane's record spans retention.
CREATE TABLE lane_outcomes (
    run_id TEXT NOT NULL,
    lane_id TEXT NOT NULL,
    project TEXT NOT NULL,
    finished_at REAL NOT NULL,
    succeeded INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    findings INTEGER NOT NULL,
    with_evidence INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    alone INTEGER NOT NULL,
    PRIMARY KEY (run_id, lane_id)
);
CREATE INDEX lane_outcomes_by_finish ON lane_outcomes (finished_at);

CREATE TABLE dismissals (
    project TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    reason TEXT NOT NULL,
    dismissed_at TEXT NOT NULL,
    finding TEXT NOT NULL,
    PRIMARY KEY (project, fingerprint)
);

CREATE TABLE event_files (
    path BLOB PRIMARY KEY,
    cursor TEXT NOT NULL
);

-- How often a row has been acted on, and how often met since its file was last read from the top.
CREATE TABLE event_rows (
    path BLOB NOT NULL,
    digest TEXT NOT NULL,
    acted INTEGER NOT NULL,
    met INTEGER NOT NULL,
    updated_at REAL NOT NULL,
    PRIMARY KEY (path, digest)
);
CREATE INDEX event_rows_by_digest ON event_rows (digest);

CREATE TABLE pipelines (
    project TEXT NOT NULL,
    pipeline_id TEXT NOT NULL,
    updated_at REAL NOT NULL,
    pipeline TEXT NOT NULL,
    PRIMARY KEY (project, pipeline_id)
);

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    dedupe_key TEXT NOT NULL,
    lane_id TEXT,
    text TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('pending', 'sent', 'dropped')),
    attempts INTEGER NOT NULL DEFAULT 0,
    created_at REAL NOT NULL,
    due_at REAL NOT NULL,
    settled_at REAL,
    error TEXT
);
CREATE INDEX alerts_by_key ON alerts (dedupe_key, state);
CREATE INDEX alerts_by_due ON alerts (state, due_at);

CREATE TABLE facts (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
