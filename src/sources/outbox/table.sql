-- Insert `id` and `payload` in the transaction that makes the change they announce.
CREATE TABLE @table (
    -- The notification's ID, as in its payload.
    id         text NOT NULL CHECK (char_length(id) BETWEEN 1 AND 255),
    -- The notification's JSON. It is text, so a bad one is archived and fails no transaction.
    payload    text NOT NULL,
    -- Needed only where tenants share the table.
    tenant     text CHECK (tenant ~ '^[A-Za-z0-9_-]{1,64}$'),

    -- The rest is didsend's.
    position   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at     timestamptz NOT NULL DEFAULT now(),
    attempts   bigint NOT NULL DEFAULT 0,
    marked_at  timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);

CREATE UNIQUE INDEX ON @table (id, coalesce(tenant, ''));
CREATE INDEX ON @table (due_at, position) WHERE marked_at IS NULL;
CREATE INDEX ON @table (marked_at) WHERE marked_at IS NOT NULL;
