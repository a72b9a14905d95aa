-- Times are milliseconds since 1970, UTC. Indexed text is compared as bytes, which is faster, and
-- cannot change with the system's locales.

-- A later migration that an earlier gateway could not run beside raises this.
CREATE TABLE format (oldest_reader BIGINT NOT NULL);
INSERT INTO format VALUES (1);

CREATE TABLE ledger (
    only_row  BIGINT PRIMARY KEY CHECK (only_row = 1),
    namespace TEXT NOT NULL,
    probes    BIGINT NOT NULL DEFAULT 0,
    -- The highest number of a notification that was removed. None is used twice.
    last_seq  BIGINT NOT NULL DEFAULT 0,
    -- Null, unless this is a backup, has been copied away, or is in a recovery.
    standing  TEXT
);

-- What finds a notification, and tells a duplicate from a conflict. It never changes. It is apart
-- because PostgreSQL enters a changed row in every one of its table's indexes again.
CREATE TABLE names (
    seq             BIGINT NOT NULL,
    tenant          TEXT COLLATE "C" NOT NULL,
    id              TEXT COLLATE "C" NOT NULL,
    idempotency_key TEXT COLLATE "C" NOT NULL,
    payload_hash    TEXT NOT NULL,
    defaults        TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE INDEX names_by_key ON names (idempotency_key);

CREATE TABLE notifications (
    seq                BIGINT PRIMARY KEY,
    tenant             TEXT COLLATE "C" NOT NULL,
    id                 TEXT COLLATE "C" NOT NULL,
    idempotency_key    TEXT COLLATE "C" NOT NULL,
    route              TEXT,
    size               BIGINT NOT NULL,
    created_at         BIGINT NOT NULL,
    send_at            BIGINT,
    expires_at         BIGINT,
    priority           TEXT NOT NULL,
    purpose            TEXT NOT NULL,
    order_id           TEXT COLLATE "C",
    order_rank         BIGINT,
    effect             TEXT COLLATE "C",

    vendor             TEXT COLLATE "C" NOT NULL,

    -- `facts` is the truth. The columns before it are derived from it, to be indexed.
    state              TEXT COLLATE "C" NOT NULL,
    reason             TEXT NOT NULL,
    queue              BIGINT,
    due_at             BIGINT,
    movable_on         TEXT COLLATE "C",
    expiring_at        BIGINT,
    vendor_message_id  TEXT COLLATE "C",
    retrying_since     BIGINT,
    unknown_since      BIGINT,
    acknowledged_until BIGINT,
    blind_since        BIGINT,
    failed_at          BIGINT,
    assignee           TEXT COLLATE "C",
    contradicted       BIGINT NOT NULL,
    witness_terms      BIGINT,
    witness_at         BIGINT,
    facts              TEXT NOT NULL
);

CREATE SEQUENCE notification_numbers OWNED BY notifications.seq;

-- Dead rows slow every claim, so they are cleared by their number, not their share of the table.
ALTER TABLE notifications SET (
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 50000,
    vacuum_index_cleanup = on
);

CREATE INDEX notifications_due ON notifications (queue, vendor, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX notifications_movable ON notifications (queue, movable_on, vendor, due_at)
    WHERE movable_on IS NOT NULL;
CREATE INDEX notifications_expiring ON notifications (vendor, expiring_at)
    WHERE expiring_at IS NOT NULL;
CREATE INDEX notifications_unsent ON notifications (state, seq) WHERE state <> 'SENT';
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
    tenant TEXT COLLATE "C" NOT NULL,
    id     TEXT COLLATE "C" NOT NULL,
    marks  TEXT,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE history (
    seq      BIGINT NOT NULL,
    position BIGINT NOT NULL,
    at       BIGINT NOT NULL,
    reason   TEXT NOT NULL,
    event    TEXT NOT NULL,
    PRIMARY KEY (seq, position)
);

CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'UPDATE' OR EXISTS (SELECT FROM notifications WHERE seq = OLD.seq) THEN
        RAISE 'the history is append-only';
    END IF;
    RETURN OLD;
END
$$;

CREATE TRIGGER history_lasts_as_long_as_its_notification BEFORE UPDATE OR DELETE ON history
FOR EACH ROW EXECUTE FUNCTION keep_history();

-- Kept beside every change of state, so that counting never reads finished rows.
-- Gateways add to different shards, so that they need not wait for each other.
CREATE TABLE counts (
    tenant TEXT COLLATE "C" NOT NULL,
    vendor TEXT COLLATE "C" NOT NULL,
    state  TEXT COLLATE "C" NOT NULL,
    shard  BIGINT NOT NULL,
    total  BIGINT NOT NULL,
    PRIMARY KEY (tenant, vendor, state, shard)
);

-- Personal data is in the next six tables and nowhere else, so it can go while the history stays.

CREATE TABLE contents (
    seq       BIGINT PRIMARY KEY,
    recipient TEXT NOT NULL,
    -- The recipient, in the one spelling by which it is searched for.
    address   TEXT COLLATE "C" NOT NULL,
    labels    TEXT NOT NULL,
    message   TEXT NOT NULL
);

CREATE INDEX contents_by_address ON contents (address, seq);

CREATE TABLE labels (
    name  TEXT COLLATE "C" NOT NULL,
    value TEXT COLLATE "C" NOT NULL,
    seq   BIGINT NOT NULL,
    PRIMARY KEY (name, value, seq)
);

CREATE TABLE requests (
    seq     BIGINT NOT NULL,
    terms   BIGINT NOT NULL,
    request TEXT NOT NULL,
    PRIMARY KEY (seq, terms)
);

CREATE TABLE replies (
    seq      BIGINT NOT NULL,
    position BIGINT NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (seq, position)
);

CREATE TABLE archive (
    number         BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    source         TEXT NOT NULL,
    sha256         TEXT NOT NULL,
    -- Empty unless the bytes are an outbox row's.
    outbox_id      TEXT NOT NULL,
    reason         TEXT NOT NULL,
    tenant         TEXT COLLATE "C" NOT NULL,
    claimed_tenant TEXT,
    event_id       TEXT,
    order_id       TEXT COLLATE "C",
    version        TEXT NOT NULL,
    first_error    TEXT NOT NULL,
    last_error     TEXT NOT NULL,
    first_at       BIGINT NOT NULL,
    last_at        BIGINT NOT NULL,
    times          BIGINT NOT NULL,
    size           BIGINT NOT NULL,
    -- The three signature headers, so that they can be checked under another config.
    signature      TEXT,
    state          TEXT NOT NULL,
    revision       BIGINT NOT NULL,
    assignee       TEXT,
    replayed_as    TEXT,
    -- Null once it is erased.
    raw            BYTEA
);

CREATE UNIQUE INDEX archive_by_bytes ON archive (source, sha256, outbox_id);
CREATE INDEX archive_open ON archive (source, number) WHERE state = 'open';
CREATE INDEX archive_by_age ON archive (last_at);

-- The replays that wait for a second operator. One may hold a corrected payload.
CREATE TABLE approvals (
    number       BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    subject      TEXT NOT NULL,
    tenant       TEXT NOT NULL,
    id           TEXT NOT NULL,
    requested_by TEXT NOT NULL,
    requested_at BIGINT NOT NULL,
    request      TEXT NOT NULL
);

CREATE UNIQUE INDEX approvals_by_target ON approvals (subject, tenant, id);

-- What operators have done.
CREATE TABLE actions (
    number  BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    at      BIGINT NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    tenant  TEXT,
    id      TEXT COLLATE "C",
    detail  TEXT,
    note    TEXT
);

CREATE INDEX actions_by_id ON actions (id, number);
CREATE INDEX actions_by_age ON actions (at);

-- Authenticated callbacks that match no notification yet.
CREATE TABLE callbacks (
    number          BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    vendor          TEXT COLLATE "C" NOT NULL,
    idempotency_key TEXT COLLATE "C",
    message_id      TEXT COLLATE "C",
    received_at     BIGINT NOT NULL,
    callback        TEXT NOT NULL
);

CREATE INDEX callbacks_by_key ON callbacks (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX callbacks_by_message_id ON callbacks (message_id) WHERE message_id IS NOT NULL;
CREATE INDEX callbacks_by_age ON callbacks (received_at);

-- The events that a subscriber has yet to take.
CREATE TABLE events (
    number     BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    subscriber TEXT COLLATE "C" NOT NULL,
    due_at     BIGINT NOT NULL,
    attempts   BIGINT NOT NULL,
    body       TEXT NOT NULL
);

CREATE INDEX events_due ON events (subscriber, due_at, number);

-- What all gateways share of a vendor (its breaker, pause and pace) or a tenant (its intake rate).
CREATE TABLE gates (
    kind TEXT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    gate TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);

-- Which gateway does each job that only one should.
CREATE TABLE duties (
    name       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    holder     TEXT NOT NULL,
    held_until BIGINT NOT NULL
);

-- The alerts that are firing, and the webhook posts that are still owed.

CREATE TABLE alerts (
    alert TEXT NOT NULL,
    -- A vendor's name, a source's, or empty.
    about TEXT COLLATE "C" NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (alert, about)
);

CREATE TABLE alert_posts (
    number BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    body   TEXT NOT NULL
);
