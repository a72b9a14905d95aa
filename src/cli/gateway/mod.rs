//! Commands that run or check a gateway.

pub mod check;
pub mod serve;
pub mod service;
