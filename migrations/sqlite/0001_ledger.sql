-- Times are milliseconds since 1970, UTC.

-- A later migration that an earlier gateway could not run beside raises this.
CREATE TABLE format (oldest_reader INTEGER NOT NULL) STRICT;
INSERT INTO format VALUES (1);

CREATE TABLE ledger (
    only_row  INTEGER PRIMARY KEY CHECK (only_row = 1),
    namespace TEXT NOT NULL,
    probes    INTEGER NOT NULL DEFAULT 0,
    -- The highest number of a notification that was removed. None is used twice.
    last_seq  INTEGER NOT NULL DEFAULT 0,
    -- Null, unless this is a backup, has been copied away, or is in a recovery.
    standing  TEXT
) STRICT;

-- What finds a notification, and tells a duplicate from a conflict. It never changes. It is apart
-- because PostgreSQL enters a changed row in every one of its table's indexes again.
CREATE TABLE names (
    seq             INTEGER PRIMARY KEY,
    tenant          TEXT NOT NULL,
    id              TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    payload_hash    TEXT NOT NULL,
    defaults        TEXT NOT NULL,
    UNIQUE (tenant, id)
) STRICT;

CREATE INDEX names_by_key ON names (idempotency_key);

CREATE TABLE notifications (
    seq                INTEGER PRIMARY KEY,
    tenant             TEXT NOT NULL,
    id                 TEXT NOT NULL,
    idempotency_key    TEXT NOT NULL,
    route              TEXT,
    size               INTEGER NOT NULL,
    created_at         INTEGER NOT NULL,
    send_at            INTEGER,
    expires_at         INTEGER,
    priority           TEXT NOT NULL,
    purpose            TEXT NOT NULL,
    order_id           TEXT,
    order_rank         INTEGER,
    effect             TEXT,

    vendor             TEXT NOT NULL,

    -- `facts` is the truth. The columns before it are derived from it, to be indexed.
    state              TEXT NOT NULL,
    reason             TEXT NOT NULL,
    queue              INTEGER,
    due_at             INTEGER,
    movable_on         TEXT,
    expiring_at        INTEGER,
    vendor_message_id  TEXT,
    retrying_since     INTEGER,
    unknown_since      INTEGER,
    acknowledged_until INTEGER,
    blind_since        INTEGER,
    failed_at          INTEGER,
    assignee           TEXT,
    contradicted       INTEGER NOT NULL,
    witness_terms      INTEGER,
    witness_at         INTEGER,
    facts              TEXT NOT NULL
) STRICT;

