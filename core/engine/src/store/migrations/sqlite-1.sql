CREATE TABLE trunnion_schema (version INTEGER NOT NULL) STRICT;
INSERT INTO trunnion_schema VALUES (0);

CREATE TABLE trunnion_tasks (
    number INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    id BLOB NOT NULL,
    server BLOB NOT NULL,
    owner BLOB NOT NULL,
    phase INTEGER NOT NULL,
    version INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    due INTEGER NOT NULL,
    state BLOB NOT NULL,
    payload BLOB NOT NULL
) STRICT;
CREATE INDEX trunnion_tasks_by_due ON trunnion_tasks (server, phase, due);
CREATE INDEX trunnion_tasks_by_owner ON trunnion_tasks (owner, number);

CREATE TABLE trunnion_steps (
    task BLOB NOT NULL REFERENCES trunnion_tasks (key) ON DELETE CASCADE,
    key BLOB NOT NULL,
    name BLOB NOT NULL,
    result BLOB NOT NULL,
    PRIMARY KEY (task, key)
) STRICT;

CREATE TABLE trunnion_owners (owner BLOB PRIMARY KEY, unfinished INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX trunnion_owners_idle ON trunnion_owners (owner) WHERE unfinished <= 0;
CREATE TRIGGER trunnion_task_made AFTER INSERT ON trunnion_tasks WHEN new.phase < 2 BEGIN
    INSERT INTO trunnion_owners (owner, unfinished) VALUES (new.owner, 1)
    ON CONFLICT DO UPDATE SET unfinished = unfinished + 1;
END;
CREATE TRIGGER trunnion_task_ended AFTER UPDATE OF phase ON trunnion_tasks WHEN old.phase < 2 AND new.phase = 2 BEGIN
    UPDATE trunnion_owners SET unfinished = unfinished - 1 WHERE owner = old.owner;
END;
CREATE TRIGGER trunnion_task_abandoned AFTER DELETE ON trunnion_tasks WHEN old.phase < 2 BEGIN
    UPDATE trunnion_owners SET unfinished = unfinished - 1 WHERE owner = old.owner;
END;

CREATE TABLE trunnion_marks (key BLOB PRIMARY KEY, value INTEGER NOT NULL, expires INTEGER) STRICT, WITHOUT ROWID;
CREATE INDEX trunnion_marks_by_expiry ON trunnion_marks (expires);

CREATE TABLE trunnion_sessions (
    key BLOB PRIMARY KEY,
    server BLOB NOT NULL,
    version INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    state BLOB NOT NULL
) STRICT;
CREATE INDEX trunnion_sessions_by_expiry ON trunnion_sessions (server, expires);

CREATE TABLE trunnion_events (
    server BLOB NOT NULL,
    number INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (server, number)
) STRICT;
