//! Black-box tests: the real binary and a real ledger, judged by the mock vendor's own record.

// In a helper, as in a test, a failed unwrap is the failure report.
#![allow(clippy::unwrap_used)]

mod alerts;
mod api;
mod config;
mod crashes;
mod demo;
mod dispatch;
mod doubt;
mod files;
mod ledger;
mod lookups;
mod mock;
mod operator;
mod requests;
mod rig;
