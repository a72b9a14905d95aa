-- Starts the upgrade to format 2. `ledger/upgrade` then copies the notifications in batches, and
-- the next migration drops what is left of format 1.

-- A gateway of format 1 may still be running, and it checked the format only when it started.
-- After these renames it can neither admit nor claim.
LOCK TABLE format, ledger IN ACCESS EXCLUSIVE MODE;
UPDATE format SET oldest_reader = 2;
ALTER TABLE ledger RENAME COLUMN standing TO mode;
DROP FUNCTION keep_history CASCADE;
ALTER TABLE names RENAME TO format1_names;
ALTER TABLE notifications RENAME TO format1_notifications;
ALTER TABLE history RENAME TO format1_history;
ALTER TABLE contents RENAME TO format1_contents;
ALTER TABLE requests RENAME TO format1_requests;
ALTER INDEX contents_pkey RENAME TO format1_contents_pkey;
ALTER INDEX requests_pkey RENAME TO format1_requests_pkey;
ALTER SEQUENCE notification_numbers OWNED BY NONE;
CREATE INDEX format1_names_by_seq ON format1_names (seq);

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

CREATE TABLE upgrade_progress (copied_up_to BIGINT NOT NULL, is_complete BIGINT NOT NULL);
INSERT INTO upgrade_progress SELECT 0, CASE
    WHEN EXISTS (SELECT 1 FROM format1_notifications) OR EXISTS (SELECT 1 FROM archive) THEN 0
    ELSE 1
END;

-- A notification is a row in exactly one of the next two tables, which have the same columns. It is
-- open while it has no outcome or has a next step, so the work queue never holds finished rows.
-- `ledger/rows.rs` says which columns are derived from `delivery_state`, to be indexed.
CREATE TABLE open_notifications (
    seq                  BIGINT PRIMARY KEY,
    -- About how many bytes the notification takes in memory.
    size                 BIGINT NOT NULL,
    created_at           BIGINT NOT NULL,
    send_at              BIGINT,
    expires_at           BIGINT,
    order_rank           BIGINT,
    queue                BIGINT,
    due_at               BIGINT,
    expiring_at          BIGINT,
    retrying_since       BIGINT,
    unknown_since        BIGINT,
    acknowledged_until   BIGINT,
    lookup_failing_since BIGINT,
    failed_at            BIGINT,
    contradicted         BIGINT,
    canary_fingerprint   BIGINT,
    canary_at            BIGINT,
    message_id_hash      BIGINT,
    tenant               TEXT COLLATE "C" NOT NULL,
    id                   TEXT COLLATE "C" NOT NULL,
    idempotency_key      BYTEA NOT NULL,
    route                TEXT,
    priority             TEXT NOT NULL,
    ordering_key         TEXT,
    order_id             TEXT COLLATE "C",
    effect               TEXT COLLATE "C",
    vendor               TEXT COLLATE "C" NOT NULL,
    state                TEXT COLLATE "C" NOT NULL,
    reason               TEXT NOT NULL,
    movable_on           TEXT COLLATE "C",
    vendor_message_id    TEXT COLLATE "C",
    assignee             TEXT COLLATE "C",
    delivery_state       TEXT NOT NULL,
    -- The start of the history, with one entry on each line.
    history              TEXT NOT NULL
);

CREATE TABLE finished_notifications (LIKE open_notifications, PRIMARY KEY (seq));

-- Dead rows slow every claim, so they are cleared by their number, not their share of the table.
ALTER TABLE open_notifications SET (
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 20000,
    vacuum_index_cleanup = on
);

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
CREATE INDEX open_by_state ON open_notifications (state, seq)
    WHERE state <> 'PENDING' AND state <> 'SENDING';
CREATE INDEX finished_by_state ON finished_notifications (state, seq) WHERE state <> 'SENT';

