//! The HTTP client's connections to vendors, tested against nginx and against servers that
//! misbehave. These tests use only the rig.
//!
//! - `deadlines`: nothing more is written once a call is over.
//! - `reuse`: when a connection is used again.
//! - `http2`: vendors that offer HTTP/2.
//! - `proxies`: calls through a proxy.
//! - `helpers`, `fake_vendors`: what those tests share.

mod deadlines;
mod fake_vendors;
mod helpers;
mod http2;
mod proxies;
mod reuse;
