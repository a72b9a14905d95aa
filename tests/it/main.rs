//! Black-box tests. They run the real binary on a real ledger, and judge what was sent by the mock
//! vendor's own record.
//!
//! `rig` has everything that test files share, and no test file uses another. Each file's first
//! comment says what it covers.

// A failed unwrap in a helper fails the test, just as one in the test itself does.
#![allow(clippy::unwrap_used)]

mod rig;

// Intake and sources.
mod allow_list;
mod api;
mod backpressure;
mod campaigns;
mod file_intake;
mod limits;
mod orders;
mod outbox;
mod phone_numbers;
mod prepared_messages;
mod rabbitmq;
#[cfg(feature = "rocketmq")]
mod rocketmq;
mod smtp_listener;
mod stomp;
mod templates;
mod tenants;

// Sending.
mod breaker;
mod connections;
mod dispatch;
mod failover;
mod fair_shares;
mod large_mail;
mod rate_limits;
mod recipients;
mod refusal_groups;
mod refusals;
mod requests;
mod sensitive;
mod suppression;
mod unsubscribe;

// Resolving doubt.
mod callbacks;
mod doubt;
mod duplicates;
mod evidence_formats;
mod lookups;
mod message_ids;
mod rechecks;
mod statements;
mod vendor_exports;

// Kinds of vendor.
mod adapters;
mod http_kind;
mod mock_vendor;
mod sendgrid_spec;
mod ses;
mod smtp;
mod twilio;
mod vendor_commands;
mod vendor_fields;
mod vendor_specific;

// What operators do.
mod access;
mod approvals;
mod bulk_actions;
mod bulk_cancel;
mod console;
mod login_limits;
mod operator_commands;
mod redrive;
mod replays;

// Alerts, events and metrics.
mod alerts;
mod events;
mod monitoring;
mod self_monitoring;
mod traces;

// The ledger.
mod cluster;
mod erasure;
mod ledger;
mod ledger_formats;
mod maintenance;
mod pgbouncer;
mod retention;

// Crashes and other faults.
mod clock_steps;
mod crashes;
mod fault_run;
mod restarts;
mod unreadable_rows;
mod unwritten_outcomes;
mod upgrade;

// The config, what ships with the program, and the layout of its source.
mod config;
mod demo;
mod docs;
mod generated_clients;
mod guides;
mod imports;
mod openapi;
mod reload;
mod shipped_files;