CREATE INDEX open_contradicted ON open_notifications (vendor) WHERE contradicted = 1;
CREATE INDEX open_failed ON open_notifications (vendor, failed_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX open_assigned ON open_notifications (assignee, seq)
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
CREATE INDEX finished_assigned ON finished_notifications (assignee, seq)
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
       CASE WHEN length(idempotency_key) = 16
           THEN CAST(CAST(encode(idempotency_key, 'hex') AS UUID) AS TEXT)
       END AS idempotency_key
FROM (SELECT * FROM open_notifications UNION ALL SELECT * FROM finished_notifications) AS n;

-- The key is derived from the tenant and the ID, so this one index finds a notification by either.
CREATE TABLE notification_keys (
    seq             BIGINT NOT NULL,
    idempotency_key BYTEA PRIMARY KEY
);

-- The entries that do not fit in the `history` column.
CREATE TABLE history_overflow (
    seq      BIGINT NOT NULL,
    position BIGINT NOT NULL,
    at       BIGINT NOT NULL,
    reason   TEXT NOT NULL,
    event    TEXT NOT NULL,
    PRIMARY KEY (seq, position)
);

-- The vendor configs that first calls were made under. A history entry names one by its hash.
CREATE TABLE vendor_identities (
    hash     BIGINT PRIMARY KEY,
    identity TEXT NOT NULL
);

CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'UPDATE'
        OR EXISTS (SELECT FROM open_notifications WHERE seq = OLD.seq)
        OR EXISTS (SELECT FROM finished_notifications WHERE seq = OLD.seq)
    THEN
        RAISE 'the history is append-only';
    END IF;
    RETURN OLD;
END
$$;

CREATE TRIGGER overflow_is_append_only BEFORE UPDATE OR DELETE ON history_overflow
FOR EACH ROW EXECUTE FUNCTION keep_history();

CREATE TRIGGER open_history_is_append_only AFTER UPDATE OF history ON open_notifications
FOR EACH ROW WHEN (NOT starts_with(NEW.history, OLD.history)) EXECUTE FUNCTION keep_history();

CREATE TRIGGER finished_history_is_append_only AFTER UPDATE OF history ON finished_notifications
FOR EACH ROW WHEN (NOT starts_with(NEW.history, OLD.history)) EXECUTE FUNCTION keep_history();

-- A notification's personal data is in the next four tables, `labels` and `replies`, so it can be
-- erased while the history stays.

CREATE TABLE contents (
    seq          BIGINT PRIMARY KEY,
    -- The first recipient.
    recipient    TEXT NOT NULL,
    -- That recipient, in the one spelling by which it is searched for.
    address      TEXT COLLATE "C" NOT NULL,
    -- Every recipient as JSON, if there are several.
    recipients   TEXT,
    list         TEXT,
    labels       TEXT,
    -- These two tell a duplicate from a conflict. With no hash, every submission is a duplicate.
    payload_hash BYTEA,
    defaults     TEXT NOT NULL,
    -- The message as JSON, without the bytes of its attachments.
    message      TEXT NOT NULL
);

CREATE INDEX contents_by_address ON contents (address, seq);

-- Each recipient after the first, in the one spelling by which it is searched for.
CREATE TABLE other_addresses (
    seq     BIGINT NOT NULL,
    address TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (seq, address)
);

CREATE INDEX other_addresses_by_address ON other_addresses (address, seq);

CREATE TABLE attachments (
    seq        BIGINT NOT NULL,
    position   BIGINT NOT NULL,
    -- 0 if the submitted text was not canonical Base64, and so is stored as it came.
    is_decoded BIGINT NOT NULL,
    content    BYTEA NOT NULL,
    PRIMARY KEY (seq, position)
);

-- The requests that a later call may have to send again, byte for byte.
CREATE TABLE requests (
    seq         BIGINT NOT NULL,
    fingerprint BIGINT NOT NULL,
    request     TEXT NOT NULL,
    PRIMARY KEY (seq, fingerprint)
);

-- Which notification has each recipient of a mail that came by SMTP.
CREATE TABLE mail_recipients (
    seq        BIGINT NOT NULL,
    -- A keyed hash of the tenant, the mail's ID and the address.
    dedupe_key BYTEA PRIMARY KEY
);

CREATE INDEX mail_recipients_by_seq ON mail_recipients (seq);

-- The key of the hashes in `suppressions`, and of unsubscribe links.
CREATE TABLE recipient_key (bytes BYTEA NOT NULL);
INSERT INTO recipient_key VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

CREATE TABLE suppressions (
    number          BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    -- A keyed hash of the tenant and the normal address.
    hash            BYTEA NOT NULL,
    -- Empty if the entry covers every message.
    list            TEXT COLLATE "C" NOT NULL,
    tenant          TEXT NOT NULL,
    reason          TEXT NOT NULL,
    since           BIGINT NOT NULL,
    -- An erasure removes these four.
    address         TEXT,
    added_by        TEXT,
    note            TEXT,
    notification_id TEXT
);

CREATE UNIQUE INDEX suppressions_by_hash ON suppressions (hash, list);

-- What the console's requests share between gateways: signed-out sessions, and the pages that an
-- action leads to. A row may hold personal data, and is removed once it has expired.
CREATE TABLE console_state (
    name       TEXT COLLATE "C" PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    value      TEXT NOT NULL
);
