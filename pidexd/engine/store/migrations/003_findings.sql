-- Each stored finding gets the state that its dismissal and its disposition stood for.
UPDATE runs SET run = json_set(run, '$.findings', json((
    SELECT json_group_array(CASE
        WHEN json_extract(value, '$.dismissed') IS NOT NULL THEN json_set(
            value, '$.state', 'dismissed', '$.cleared_by', 'a person',
            '$.cleared_because', json_extract(value, '$.dismissed')
        )
        WHEN json_extract(value, '$.disposition') IN ('rejected-no-evidence', 'duplicate')
        OR json_extract(value, '$.classification') = 'contradicted' THEN json_set(
            value, '$.state', 'overruled', '$.cleared_by', 'the adjudicator',
            '$.cleared_because', json_extract(value, '$.disposition')
        )
        ELSE json_set(value, '$.state', 'open')
    END) FROM json_each(run, '$.findings')
))) WHERE json_array_length(run, '$.findings') > 0;

UPDATE runs SET run = json_set(run, '$.gone_findings', json((
    SELECT json_group_array(json_set(
        value, '$.state', 'fixed', '$.cleared_by', 'the change',
        '$.cleared_because', 'its code has changed'
    )) FROM json_each(run, '$.gone_findings')
))) WHERE json_array_length(run, '$.gone_findings') > 0;

UPDATE runs SET run = json_set(run, '$.unseen_findings', json((
    SELECT json_group_array(json_set(value, '$.state', 'open')) FROM json_each(run, '$.unseen_findings')
))) WHERE json_array_length(run, '$.unseen_findings') > 0;

-- Each finding's latest state in its series of rounds: a pipeline's, a branch's or one commit's.
CREATE TABLE findings (
    project TEXT NOT NULL,
    trigger TEXT NOT NULL,
    series TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    state TEXT NOT NULL,
    -- The subject on which a reviewer last said that it holds.
    subject TEXT,
    -- The last run that listed it, which may have been pruned since.
    run_id TEXT NOT NULL,
    updated_at REAL NOT NULL,
    finding TEXT NOT NULL,
    PRIMARY KEY (project, trigger, series, fingerprint)
);

-- Before this table, the last merged run of each series held what the next round had to know.
WITH merged AS (
    SELECT *, coalesce(
        'pipeline:' || pipeline_id,
        'branch:' || json_extract(run, '$.subject.branch'),
        'commit:' || coalesce(json_extract(run, '$.subject.head'), '') || ':' || coalesce(
            (SELECT group_concat(value, ',') FROM json_each(run, '$.subject.inputs')), ''
        )
    ) AS series, coalesce(json_extract(run, '$.subject.tree'), run_id) AS subject
    FROM runs WHERE finished_at IS NOT NULL AND json_extract(run, '$.kind') = 'review'
    AND json_extract(run, '$.merge_artifact') IS NOT NULL
), latest AS (
    SELECT *, max(seq) FROM merged GROUP BY project, trigger, series
), listed AS (
    SELECT latest.*, value FROM latest, json_each(run, '$.findings')
    UNION ALL
    SELECT latest.*, value FROM latest, json_each(run, '$.unseen_findings')
)
INSERT OR IGNORE INTO findings SELECT
    project, trigger, series, json_extract(value, '$.fingerprint'), json_extract(value, '$.state'),
    subject, run_id, finished_at,
    json_insert(
        value, '$.sighting', json_object('subject', subject),
        -- The first format had no reports, so each of a finding's sources gets one.
        '$.reports', json((
            SELECT json_group_array(json_object(
                'source', source.value,
                'severity', json_extract(listed.value, '$.severity'),
                'title', json_extract(listed.value, '$.title'),
                'evidence_status', json_extract(listed.value, '$.evidence_status'),
                'fingerprint', json_extract(listed.value, '$.fingerprint')
            )) FROM json_each(listed.value, '$.sources') AS source
        ))
    )
FROM listed;

-- The git folder that the project's worktrees share, and its path in them. A worktree may be gone.
ALTER TABLE findings ADD COLUMN repository TEXT;
ALTER TABLE findings ADD COLUMN prefix TEXT;
CREATE INDEX findings_by_fingerprint ON findings (fingerprint);

-- One row for each finding that a lane reported, however many rounds list it. It outlives its run.
CREATE TABLE lane_findings (
    project TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    lane_id TEXT NOT NULL,
    -- The run in which the lane first reported it.
    run_id TEXT NOT NULL,
    -- No other reviewer had it then.
    alone INTEGER NOT NULL,
    -- It was withdrawn, or an adjudicator overruled it.
    refuted INTEGER NOT NULL,
    with_evidence INTEGER NOT NULL,
    proven INTEGER NOT NULL,
    -- A true quote, a proof or an adjudicator speaks for it.
    backed INTEGER NOT NULL,
    PRIMARY KEY (project, fingerprint, lane_id)
);

-- A run that is still stored names its findings.
INSERT OR IGNORE INTO lane_findings SELECT
    runs.project, json_extract(value, '$.fingerprint'), lane_id, run_id,
    json_array_length(value, '$.sources') = 1,
    json_extract(value, '$.state') = 'overruled',
    json_extract(value, '$.evidence_status') IN ('verified', 'moved'),
    EXISTS (
        SELECT 1 FROM json_each(found.value, '$.reports') AS report
        WHERE json_extract(report.value, '$.source') = lane_id
        AND json_extract(report.value, '$.proof_status') = 'proven'
    ),
    json_extract(value, '$.evidence_status') IN ('verified', 'moved')
    OR json_extract(value, '$.disposition') = 'accepted'
FROM lane_outcomes JOIN runs USING (run_id), json_each(run, '$.findings') AS found
WHERE lane_id IN (SELECT source.value FROM json_each(found.value, '$.sources') AS source)
AND json_extract(value, '$.round') IS NOT 'unconfirmed'
ORDER BY seq;

-- Of a pruned run only the sums are left, so its findings get numbers in place of fingerprints.
WITH RECURSIVE numbers (number) AS (
    SELECT 1 UNION ALL
    SELECT number + 1 FROM numbers WHERE number < (SELECT max(findings) FROM lane_outcomes)
)
INSERT INTO lane_findings SELECT
    project, run_id || ':' || number, lane_id, run_id,
    number <= alone, 0, number <= with_evidence, number <= proven, number <= accepted
FROM lane_outcomes JOIN numbers ON number <= findings
WHERE run_id NOT IN (SELECT run_id FROM runs);

ALTER TABLE lane_outcomes RENAME TO counted_outcomes;
CREATE TABLE lane_outcomes (
    run_id TEXT NOT NULL,
    lane_id TEXT NOT NULL,
    project TEXT NOT NULL,
    finished_at REAL NOT NULL,
    succeeded INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (run_id, lane_id)
);
INSERT INTO lane_outcomes
SELECT run_id, lane_id, project, finished_at, succeeded, duration_ms FROM counted_outcomes;
DROP TABLE counted_outcomes;
CREATE INDEX lane_outcomes_by_finish ON lane_outcomes (finished_at);

-- A bench outlives its run and those of its reviews.
CREATE TABLE benches (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    bench_id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    bench TEXT NOT NULL
);
