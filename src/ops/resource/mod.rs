//! Operations that are written once for every kind of resource.
//!
//! A resource is something that can be listed and acted on: a notification, an archive entry or a
//! request for approval. Implementing `Resource` gives `List` and `Show`. Implementing `Action`
//! gives `Act`, `Preview` and `Bulk`.
//!
//! This module may use the shared files of `ops`, and `ledger`, `config` and `model`. From the
//! other folders of `ops` it uses only the parameter struct `CancelAll`.
//!
//! - `traits`: `Listable`, `Resource` and `Action`.
//! - `read`: `List` and `Show`.
//! - `act`: `Act` on one resource, `Preview` as a dry run, and `Bulk` on many.
//! - `results`: what those operations return.
//! - `export`: a list as CSV or JSON Lines.

mod act;
pub mod export;
mod read;
mod results;
mod traits;

pub use self::{
    act::{Act, Bulk, Preview},
    read::{List, MAX_PAGE_SIZE, Show},
    results::{ActionResult, ItemResult, ListPage, ResourceInfo, Target},
    traits::{Action, Listable, Resource},
};
