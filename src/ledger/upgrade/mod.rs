//! Upgrades a ledger from format 1 to format 2.
//!
//! The first commit renames the old tables, so that a gateway of format 1 can no longer use them.
//! The notifications are then copied in batches, and each batch records how far the copy has come
//! in its own commit. So the upgrade can be killed at any point, and goes on from there when it is
//! started again. No gateway can use the ledger until the last commit has dropped the old tables.
//!
//! This module may use `retention`, `tables`, `store` and the small files beside them, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `steps` | The steps of an upgrade, and what it will need |
//! | `batch` | Reading one batch of format 1, and writing it as format 2 |
//! | `convert` | Converting the rows of one notification |

mod batch;
mod convert;
mod steps;

pub use self::steps::{PendingUpgrade, pending_upgrade, upgrade};
