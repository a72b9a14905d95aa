//! Real processes under a seeded schedule of faults. CI makes short runs, and `scripts/fault-run`
//! makes long ones. These tests use only the rig.
//!
//! - `cluster`: three gateways on PostgreSQL, with RabbitMQ, an outbox and the relay.
//! - `embedded`: one gateway on SQLite.
//! - `plan`: the settings of a run, its schedule of faults, and its traffic.
//! - `service`: a process that is restarted when it is down.
//! - `judge`: the comparison of the ledger with the mock's record.

mod cluster;
#[cfg(target_os = "linux")]
mod embedded;
mod judge;
mod plan;
mod service;
