//! The reconciler.

mod lookup;

pub use lookup::Pacer;
