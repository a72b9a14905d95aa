//! Fuzz tests, which give each parser damaged copies of good input. No parser may panic or hang,
//! and whatever a parser accepts must be safe to store and to send.
//!
//! `damage` makes the input from a seed, `input` tests files and configs, `protocols` tests mail and brokers' frames, and `vendors` tests
//! notifications, replies and callbacks. They may use any module. `scripts/fuzz` runs more cases
//! than CI does.

mod damage;
mod input;
mod protocols;
mod vendors;

pub use damage::fuzz;
