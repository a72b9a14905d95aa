//! Erases or removes what is no longer to be kept, in transactions of bounded size.
//!
//! This module may use `tables`, `query`, `store` and the small files beside them, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `old_data` | Notifications, archive entries, approval requests and audit entries past their time |
//! | `archive_erasure` | Erasing archive entries, and the copies of their hashes |
//! | `leftover_hashes` | Hashes that are still stored for data that has been erased |

mod archive_erasure;
mod leftover_hashes;
mod old_data;
