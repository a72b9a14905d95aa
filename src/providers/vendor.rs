//! The `Vendor` trait: the I/O with one vendor, in whatever protocol it speaks.
//!
//! A `Vendor` reports what happened, and decides nothing. The rules that are the same for every
//! vendor are in `engine` and `model`: retries, the rate limit, the limit on pages, and the canary.

use std::any::Any;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{
    lookup::{LookupCursor, LookupPage, LookupQuery},
    transport::{Network, TransportSettings},
};
use crate::model::{
    CallReport, LookupFault, Message, NoEffect, Record, RenderedRequest, RetryAfter, Verdict,
};

pub trait Vendor: Send + Sync {
    /// Makes one call, with no retry, and returns by the call's deadline plus `reply_timeout`.
    ///
    /// The verdict may be "no effect" only if the vendor cannot have received the message, or said
    /// that it did not take it. Every other failure is doubt.
    fn send<'a>(&'a self, call: OutgoingCall<'a>) -> BoxFuture<'a, CallResult>;

    /// Fetches one page of the answer by the deadline. `None` if the vendor cannot be asked this.
    fn fetch_page<'a>(
        &'a self,
        _query: &'a LookupQuery<'a>,
        _cursor: &'a LookupCursor,
        _deadline: Instant,
    ) -> BoxFuture<'a, Option<PageResult>> {
        Box::pin(std::future::ready(None))
    }
}

/// Creates a [`Vendor`]. The config holds a factory and not a `Vendor`, so that reading the config
/// sets up no connections. It is `Any` so that tests can reach the protocol's own parts.
pub trait VendorFactory: Any + Send + Sync {
    fn create(
        &self,
        network: &dyn Network,
        settings: TransportSettings,
    ) -> anyhow::Result<Box<dyn Vendor>>;

    /// Whether the vendor can be asked this query. Some can be asked only by their message ID.
    /// This is not a method of `Vendor`, so that asking it sets up no connections either.
    fn can_look_up(&self, query: &LookupQuery) -> bool;
}

/// One request to send a message.
pub struct OutgoingCall<'a> {
    pub record: &'a Record,
    pub message: &'a Message,
    /// What the adapter rendered. It holds no credentials, because the ledger may store it.
    pub request: RenderedRequest,
    /// The call is not made unless it can start before this. Credentials must be fetched by then.
    pub start_by: Instant,
    /// No byte of the call may be written after this.
    pub deadline: Instant,
}

pub struct CallResult {
    pub report: CallReport,
    /// The vendor's reply, or the reason why there was none. The engine keeps an excerpt of it.
    pub reply: Vec<u8>,
}

impl CallResult {
    pub fn not_made(reason: NoEffect) -> Self {
        Self { report: Verdict::NoEffect(reason).into(), reply: Vec::new() }
    }
}

pub struct PageResult {
    pub page: Result<LookupPage, LookupFault>,
    /// The protocol's status code, if a whole reply came.
    pub status: Option<u16>,
    pub retry_after: Option<RetryAfter>,
    /// The vendor's reply, or the reason why there was none. The engine keeps an excerpt of it, so
    /// it must be left empty if it may show other people's messages.
    pub reply: Vec<u8>,
}

impl PageResult {
    pub fn no_reply(cause: String) -> Self {
        Self {
            page: Err(LookupFault::NoReply),
            status: None,
            retry_after: None,
            reply: cause.into_bytes(),
        }
    }
}
