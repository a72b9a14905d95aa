-- Starts the upgrade to format 2. `ledger/upgrade` then copies the notifications in batches, and
-- the next migration drops what is left of format 1.

-- A gateway of format 1 may still be running, and it checked the format only when it started.
-- After these renames it can neither admit nor claim.
UPDATE format SET oldest_reader = 2;
ALTER TABLE ledger RENAME COLUMN standing TO mode;
DROP TRIGGER history_is_never_rewritten;
DROP TRIGGER history_lasts_as_long_as_its_notification;
ALTER TABLE names RENAME TO format1_names;
ALTER TABLE notifications RENAME TO format1_notifications;
ALTER TABLE history RENAME TO format1_history;
ALTER TABLE contents RENAME TO format1_contents;
ALTER TABLE requests RENAME TO format1_requests;

-- The copy needs none of these indexes, so their space is freed for it.
DROP INDEX names_by_key;
DROP INDEX contents_by_address;
DROP INDEX notifications_due;
DROP INDEX notifications_movable;
DROP INDEX notifications_expiring;
DROP INDEX notifications_unsent;
DROP INDEX notifications_unknown;
DROP INDEX notifications_retrying;
DROP INDEX notifications_contradicted;
DROP INDEX notifications_failed;
DROP INDEX notifications_assigned;
DROP INDEX notifications_witness;
DROP INDEX notifications_by_message_id;
DROP INDEX notifications_by_order;
DELETE FROM gates WHERE kind = 'hashes_checked';

CREATE TABLE upgrade_progress (copied_up_to INTEGER NOT NULL, is_complete INTEGER NOT NULL) STRICT;
INSERT INTO upgrade_progress SELECT 0, CASE
    WHEN EXISTS (SELECT 1 FROM format1_notifications) OR EXISTS (SELECT 1 FROM archive) THEN 0
    ELSE 1
END;

-- A notification is a row in exactly one of the next two tables, which have the same columns. It is
-- open while it has no outcome or has a next step, so the work queue never holds finished rows.
-- `ledger/rows.rs` says which columns are derived from `delivery_state`, to be indexed.
CREATE TABLE open_notifications (
    seq                  INTEGER PRIMARY KEY,
    -- About how many bytes the notification takes in memory.
    size                 INTEGER NOT NULL,
    created_at           INTEGER NOT NULL,
    send_at              INTEGER,
    expires_at           INTEGER,
    order_rank           INTEGER,
    queue                INTEGER,
    due_at               INTEGER,
    expiring_at          INTEGER,
    retrying_since       INTEGER,
    unknown_since        INTEGER,
    acknowledged_until   INTEGER,
    lookup_failing_since INTEGER,
    failed_at            INTEGER,
    contradicted         INTEGER,
    canary_fingerprint   INTEGER,
    canary_at            INTEGER,
    message_id_hash      INTEGER,
    tenant               TEXT NOT NULL,
    id                   TEXT NOT NULL,
    idempotency_key      BLOB NOT NULL,
    route                TEXT,
    priority             TEXT NOT NULL,
    ordering_key         TEXT,
    order_id             TEXT,
    effect               TEXT,
    vendor               TEXT NOT NULL,
    state                TEXT NOT NULL,
    reason               TEXT NOT NULL,
    movable_on           TEXT,
    vendor_message_id    TEXT,
    assignee             TEXT,
    delivery_state       TEXT NOT NULL,
    -- The start of the history, with one entry on each line.
    history              TEXT NOT NULL
) STRICT;

CREATE TABLE finished_notifications (
    seq                  INTEGER PRIMARY KEY,
    -- About how many bytes the notification takes in memory.
    size                 INTEGER NOT NULL,
    created_at           INTEGER NOT NULL,
    send_at              INTEGER,
    expires_at           INTEGER,
    order_rank           INTEGER,
    queue                INTEGER,
    due_at               INTEGER,
    expiring_at          INTEGER,
    retrying_since       INTEGER,
    unknown_since        INTEGER,
    acknowledged_until   INTEGER,
    lookup_failing_since INTEGER,
    failed_at            INTEGER,
    contradicted         INTEGER,
    canary_fingerprint   INTEGER,
    canary_at            INTEGER,
    message_id_hash      INTEGER,
    tenant               TEXT NOT NULL,
    id                   TEXT NOT NULL,
    idempotency_key      BLOB NOT NULL,
    route                TEXT,
    priority             TEXT NOT NULL,
    ordering_key         TEXT,
    order_id             TEXT,
    effect               TEXT,
    vendor               TEXT NOT NULL,
    state                TEXT NOT NULL,
    reason               TEXT NOT NULL,
    movable_on           TEXT,
    vendor_message_id    TEXT,
    assignee             TEXT,
    delivery_state       TEXT NOT NULL,
    -- The start of the history, with one entry on each line.
    history              TEXT NOT NULL
) STRICT;