CREATE INDEX notifications_due ON notifications (queue, vendor, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX notifications_movable ON notifications (queue, movable_on, vendor, due_at)
    WHERE movable_on IS NOT NULL;
CREATE INDEX notifications_expiring ON notifications (vendor, expiring_at)
    WHERE expiring_at IS NOT NULL;
CREATE INDEX notifications_unsent ON notifications (state) WHERE state <> 'SENT';
CREATE INDEX notifications_unknown ON notifications (vendor, unknown_since, acknowledged_until)
    WHERE unknown_since IS NOT NULL;
CREATE INDEX notifications_retrying ON notifications (vendor, retrying_since)
    WHERE retrying_since IS NOT NULL;
CREATE INDEX notifications_contradicted ON notifications (vendor) WHERE contradicted = 1;
CREATE INDEX notifications_failed ON notifications (vendor, failed_at) WHERE failed_at IS NOT NULL;
CREATE INDEX notifications_assigned ON notifications (assignee, seq) WHERE assignee IS NOT NULL;
CREATE INDEX notifications_witness ON notifications (witness_terms, witness_at)
    WHERE witness_at IS NOT NULL;
CREATE INDEX notifications_by_message_id ON notifications (vendor_message_id)
    WHERE vendor_message_id IS NOT NULL;
CREATE INDEX notifications_by_order ON notifications (order_id, tenant, state, effect, order_rank)
    WHERE order_id IS NOT NULL;

-- An order's row is its lock, and holds the marks that outlive its notifications.
CREATE TABLE orders (
    tenant TEXT NOT NULL,
    id     TEXT NOT NULL,
    marks  TEXT,
    PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE history (
    seq      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    event    TEXT NOT NULL,
    PRIMARY KEY (seq, position)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER history_is_never_rewritten BEFORE UPDATE ON history
BEGIN
    SELECT RAISE(ABORT, 'the history is append-only');
END;

CREATE TRIGGER history_lasts_as_long_as_its_notification BEFORE DELETE ON history
WHEN EXISTS (SELECT 1 FROM notifications WHERE seq = OLD.seq)
BEGIN
    SELECT RAISE(ABORT, 'the history is append-only');
END;

-- Kept beside every change of state, so that counting never reads finished rows.
-- Gateways add to different shards, so that they need not wait for each other.
CREATE TABLE counts (
    tenant TEXT NOT NULL,
    vendor TEXT NOT NULL,
    state  TEXT NOT NULL,
    shard  INTEGER NOT NULL,
    total  INTEGER NOT NULL,
    PRIMARY KEY (tenant, vendor, state, shard)
) STRICT, WITHOUT ROWID;

-- Personal data is in the next six tables and nowhere else, so it can go while the history stays.

CREATE TABLE contents (
    seq       INTEGER PRIMARY KEY,
    recipient TEXT NOT NULL,
    -- The recipient, in the one spelling by which it is searched for.
    address   TEXT NOT NULL,
    labels    TEXT NOT NULL,
    message   TEXT NOT NULL
) STRICT;

CREATE INDEX contents_by_address ON contents (address, seq);

CREATE TABLE labels (
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    seq   INTEGER NOT NULL,
    PRIMARY KEY (name, value, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE requests (
    seq     INTEGER NOT NULL,
    terms   INTEGER NOT NULL,
    request TEXT NOT NULL,
    PRIMARY KEY (seq, terms)
) STRICT, WITHOUT ROWID;

CREATE TABLE replies (
    seq      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (seq, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE archive (
    number         INTEGER PRIMARY KEY AUTOINCREMENT,
    source         TEXT NOT NULL,
    sha256         TEXT NOT NULL,
    -- Empty unless the bytes are an outbox row's.
    outbox_id      TEXT NOT NULL,
    reason         TEXT NOT NULL,
    tenant         TEXT NOT NULL,
    claimed_tenant TEXT,
    event_id       TEXT,
    order_id       TEXT,
    version        TEXT NOT NULL,
    first_error    TEXT NOT NULL,
    last_error     TEXT NOT NULL,
    first_at       INTEGER NOT NULL,
    last_at        INTEGER NOT NULL,
    times          INTEGER NOT NULL,
    size           INTEGER NOT NULL,
    -- The three signature headers, so that they can be checked under another config.
    signature      TEXT,
    state          TEXT NOT NULL,
    revision       INTEGER NOT NULL,
    assignee       TEXT,
    replayed_as    TEXT,
    -- Null once it is erased.
    raw            BLOB
) STRICT;

CREATE UNIQUE INDEX archive_by_bytes ON archive (source, sha256, outbox_id);
CREATE INDEX archive_open ON archive (source, number) WHERE state = 'open';
CREATE INDEX archive_by_age ON archive (last_at);

-- The replays that wait for a second operator. One may hold a corrected payload.
CREATE TABLE approvals (
    number       INTEGER PRIMARY KEY AUTOINCREMENT,
    subject      TEXT NOT NULL,
    tenant       TEXT NOT NULL,
    id           TEXT NOT NULL,
    requested_by TEXT NOT NULL,
    requested_at INTEGER NOT NULL,
    request      TEXT NOT NULL
) STRICT;

CREATE UNIQUE INDEX approvals_by_target ON approvals (subject, tenant, id);

-- What operators have done.
CREATE TABLE actions (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    at      INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    tenant  TEXT,
    id      TEXT,
    detail  TEXT,
    note    TEXT
) STRICT;

CREATE INDEX actions_by_id ON actions (id, number);
CREATE INDEX actions_by_age ON actions (at);

-- Authenticated callbacks that match no notification yet.
CREATE TABLE callbacks (
    number          INTEGER PRIMARY KEY AUTOINCREMENT,
    vendor          TEXT NOT NULL,
    idempotency_key TEXT,
    message_id      TEXT,
    received_at     INTEGER NOT NULL,
    callback        TEXT NOT NULL
) STRICT;

CREATE INDEX callbacks_by_key ON callbacks (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX callbacks_by_message_id ON callbacks (message_id) WHERE message_id IS NOT NULL;
CREATE INDEX callbacks_by_age ON callbacks (received_at);

-- The events that a subscriber has yet to take.
CREATE TABLE events (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    subscriber TEXT NOT NULL,
    due_at     INTEGER NOT NULL,
    attempts   INTEGER NOT NULL,
    body       TEXT NOT NULL
) STRICT;

CREATE INDEX events_due ON events (subscriber, due_at, number);

-- What all gateways share of a vendor (its breaker, pause and pace) or a tenant (its intake rate).
CREATE TABLE gates (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    gate TEXT NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

-- Which gateway does each job that only one should.
CREATE TABLE duties (
    name       TEXT NOT NULL PRIMARY KEY,
    holder     TEXT NOT NULL,
    held_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The alerts that are firing, and the webhook posts that are still owed.

CREATE TABLE alerts (
    alert TEXT NOT NULL,
    -- A vendor's name, a source's, or empty.
    about TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (alert, about)
) STRICT, WITHOUT ROWID;

CREATE TABLE alert_posts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    body   TEXT NOT NULL
) STRICT;
