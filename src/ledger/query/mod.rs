//! Searches and counts, which only read. None gets slower as finished notifications pile up, unless
//! it lists those notifications.
//!
//! This module may use `store` and the small files beside it, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `filter` | The conditions of a search, and their SQL |
//! | `page` | One page of a list |
//! | `search` | Finding the matches of a filter in both tables of notifications |
//! | `notifications` | Lists and counts of notifications |
//! | `scan` | Going through every match of a filter, oldest first |
//! | `matching` | Finding a notification by its key or by the vendor's message ID |
//! | `backlogs` | What the alerts look for |
//! | `trends` | Counts for charts |

mod backlogs;
mod filter;
mod matching;
mod notifications;
mod page;
mod scan;
mod search;
mod trends;

pub use self::{
    backlogs::{AlertBacklog, Backlog},
    filter::NotificationFilter,
    notifications::{StateCount, StoredNotification},
    page::ResultPage,
};
pub(super) use self::{filter::RowFilter, scan::ScannedNotification};
