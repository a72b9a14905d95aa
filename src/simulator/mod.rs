//! Runs whole gateways, producers and operators against simulated vendors, on a virtual clock.
//!
//! The product's own loops run unchanged. A process can affect the world only through its ledger's
//! disk and through the network, and the simulator implements the same traits for those as
//! production does. That is where a process is delayed, frozen, killed and given wrong answers.
//! Everything runs on one thread and draws from one seed, so a run replays exactly.
//!
//! It exists only in test builds, and may use any module. `docs/reference/testing.md` says how to run it and
//! how to read a failure.
//!
//! - `tests`: runs many seeds. `run`: one seed, from start to end.
//! - `scenario`, `faults`: the config and the faults that a seed chooses.
//! - `world`: all the state outside the product. Its parts are defined in `ground_truth`, `pid` and
//!   `vendor_state`.
//! - `judge`: checks the promises after every commit and every delivery.
//! - `process`, `gateways`: processes that start, freeze and crash.
//! - `disk`, `network`: what a process can touch. `ledger_faults`: clock steps and damaged rows.
//! - `vendor`, `producer`, `operator`, `restore`: the other parties. `operations`: their commands.

mod disk;
mod faults;
mod gateways;
mod ground_truth;
mod judge;
mod ledger_faults;
mod network;
mod operations;
mod operator;
mod pid;
mod process;
mod producer;
mod restore;
mod run;
mod scenario;
mod tests;
mod vendor;
mod vendor_state;
mod world;
