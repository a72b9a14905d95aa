//! How the model's values are written in the ledger's columns. Every name and position here is part
//! of the format.
//!
//! Everything is JSON, stored as text. The values that nearly every notification has get a short
//! form, and any other is written in full.
//!
//! This module may use `error` from the ledger, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `json` | Writing and reading JSON |
//! | `delivery_state` | The `delivery_state` column |
//! | `history` | The `history` column |
//! | `content` | A message, with its attachments apart |
//! | `request` | A rendered request, without a second copy of the attachments |

pub mod content;
pub mod delivery_state;
pub mod history;
mod json;
pub mod request;

pub use self::json::{from_json, json};
