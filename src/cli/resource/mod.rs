//! Listing, showing and acting, written once for notifications, archive entries and approvals.
//!
//! These files use `ops`, and what the commands share in `cli`. They use no other command.
//!
//! - `list`: prints a list as a table, as JSON or as an export
//! - `show`: prints one resource
//! - `action_args`: the arguments that every action takes
//! - `act`: runs an action on one resource or on many
//! - `plan`: previews a bulk action
//! - `report`: formats the results of a bulk action

pub mod act;
pub mod action_args;
pub mod list;
mod plan;
mod report;
pub mod show;
