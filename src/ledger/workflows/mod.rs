//! Methods of `Ledger` that need the config or the writer, as well as the database.
//!
//! This module may use every part of the ledger except `maintenance`, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `next_due` | How long a worker can sleep |
//! | `callbacks` | Applying vendors' callbacks to notifications |
//! | `archive` | Archiving messages that cannot be accepted |
//! | `clock` | Detecting that the clock has stepped back |
//! | `put_back` | Returning a notification to work once it can be read again |
//! | `suppressions` | Changing and checking the suppression list |

mod archive;
mod callbacks;
mod clock;
mod next_due;
mod put_back;
pub mod suppressions;
