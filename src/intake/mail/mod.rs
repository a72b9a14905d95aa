//! Mail that came by SMTP.
//!
//! - `read`: what a mail says about its ID, its recipients and its content.
//! - `submit`: leaves out the recipients who have the mail already, and commits the rest.

mod read;
mod submit;

#[cfg(test)]
pub use self::read::read;
pub use self::submit::{MailError, submit};
