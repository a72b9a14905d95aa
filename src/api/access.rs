//! Who is calling, and whether they may.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{
        HeaderMap, StatusCode,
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
    config::{Config, Role},
    engine::Gateway,
    model::Tenant,
    ops::{Ops, Who},
};

/// An operator by their token, or a tenant's application by its key.
pub struct Caller(pub Ops);

impl Caller {
    /// With no API keys, whoever presents nothing is taken for the one tenant.
    pub fn expect(&self, roles: &[Role]) -> Result<(), Problem> {
        match self.0.who.expect(roles) {
            Err(_) if self.0.who.role == Role::Producer && !self.0.config.needs_api_key() => {
                Err(Problem::new(
                    StatusCode::UNAUTHORIZED,
                    "present an operator's token as `Authorization: Bearer TOKEN`; they are set in [operators.NAME]",
                ))
            }
            allowed => Ok(allowed?),
        }
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Problem> {
        let (config, presented) = (&gateway.config, bearer(&parts.headers));
        let (who, tenant) = match presented.and_then(|token| Who::holding(token, config)) {
            Some(operator) => (operator, None),
            None => {
                let why = "present one of your tenant's keys, or an operator's token, as `Authorization: Bearer KEY`";
                let tenant = tenant_of(presented, config)
                    .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, why))?;
                (Who::producer(&tenant), Some(tenant))
            }
        };
        Ok(Self(Ops::at(gateway, who, tenant)))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

fn tenant_of(presented: Option<&str>, config: &Config) -> Option<Tenant> {
    if !config.needs_api_key() {
        // A mistyped token must not act as the tenant.
        return (presented.is_none() || config.operators.is_empty()).then(Tenant::default);
    }
    let presented = presented?.as_bytes();
    let is_presented = |key: &String| bool::from(key.as_bytes().ct_eq(presented));
    config
        .tenants
        .iter()
        .find(|(_, it)| it.api_keys.iter().any(is_presented))
        .map(|(name, _)| name.clone())
}

/// With no keys, loopback is the only lock, and a browser can reach loopback. A page from
/// elsewhere gives itself away by its Origin, or, after DNS rebinding, by its Host.
pub async fn refuse_web_pages(
    State(gateway): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let is_operator =
        bearer(request.headers()).and_then(|it| Who::holding(it, &gateway.config)).is_some();
    if !gateway.config.needs_api_key() && !is_operator {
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
