//! The dispatcher.

mod call;
