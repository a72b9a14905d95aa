//! A ledger and an outbox behind a real PgBouncer.