CREATE INDEX open_due ON open_notifications (queue, vendor, tenant, due_at)
    WHERE due_at IS NOT NULL;
CREATE INDEX open_movable ON open_notifications (queue, movable_on, vendor, tenant, due_at)
    WHERE movable_on IS NOT NULL;
CREATE INDEX open_expiring ON open_notifications (vendor, expiring_at)
    WHERE expiring_at IS NOT NULL;
CREATE INDEX open_unknown ON open_notifications (vendor, unknown_since, acknowledged_until)
    WHERE unknown_since IS NOT NULL;
CREATE INDEX open_retrying ON open_notifications (vendor, retrying_since)
    WHERE retrying_since IS NOT NULL;

-- The states that nearly every notification passes through are left out, to save their writes.
CREATE INDEX open_by_state ON open_notifications (state)
    WHERE state <> 'PENDING' AND state <> 'SENDING';
CREATE INDEX finished_by_state ON finished_notifications (state) WHERE state <> 'SENT';

CREATE INDEX open_contradicted ON open_notifications (vendor) WHERE contradicted = 1;
CREATE INDEX open_failed ON open_notifications (vendor, failed_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX open_assigned ON open_notifications (assignee)
    WHERE assignee IS NOT NULL;
CREATE INDEX open_canaries ON open_notifications (canary_fingerprint, canary_at)
    WHERE canary_at IS NOT NULL;
CREATE INDEX open_by_message_id ON open_notifications (message_id_hash)
    WHERE message_id_hash IS NOT NULL;
CREATE INDEX open_by_order
    ON open_notifications (order_id, tenant, state, effect, order_rank)
    WHERE order_id IS NOT NULL;

CREATE INDEX finished_contradicted ON finished_notifications (vendor) WHERE contradicted = 1;
CREATE INDEX finished_failed ON finished_notifications (vendor, failed_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX finished_assigned ON finished_notifications (assignee)
    WHERE assignee IS NOT NULL;
CREATE INDEX finished_canaries ON finished_notifications (canary_fingerprint, canary_at)
    WHERE canary_at IS NOT NULL;
CREATE INDEX finished_by_message_id ON finished_notifications (message_id_hash)
    WHERE message_id_hash IS NOT NULL;
CREATE INDEX finished_by_order
    ON finished_notifications (order_id, tenant, state, effect, order_rank)
    WHERE order_id IS NOT NULL;

-- For people with a SQL prompt. didsend itself does not use this view.
CREATE VIEW notifications AS
SELECT seq, tenant, id, route, priority, created_at, send_at, expires_at, order_id, effect, vendor,
       state, reason, due_at, unknown_since, vendor_message_id, assignee, delivery_state, history,
       coalesce(contradicted, 0) AS contradicted,
       lower(printf('%s-%s-%s-%s-%s',
           hex(substr(idempotency_key, 1, 4)), hex(substr(idempotency_key, 5, 2)),
           hex(substr(idempotency_key, 7, 2)), hex(substr(idempotency_key, 9, 2)),
           hex(substr(idempotency_key, 11)))) AS idempotency_key
FROM (SELECT * FROM open_notifications UNION ALL SELECT * FROM finished_notifications) AS n;

-- The key is derived from the tenant and the ID, so this one index finds a notification by either.
CREATE TABLE notification_keys (
    seq             INTEGER NOT NULL,
    idempotency_key BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- The entries that do not fit in the `history` column.
CREATE TABLE history_overflow (
    seq      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    event    TEXT NOT NULL,
    PRIMARY KEY (seq, position)
) STRICT, WITHOUT ROWID;

-- The vendor configs that first calls were made under. A history entry names one by its hash.
CREATE TABLE vendor_identities (
    hash     INTEGER PRIMARY KEY,
    identity TEXT NOT NULL
) STRICT;

CREATE TRIGGER overflow_is_never_rewritten BEFORE UPDATE ON history_overflow
BEGIN
    SELECT RAISE(ABORT, 'the history is append-only');
END;

CREATE TRIGGER overflow_lasts_as_long_as_its_notification BEFORE DELETE ON history_overflow
WHEN EXISTS (SELECT 1 FROM open_notifications WHERE seq = OLD.seq)
  OR EXISTS (SELECT 1 FROM finished_notifications WHERE seq = OLD.seq)
BEGIN
    SELECT RAISE(ABORT, 'the history is append-only');
END;

CREATE TRIGGER open_history_is_append_only AFTER UPDATE OF history ON open_notifications
WHEN instr(CAST(NEW.history AS BLOB), CAST(OLD.history AS BLOB)) <> 1
BEGIN
    SELECT RAISE(ABORT, 'the history is append-only');
END;

CREATE TRIGGER finished_history_is_append_only AFTER UPDATE OF history ON finished_notifications
WHEN instr(CAST(NEW.history AS BLOB), CAST(OLD.history AS BLOB)) <> 1
BEGIN
    SELECT RAISE(ABORT, 'the history is append-only');
END;

-- A notification's personal data is in the next four tables, `labels` and `replies`, so it can be
-- erased while the history stays.

CREATE TABLE contents (
    seq          INTEGER PRIMARY KEY,
    -- The first recipient.
    recipient    TEXT NOT NULL,
    -- That recipient, in the one spelling by which it is searched for.
    address      TEXT NOT NULL,
    -- Every recipient as JSON, if there are several.
    recipients   TEXT,
    list         TEXT,
    labels       TEXT,
    -- These two tell a duplicate from a conflict. With no hash, every submission is a duplicate.
    payload_hash BLOB,
    defaults     TEXT NOT NULL,
    -- The message as JSON, without the bytes of its attachments.
    message      TEXT NOT NULL
) STRICT;

CREATE INDEX contents_by_address ON contents (address);

-- Each recipient after the first, in the one spelling by which it is searched for.
CREATE TABLE other_addresses (
    seq     INTEGER NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (seq, address)
) STRICT, WITHOUT ROWID;

CREATE INDEX other_addresses_by_address ON other_addresses (address, seq);

CREATE TABLE attachments (
    seq        INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    -- 0 if the submitted text was not canonical Base64, and so is stored as it came.
    is_decoded INTEGER NOT NULL,
    content    BLOB NOT NULL,
    PRIMARY KEY (seq, position)
) STRICT;

-- The requests that a later call may have to send again, byte for byte.
CREATE TABLE requests (
    seq         INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    request     TEXT NOT NULL,
    PRIMARY KEY (seq, fingerprint)
) STRICT;

-- Which notification has each recipient of a mail that came by SMTP.
CREATE TABLE mail_recipients (
    seq        INTEGER NOT NULL,
    -- A keyed hash of the tenant, the mail's ID and the address.
    dedupe_key BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;

CREATE INDEX mail_recipients_by_seq ON mail_recipients (seq);

-- The key of the hashes in `suppressions`, and of unsubscribe links.
CREATE TABLE recipient_key (bytes BLOB NOT NULL) STRICT;
INSERT INTO recipient_key VALUES (randomblob(32));

CREATE TABLE suppressions (
    number          INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A keyed hash of the tenant and the normal address.
    hash            BLOB NOT NULL,
    -- Empty if the entry covers every message.
    list            TEXT NOT NULL,
    tenant          TEXT NOT NULL,
    reason          TEXT NOT NULL,
    since           INTEGER NOT NULL,
    -- An erasure removes these four.
    address         TEXT,
    added_by        TEXT,
    note            TEXT,
    notification_id TEXT
) STRICT;

CREATE UNIQUE INDEX suppressions_by_hash ON suppressions (hash, list);

-- What the console's requests share between gateways: signed-out sessions, and the pages that an
-- action leads to. A row may hold personal data, and is removed once it has expired.
CREATE TABLE console_state (
    name       TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    value      TEXT NOT NULL
) STRICT;
