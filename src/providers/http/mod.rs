//! What every vendor with an HTTP API shares. It may use the rest of `providers`, but no vendor's
//! folder.
//!
//! - `vendor.rs`: the one `Vendor` for HTTP. It does the I/O, and turns a timeout into doubt.
//! - `adapter.rs`: the trait by which each vendor builds requests and reads replies, with no I/O.
//! - `authenticator.rs`: the trait that adds credentials to a request.
//! - `endpoint.rs`: a vendor's base URL and default sender, with helpers to build requests.
//! - `multipart.rs`: writes a form with files in it.
//! - `reply.rs`: what a reply usually proves.

mod adapter;
mod authenticator;
mod endpoint;
pub mod multipart;
mod reply;
#[cfg(test)]
mod tests;
mod vendor;

pub use self::{
    adapter::HttpAdapter,
    authenticator::{Authenticator, CredentialHeader, with_fetched_credential},
    endpoint::{Endpoint, with_header},
    vendor::HttpApi,
};
