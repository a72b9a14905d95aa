//! Erases or removes what is no longer to be kept, in transactions of bounded size.
//!
//! This module may use `tables`, `query`, `store` and the small files beside them, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `old_notifications` | Notifications past their time |
//! | `old_data` | Archive entries, approval requests and audit entries past their time |
//! | `archive_erasure` | Erasing archive entries, and the copies of their hashes |

mod archive_erasure;
mod old_data;
mod old_notifications;
