//! Commands on notifications.

pub mod erase;
pub mod inspect;
pub mod send;
pub mod wait;
