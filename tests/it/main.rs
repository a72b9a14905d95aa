//! Black-box tests: the real binary and a real ledger, judged by the mock vendor's own record.

// In a helper, as in a test, a failed unwrap is the failure report.
#![allow(clippy::unwrap_used)]

mod access;
mod adapters;
mod alerts;
mod allow_list;
mod api;
mod backpressure;
mod breaker;
mod broker;
mod bulk;
mod callbacks;
mod care;
mod cluster;
mod config;
mod console;
mod crashes;
mod demo;
mod dispatch;
mod doubt;
mod duplicates;
mod erasure;
mod events;
mod fault_run;
mod files;
mod formats;
mod half_messages;
mod ledger;
mod limits;
mod lookups;
mod mending;
mod mock;
mod monitoring;
mod openapi;
mod operator;
mod orders;
mod outbox;
mod pacing;
mod probe;
mod quirks;
mod release;
mod replays;
mod requests;
mod restarts;
mod rig;
mod routes;
mod statements;
mod tenants;
mod vendor_fields;
