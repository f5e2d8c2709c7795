-- The runs of version-1.sql, as the second version of the schema holds them once migrated.
BEGIN TRANSACTION;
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
INSERT INTO "alerts" VALUES(1,'pidex-code-reviewer:script:b:usage-limit-or-balance','pidex-code-reviewer:script:b','pidexd: a review lane hit a usage limit or ran out of balance
Project: /srv/shop
Lane: pidex-code-reviewer:script:b
Status: usage-limit-or-balance
Message: 402 Insufficient Balance
Time: 2026-12-25T11:11:22.590Z
What to do: Top up, or wait for the limit to reset. Then check it with: pidexd test pidex-code-reviewer:script:b','sent',1,1.79819708259202837947e+09,1.7981970825920290947e+09,1.79819708261078023913e+09,NULL);
CREATE TABLE dismissals (
    project TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    reason TEXT NOT NULL,
    dismissed_at TEXT NOT NULL,
    finding TEXT NOT NULL, repository TEXT, prefix TEXT,
    PRIMARY KEY (project, fingerprint)
);
INSERT INTO "dismissals" VALUES('/srv/shop','51e8469ae950','checked by the caller','2026-12-25T11:11:22.616Z','{"severity":"high","title":"The query is built from user input","file":"app/db.py","line":2,"end_line":null,"risk":"SQL injection","evidence":"cur.execute(\"SELECT * FROM users WHERE name = ''\" + name + \"''\")","fix":"Bind the name as a parameter.","evidence_status":"verified","in_change":true,"sources":["pidex-code-reviewer:script:a"],"classification":"secondary-only","disposition":"accepted","fingerprint":"51e8469ae950","round":"new","dismissed":null}',NULL,NULL);
CREATE TABLE event_files (
    path BLOB PRIMARY KEY,
    cursor TEXT NOT NULL
);
INSERT INTO "event_files" VALUES(X'2F7372762F726F6F742F73746174652F706970656C696E652D6576656E74732F73686F702F70312E6A736F6E6C','[493, "efd6bd7884c7ab5e", 2319526, 0, false, "493:1798197082196986195"]');
CREATE TABLE event_rows (
    path BLOB NOT NULL,
    digest TEXT NOT NULL,
    acted INTEGER NOT NULL,
    met INTEGER NOT NULL,
    updated_at REAL NOT NULL,
    PRIMARY KEY (path, digest)
);
INSERT INTO "event_rows" VALUES(X'2F7372762F726F6F742F73746174652F706970656C696E652D6576656E74732F73686F702F70312E6A736F6E6C','40541c989d509d2d52f62703728d64f0',1,1,1.7981970824405512809e+09);
INSERT INTO "event_rows" VALUES(X'2F7372762F726F6F742F73746174652F706970656C696E652D6576656E74732F73686F702F70312E6A736F6E6C','23c0278d18b917dad66267974243dad0',1,1,1.79819708244574570652e+09);
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL REFERENCES runs (run_id) ON DELETE CASCADE,
    event TEXT NOT NULL
);
INSERT INTO "events" VALUES(1,'20261225-111122-23bb0645','{"type":"run.accepted","time":"2026-12-25T11:11:22.444Z","run_id":"20261225-111122-23bb0645","state":"queued","gate":null,"lane_id":null,"status":null}');
INSERT INTO "events" VALUES(2,'20261225-111122-23bb0645','{"type":"lane.started","time":"2026-12-25T11:11:22.508Z","run_id":"20261225-111122-23bb0645","state":"running","gate":null,"lane_id":"pidex-code-reviewer:script:a","status":"running"}');
INSERT INTO "events" VALUES(3,'20261225-111122-23bb0645','{"type":"lane.started","time":"2026-12-25T11:11:22.510Z","run_id":"20261225-111122-23bb0645","state":"running","gate":null,"lane_id":"pidex-code-reviewer:script:b","status":"running"}');
INSERT INTO "events" VALUES(4,'20261225-111122-23bb0645','{"type":"lane.finished","time":"2026-12-25T11:11:22.544Z","run_id":"20261225-111122-23bb0645","state":"running","gate":null,"lane_id":"pidex-code-reviewer:script:b","status":"failed"}');
INSERT INTO "events" VALUES(5,'20261225-111122-23bb0645','{"type":"lane.finished","time":"2026-12-25T11:11:22.549Z","run_id":"20261225-111122-23bb0645","state":"running","gate":null,"lane_id":"pidex-code-reviewer:script:a","status":"success"}');
INSERT INTO "events" VALUES(6,'20261225-111122-23bb0645','{"type":"run.finished","time":"2026-12-25T11:11:22.608Z","run_id":"20261225-111122-23bb0645","state":"finished","gate":"needs-correction","lane_id":null,"status":null}');
INSERT INTO "events" VALUES(7,'20261225-111122-f3bcbcc3','{"type":"run.accepted","time":"2026-12-25T11:11:22.621Z","run_id":"20261225-111122-f3bcbcc3","state":"queued","gate":null,"lane_id":null,"status":null}');
INSERT INTO "events" VALUES(8,'20261225-111122-f3bcbcc3','{"type":"lane.started","time":"2026-12-25T11:11:22.650Z","run_id":"20261225-111122-f3bcbcc3","state":"running","gate":null,"lane_id":"pidex-code-reviewer:script:a","status":"running"}');
INSERT INTO "events" VALUES(9,'20261225-111122-aedba044','{"type":"run.accepted","time":"2026-12-25T11:11:22.672Z","run_id":"20261225-111122-aedba044","state":"queued","gate":null,"lane_id":null,"status":null}');
INSERT INTO "events" VALUES(10,'20261225-111122-aedba044','{"type":"lane.started","time":"2026-12-25T11:11:22.675Z","run_id":"20261225-111122-aedba044","state":"running","gate":null,"lane_id":"t1","status":"running"}');
INSERT INTO "events" VALUES(11,'20261225-111122-aedba044','{"type":"run.changed","time":"2026-12-25T11:11:22.705Z","run_id":"20261225-111122-aedba044","state":"running","gate":null,"lane_id":"t1","status":"queued"}');
INSERT INTO "events" VALUES(12,'20261225-111122-f3bcbcc3','{"type":"run.changed","time":"2026-12-25T11:11:22.713Z","run_id":"20261225-111122-f3bcbcc3","state":"running","gate":null,"lane_id":"pidex-code-reviewer:script:a","status":"queued"}');
CREATE TABLE facts (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO "facts" VALUES('watching:/srv/root/state/pipeline-events','1798197082.18369');
INSERT INTO "facts" VALUES('telegram-paused-until','1798197083.6107802');
CREATE TABLE idempotency_keys (
    key TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (run_id) ON DELETE CASCADE
);
INSERT INTO "idempotency_keys" VALUES('row:23c0278d18b917dad66267974243dad0:1','20261225-111122-23bb0645');
INSERT INTO "idempotency_keys" VALUES('k1','20261225-111122-f3bcbcc3');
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
    alone INTEGER NOT NULL, proven INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run_id, lane_id)
);
INSERT INTO "lane_outcomes" VALUES('20261225-111122-23bb0645','pidex-code-reviewer:script:a','/srv/shop',1.79819708260853743553e+09,1,41,1,1,1,1,0);
INSERT INTO "lane_outcomes" VALUES('20261225-111122-23bb0645','pidex-code-reviewer:script:b','/srv/shop',1.79819708260860061646e+09,0,34,0,0,0,0,0);
CREATE TABLE pipelines (
    project TEXT NOT NULL,
    pipeline_id TEXT NOT NULL,
    updated_at REAL NOT NULL,
    pipeline TEXT NOT NULL,
    PRIMARY KEY (project, pipeline_id)
);
INSERT INTO "pipelines" VALUES('/srv/shop','p1',1.79819708244576573373e+09,'{"project":"/srv/shop","pipeline_id":"p1","mode":null,"plan_key":"plan-1","task":"Let admins look up users","head":"fe1b5ebc6c0b9ece6b66e568c9faeef576ca7de6","started_at":"2026-12-25T11:11:22.196Z","quiet_since":1798197082.197,"inputs":{},"reviews":{"pidex-code-reviewer":"agents.output/code-review/1.md"},"stages":{},"closed_runs":["20261225-111122-23bb0645"],"last_actor":"pidex-code-reviewer"}');
CREATE TABLE requests (
    run_id TEXT PRIMARY KEY REFERENCES runs (run_id) ON DELETE CASCADE,
    request TEXT NOT NULL
);
INSERT INTO "requests" VALUES('20261225-111122-f3bcbcc3','{"request":{"project":"/srv/shop","project_id":null,"project_run_id":null,"trigger":"after-implementation","project_mode":"host-direct","task":null,"primary_artifact":null,"await_primary":false,"inputs":[],"base":null,"next_phase":null,"pipeline_id":null,"plan_key":null,"idempotency_key":"k1","lanes":[],"require_lanes":0},"pipeline_head":null,"pipeline_started_at":null}');
INSERT INTO "requests" VALUES('20261225-111122-aedba044','{"scopes":{"t1":"Read app/"}}');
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
INSERT INTO "runs" VALUES(1,'20261225-111122-23bb0645','/srv/shop','p1','after-implementation',NULL,0,1.79819708260837364194e+09,'{"run_id":"20261225-111122-23bb0645","kind":"review","project":"/srv/shop","trigger":"after-implementation","project_mode":"host-direct","pipeline_id":"p1","plan_key":"plan-1","project_id":null,"project_run_id":null,"state":"finished","gate":"needs-correction","skipped":null,"reviewed":true,"error":"parallel-review-needs-correction","message":"1 high or critical finding with evidence","route_to":"pidex-implementer","merge_artifact":"agents.output/parallel-agents/20261225-111122-23bb0645-after-implementation-merge.md","fence":"overlay","warnings":[],"config_errors":[],"task_checked":true,"subject":{"kind":"diff","base":"fe1b5ebc6c0b9ece6b66e568c9faeef576ca7de6","base_source":"pipeline-start","head":"fe1b5ebc6c0b9ece6b66e568c9faeef576ca7de6","files":["app/db.py"],"file_count":1,"inputs":[]},"primary":{"state":"ready","artifact":"agents.output/code-review/1.md","verdict":"APPROVED","route_to":"pidex-security"},"batch":null,"lanes":[{"status":"success","error":null,"warning_type":null,"message":null,"artifact":"agents.output/parallel-agents/20261225-111122-23bb0645-pidex-code-reviewer.script.a.after-implementation.md","patch":null,"verdict":"REJECTED","route_to":"orchestrator","routing_reason":"tested","routing_recovered":true,"exit_code":0,"duration_ms":41,"fence":{"backend":"overlay","violations":[],"violation_count":0,"warnings":[],"preview":null},"lane_id":"pidex-code-reviewer:script:a","key":"pidex-code-reviewer.script.a","role":"secondary","agent":"pidex-code-reviewer","provider":"script","model":"a","effort":"medium","timeout_seconds":60.0,"assigned_artifact":"agents.output/parallel-agents/20261225-111122-23bb0645-pidex-code-reviewer.script.a.after-implementation.md","attempts":1,"started_at":"2026-12-25T11:11:22.508Z","finished_at":"2026-12-25T11:11:22.549Z","archive_context_file":null,"archive_sync_status":null,"task":null},{"status":"failed","error":"child-pi-failed","warning_type":"usage-limit-or-balance","message":"402 Insufficient Balance","artifact":null,"patch":null,"verdict":null,"route_to":null,"routing_reason":null,"routing_recovered":false,"exit_code":1,"duration_ms":34,"fence":{"backend":"overlay","violations":[],"violation_count":0,"warnings":[],"preview":null},"lane_id":"pidex-code-reviewer:script:b","key":"pidex-code-reviewer.script.b","role":"secondary","agent":"pidex-code-reviewer","provider":"script","model":"b","effort":"medium","timeout_seconds":60.0,"assigned_artifact":"agents.output/parallel-agents/20261225-111122-23bb0645-pidex-code-reviewer.script.b.after-implementation.md","attempts":1,"started_at":"2026-12-25T11:11:22.510Z","finished_at":"2026-12-25T11:11:22.544Z","archive_context_file":null,"archive_sync_status":null,"task":null}],"adjudicator":{"status":"success","error":null,"warning_type":null,"message":null,"artifact":"agents.output/parallel-agents/20261225-111122-23bb0645-after-implementation-merge.md","patch":null,"verdict":"REJECTED","route_to":"pidex-implementer","routing_reason":"1 high or critical finding with evidence","routing_recovered":false,"exit_code":0,"duration_ms":0,"fence":{"backend":"overlay","violations":[],"violation_count":0,"warnings":[],"preview":null},"lane_id":"pidex-code-reviewer:pidexd:built-in","key":"merge","role":"merge","agent":"pidex-code-reviewer","provider":"pidexd","model":"built-in","effort":"none","timeout_seconds":0.0,"assigned_artifact":"agents.output/parallel-agents/20261225-111122-23bb0645-after-implementation-merge.md","attempts":0,"started_at":"2026-12-25T11:11:22.606Z","finished_at":"2026-12-25T11:11:22.607Z","archive_context_file":null,"archive_sync_status":null,"task":null},"findings":[{"severity":"high","title":"The query is built from user input","file":"app/db.py","line":2,"end_line":null,"risk":"SQL injection","evidence":"cur.execute(\"SELECT * FROM users WHERE name = ''\" + name + \"''\")","fix":"Bind the name as a parameter.","evidence_status":"verified","in_change":true,"sources":["pidex-code-reviewer:script:a"],"classification":"secondary-only","disposition":"accepted","fingerprint":"51e8469ae950","round":"new","dismissed":null}],"previous_run_id":null,"gone_findings":[],"resumes":0,"created_at":"2026-12-25T11:11:22.442Z","finished_at":"2026-12-25T11:11:22.608Z"}');
INSERT INTO "runs" VALUES(2,'20261225-111122-f3bcbcc3','/srv/shop',NULL,'after-implementation',NULL,0,NULL,'{"run_id":"20261225-111122-f3bcbcc3","kind":"review","project":"/srv/shop","trigger":"after-implementation","project_mode":"host-direct","pipeline_id":null,"plan_key":null,"project_id":null,"project_run_id":null,"state":"running","gate":null,"skipped":null,"reviewed":false,"error":null,"message":null,"route_to":null,"merge_artifact":null,"fence":"overlay","warnings":[],"config_errors":[],"task_checked":false,"subject":{"kind":"diff","base":"fe1b5ebc6c0b9ece6b66e568c9faeef576ca7de6","base_source":"merge-base","head":"fe1b5ebc6c0b9ece6b66e568c9faeef576ca7de6","files":["app/db.py"],"file_count":1,"inputs":[]},"primary":null,"batch":null,"lanes":[{"status":"queued","error":null,"warning_type":null,"message":null,"artifact":null,"patch":null,"verdict":null,"route_to":null,"routing_reason":null,"routing_recovered":false,"exit_code":null,"duration_ms":null,"fence":{"backend":"overlay","violations":[],"violation_count":0,"warnings":[],"preview":null},"lane_id":"pidex-code-reviewer:script:a","key":"pidex-code-reviewer.script.a","role":"secondary","agent":"pidex-code-reviewer","provider":"script","model":"a","effort":"medium","timeout_seconds":60.0,"assigned_artifact":"agents.output/parallel-agents/20261225-111122-f3bcbcc3-pidex-code-reviewer.script.a.after-implementation.md","attempts":0,"started_at":"2026-12-25T11:11:22.650Z","finished_at":null,"archive_context_file":null,"archive_sync_status":null,"task":null}],"adjudicator":null,"findings":[],"previous_run_id":null,"gone_findings":[],"resumes":0,"created_at":"2026-12-25T11:11:22.620Z","finished_at":null}');
INSERT INTO "runs" VALUES(3,'20261225-111122-aedba044','/srv/shop',NULL,'batch',NULL,0,NULL,'{"run_id":"20261225-111122-aedba044","kind":"batch","project":"/srv/shop","trigger":"batch","project_mode":"host-direct","pipeline_id":null,"plan_key":null,"project_id":null,"project_run_id":null,"state":"running","gate":null,"skipped":null,"reviewed":false,"error":null,"message":null,"route_to":null,"merge_artifact":null,"fence":"overlay","warnings":["t1: allowedTools is not enforced as written: pidexd cannot limit the tools of a command; only its fence holds it"],"config_errors":[],"task_checked":false,"subject":null,"primary":null,"batch":{"max_concurrency":3,"conflicts":[],"next_actions":[]},"lanes":[{"status":"queued","error":null,"warning_type":null,"message":null,"artifact":null,"patch":null,"verdict":null,"route_to":null,"routing_reason":null,"routing_recovered":false,"exit_code":null,"duration_ms":null,"fence":{"backend":"overlay","violations":[],"violation_count":0,"warnings":[],"preview":null},"lane_id":"t1","key":"task.t1","role":"task","agent":"scout","provider":"script","model":"a","effort":"medium","timeout_seconds":600.0,"assigned_artifact":"agents.output/parallel-agents/20261225-111122-aedba044-task.t1.batch.md","attempts":0,"started_at":"2026-12-25T11:11:22.675Z","finished_at":null,"archive_context_file":null,"archive_sync_status":null,"task":{"category":"analysis","risk_tier":"read-only","scope":"Read app/","workspace":"/srv/shop","target_paths":[],"changing":false,"approved":null,"allowed_tools":["read"],"tools_unenforced":"pidexd cannot limit the tools of a command; only its fence holds it","apply_command":null}}],"adjudicator":null,"findings":[],"previous_run_id":null,"gone_findings":[],"resumes":0,"created_at":"2026-12-25T11:11:22.671Z","finished_at":null}');
CREATE INDEX runs_by_finish ON runs (finished_at);
CREATE INDEX runs_by_project ON runs (project, seq);
CREATE INDEX runs_by_round ON runs (project, trigger, pipeline_id, seq);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run_id);
CREATE INDEX events_by_run ON events (run_id);
CREATE INDEX lane_outcomes_by_finish ON lane_outcomes (finished_at);
CREATE INDEX event_rows_by_digest ON event_rows (digest);
CREATE INDEX alerts_by_key ON alerts (dedupe_key, state);
CREATE INDEX alerts_by_due ON alerts (state, due_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',3);
INSERT INTO "sqlite_sequence" VALUES('events',12);
INSERT INTO "sqlite_sequence" VALUES('alerts',1);
COMMIT;
PRAGMA user_version = 2;
