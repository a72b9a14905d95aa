//! Who is calling, and whether they may.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{
        StatusCode,
        header::{AUTHORIZATION, HOST, ORIGIN},
        request::Parts,
        uri::Authority,
    },
    middleware::Next,
    response::Response,
};
use subtle::ConstantTimeEq;

use super::{Problem, Shared};
use crate::{
    engine::Gateway,
    model::{Actor, Tenant},
    ops::Ops,
};

/// The tenant that the request's key belongs to.
pub struct Caller(pub Tenant);

impl Caller {
    pub fn actor(&self) -> Actor {
        Actor(format!("api:{}", self.0))
    }

    pub fn ops<'a>(&self, gateway: &'a Gateway) -> Ops<'a> {
        Ops { config: &gateway.config, ledger: &gateway.ledger, tenant: Some(self.0.clone()) }
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Problem> {
        if !gateway.config.needs_api_key() {
            return Ok(Self(Tenant::default()));
        }
        let credentials =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let presented = bearer.map_or("", |(_, key)| key.trim()).as_bytes();
        let is_presented = |key: &String| bool::from(key.as_bytes().ct_eq(presented));
        let owner = gateway
            .config
            .tenants
            .iter()
            .find(|(_, tenant)| tenant.api_keys.iter().any(is_presented));
        owner.map(|(tenant, _)| Self(tenant.clone())).ok_or_else(|| {
            Problem::new(
                StatusCode::UNAUTHORIZED,
                "present one of your tenant's keys as `Authorization: Bearer KEY`",
            )
        })
    }
}

/// With no keys, loopback is the only lock, and a browser can reach loopback. A page from
/// elsewhere gives itself away by its Origin, or, after DNS rebinding, by its Host.
pub async fn refuse_web_pages(
    State(gateway): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if !gateway.config.needs_api_key() {
        let header =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let refuse = |what| {
            let fix = "call it at 127.0.0.1 from outside a browser, or configure API keys";
            Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("with no API keys, a foreign {what} is refused; {fix}"),
            ))
        };
        let host = header(HOST).unwrap_or_default();
        if !is_loopback(host) {
            return refuse("Host");
        }
        if header(ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return refuse("Origin");
        }
    }
    Ok(next.run(request).await)
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}
