//! The loops that work the ledger, under one supervisor.
//!
//! The engine may use `intake`, `config`, `ledger`, `providers`, `sources`, `formats` and `model`.
//!
//! What the loops share:
//! - `gateway`: the config, the ledger and the metrics, for every loop and every request
//! - `loops`: which loops a gateway runs, and how a reload replaces them
//! - `config_watch`: reads the config again on SIGHUP, or once its files have changed
//! - `supervisor`: starts and drains the loops by name
//! - `worker`: the claim, run and record loop of the four kinds of work below
//! - `due_watch`: tells a worker when a claim is worth making
//! - `vendor_client`: a vendor and the connections to it
//! - `unsaved_reports`: the verdicts that wait for their notification to be readable again
//! - `metrics`: the counters, and the answer to a scrape
//! - `traces`: the spans of calls and lookups, and their export
//! - `login_limiter`: slows down a client that guesses keys or tokens
//!
//! The four workers of each vendor:
//! - `dispatcher`: makes the calls
//! - `reconciler`: looks up the calls that are in doubt
//! - `check_back`: asks producers about their prepared messages
//! - `timers`: lapses leases, and expires notifications
//!
//! The other loops:
//! - `sources`: takes notifications from a broker or an outbox
//! - `mail_intake`: connects an SMTP listener to intake
//! - `events`: delivers events to a subscriber
//! - `callbacks`: records vendors' callbacks, and matches those that came early
//! - `alerts`: fires and resolves alerts
//! - `clock`: corrects waiting work after the ledger's clock steps back
//! - `unreadable`: puts back the rows that were set aside
//! - `retention`: erases and removes old data
//! - `replan`: plans the parked notifications again at the start, and after a reload
//! - `relay`: publishes an outbox to RabbitMQ, in a process of its own

pub mod alerts;
mod callbacks;
mod check_back;
mod clock;
mod config_watch;
mod dispatcher;
mod due_watch;
mod events;
mod gateway;
mod login_limiter;
mod loops;
mod mail_intake;
mod metrics;
mod reconciler;
pub mod relay;
mod replan;
mod retention;
mod sources;
mod supervisor;
mod timers;
pub mod traces;
mod unreadable;
mod unsaved_reports;
mod vendor_client;
mod worker;

pub use self::{
    callbacks::CallbackOutcome,
    config_watch::ConfigWatch,
    gateway::Gateway,
    login_limiter::LoginLimited,
    metrics::render_metrics,
    reconciler::RateLimitWaiter,
    vendor_client::{VendorClient, VendorClients},
};
