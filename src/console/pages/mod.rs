//! One module for each page.

pub mod approvals;
pub mod archive;
pub mod cancel;
pub mod confirm;
pub mod log;
pub mod notification;
pub mod overview;
pub mod search;
pub mod sign_in;
pub mod triage;

use std::num::NonZeroU32;

use super::{Result, fields::Fields};
use crate::ops::resource::List;

const ROWS: u32 = 100;

/// The page of a list that the query asks for.
fn page_of<L>(filter: L, query: &Fields) -> Result<List<L>> {
    Ok(List { filter, limit: NonZeroU32::new(ROWS), cursor: query.get("cursor")? })
}
