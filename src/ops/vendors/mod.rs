//! Operations on the vendors and routes in the config.
//!
//! This module may use the shared files of `ops`, `ops::resource`, `ops::notifications::explain`,
//! and `engine`, `config`, `ledger`, `providers` and `model`.
//!
//! - `list`: what each vendor offers, and whether it is taking calls.
//! - `routes`: the named routes.
//! - `pause`: pause and resume a vendor.
//! - `probe`: test a vendor's config against the real vendor.
//! - `probe_request`: the parameters of a probe, and its test message.

mod list;
mod pause;
pub mod probe;
mod probe_request;
mod routes;

pub use self::{
    list::{BreakerState, VendorHealth, VendorView, Vendors, vendor_views},
    pause::{Pause, Resume, pause_revision},
    probe_request::Probe,
    routes::{RouteView, Routes, route_views},
};
