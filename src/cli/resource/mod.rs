//! Commands that work on any resource.

pub mod act;
pub mod list;
