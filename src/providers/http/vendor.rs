//! The `Vendor` for every HTTP API. A timeout becomes doubt in [`HttpVendor::call`].

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{adapter::HttpAdapter, authenticator::Authenticator};
use crate::{
    model::{CallReport, LookupFault, NoEffect, Verdict},
    providers::{
        build::BuiltVendor,
        common::text::blank_out,
        lookup::{LookupCursor, LookupQuery},
        transport::{Exchange, Network, Request, Transport, TransportSettings},
        vendor::{CallResult, OutgoingCall, PageResult, Vendor, VendorFactory},
    },
};

/// The parts of an HTTP vendor that its own folder supplies.
#[derive(Clone)]
pub struct HttpApi {
    pub adapter: Arc<dyn HttpAdapter>,
    /// `None` if the adapter's requests are complete as they are.
    pub authenticator: Option<Arc<dyn Authenticator>>,
}

impl HttpApi {
    pub fn new(adapter: impl HttpAdapter + 'static) -> Self {
        Self { adapter: Arc::new(adapter), authenticator: None }
    }

    pub fn authenticated_by(self, authenticator: impl Authenticator + 'static) -> Self {
        Self { authenticator: Some(Arc::new(authenticator)), ..self }
    }

    /// A vendor whose calls go to the host of `url`.
    pub fn into_vendor(self, url: &Url) -> BuiltVendor {
        BuiltVendor::new(self.adapter.clone(), Box::new(self), url.origin().ascii_serialization())
    }
}

impl VendorFactory for HttpApi {
    fn create(
        &self,
        network: &dyn Network,
        settings: TransportSettings,
    ) -> anyhow::Result<Box<dyn Vendor>> {
        Ok(Box::new(HttpVendor { api: self.clone(), transport: network.transport(settings)? }))
    }

    fn can_look_up(&self, query: &LookupQuery) -> bool {
        self.adapter.lookup_request(query, &LookupCursor::default()).is_some()
    }
}

struct HttpVendor {
    api: HttpApi,
    transport: Transport,
}

impl Vendor for HttpVendor {
    fn send<'a>(&'a self, call: OutgoingCall<'a>) -> BoxFuture<'a, CallResult> {
        Box::pin(self.call(call))
    }

    fn fetch_page<'a>(
        &'a self,
        query: &'a LookupQuery<'a>,
        cursor: &'a LookupCursor,
        deadline: Instant,
    ) -> BoxFuture<'a, Option<PageResult>> {
        Box::pin(self.look_up(query, cursor, deadline))
    }
}

/// Why a request got no credentials, and so was not made.
struct CredentialFailure {
    reason: NoEffect,
    cause: String,
}

impl HttpVendor {
    /// Makes one call. The verdict depends on how far the request got.
    async fn call(&self, call: OutgoingCall<'_>) -> CallResult {
        let adapter = &self.api.adapter;
        let Some(request) = adapter.send_request(call.record, call.message, call.request) else {
            return CallResult::not_made(NoEffect::Unsendable);
        };
        if Instant::now() >= call.start_by {
            return CallResult::not_made(NoEffect::NotStarted);
        }
        let request = match self.authenticate(request, call.start_by).await {
            Ok(request) => request,
            Err(CredentialFailure { reason, cause }) => {
                return CallResult { reply: cause.into_bytes(), ..CallResult::not_made(reason) };
            }
        };

        match self.exchange(request, call.deadline).await {
            // A whole reply came, and the vendor's adapter says what it proves.
            Exchange::Replied(reply) => {
                let mut report = adapter.read_send(&reply, call.message);
                report.hidden_from_lookup = adapter.is_hidden_from_lookup(call.message);
                CallResult { report, reply: reply.body }
            }
            // Not one byte was written, so nothing was sent. That includes a timeout in connecting.
            Exchange::NotConnected { cause } => CallResult {
                report: Verdict::NoEffect(NoEffect::ConnectionFailed).into(),
                reply: cause.into_bytes(),
            },
            // Here a timeout becomes doubt, and so does a reset or a cut reply. Some of the request
            // was written, so the vendor may have sent the message. The notification is UNKNOWN
            // until there is evidence either way.
            Exchange::Broken { doubt, status, cause } => CallResult {
                report: CallReport { status, ..Verdict::Doubt(doubt).into() },
                reply: cause.into_bytes(),
            },
        }
    }

    /// Fetches one page. A lookup that gets no whole reply has failed, and proves no absence.
    async fn look_up(
        &self,
        query: &LookupQuery<'_>,
        cursor: &LookupCursor,
        deadline: Instant,
    ) -> Option<PageResult> {
        let adapter = &self.api.adapter;
        let request = adapter.lookup_request(query, cursor)?;
        let request = match self.authenticate(request, deadline).await {
            Ok(request) => request,
            Err(failure) => return Some(PageResult::no_reply(failure.cause)),
        };
        let reply = match self.exchange(request, deadline).await {
            Exchange::Replied(reply) => reply,
            Exchange::NotConnected { cause } | Exchange::Broken { cause, .. } => {
                return Some(PageResult::no_reply(cause));
            }
        };

        let page = adapter.read_lookup(query, cursor, &reply);
        // An error reply lists no messages, and helps the operator, so it is always kept.
        let is_error = matches!(page, Err(LookupFault::ErrorStatus | LookupFault::NoReply));
        let may_be_stored = is_error || !adapter.lists_other_messages(query);
        Some(PageResult {
            page,
            status: Some(reply.status),
            retry_after: reply.retry_after,
            reply: if may_be_stored { reply.body } else { Vec::new() },
        })
    }

    /// Makes an authenticated request. A token that was fetched for it is blanked out of the reply,
    /// and is forgotten if the vendor refuses it.
    async fn exchange(&self, request: Request, deadline: Instant) -> Exchange {
        let fetched = request.headers().values().filter(|value| value.is_sensitive());
        let tokens: Vec<_> = fetched
            .filter_map(|value| Some(value.to_str().ok()?.rsplit(' ').next()?.to_owned()))
            .collect();
        let mut exchange = self.transport.exchange(request, deadline).await;
        if let Exchange::Replied(reply) = &mut exchange {
            for token in tokens {
                blank_out(&mut reply.body, &token);
            }
            if let (401 | 403, Some(authenticator)) = (reply.status, &self.api.authenticator) {
                authenticator.forget_token();
            }
        }
        exchange
    }

    /// Adds credentials by the deadline. The request has not been made yet, so a failure here is
    /// never doubt. Refused or late credentials are not the message's fault, and spend no attempt.
    async fn authenticate(
        &self,
        request: Request,
        deadline: Instant,
    ) -> Result<Request, CredentialFailure> {
        let Some(authenticator) = &self.api.authenticator else { return Ok(request) };
        match timeout_at(deadline, authenticator.authenticate(request, &self.transport)).await {
            Ok(Ok(request)) => Ok(request),
            Ok(Err(error)) => Err(CredentialFailure {
                reason: NoEffect::AccessRefused,
                cause: format!("{error:#}"),
            }),
            Err(_) => Err(CredentialFailure {
                reason: NoEffect::ConnectionFailed,
                cause: "the credentials did not come in time".into(),
            }),
        }
    }
}
