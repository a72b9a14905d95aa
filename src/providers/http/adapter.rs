//! The trait by which an HTTP vendor builds requests and reads replies. It does no I/O.

use crate::{
    model::{CallReport, LookupFault, Message, Record, RenderedRequest},
    providers::{
        adapter::Adapter,
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

pub trait HttpAdapter: Adapter {
    /// Turns what `render` returned into an HTTP request. `None` if that is not possible.
    fn send_request(
        &self,
        record: &Record,
        message: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request>;

    /// What a whole reply to a send proves. A reply that is not understood must be doubt.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport;

    /// True for a message that gets a success reply, but never appears in the vendor's records.
    /// Such a message must not be chosen as a canary.
    fn is_hidden_from_lookup(&self, _message: &Message) -> bool {
        false
    }

    /// The request for one page of a lookup. `None` if the vendor cannot be asked this.
    fn lookup_request(&self, _query: &LookupQuery, _cursor: &LookupCursor) -> Option<Request> {
        None
    }

    /// Reads one page. A reply that is not understood must be a fault, and never an empty page.
    fn read_lookup(
        &self,
        _query: &LookupQuery,
        _cursor: &LookupCursor,
        _reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        Err(LookupFault::Unreadable)
    }

    /// Whether the answer holds other messages too, whose content must not be stored with ours.
    fn lists_other_messages(&self, _query: &LookupQuery) -> bool {
        false
    }
}
