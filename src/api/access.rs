//! Authenticates the caller of a request, and checks the caller's role.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{
        Extensions, HeaderMap, StatusCode,
        header::{AUTHORIZATION, HOST, ORIGIN},
        request::Parts,
        uri::Authority,
    },
    middleware::Next,
    response::Response,
};

use super::{listener::ClientAddress, problem::Problem, state::GatewayState};
use crate::{
    config::{Config, Role},
    engine::Gateway,
    model::Tenant,
    ops::{Ops, Principal},
};

/// The authenticated caller of a request: an operator with a token, or a tenant's application with
/// an API key. Its `Ops` holds the snapshot of the config for the whole request.
pub struct Caller(pub Ops);

impl Caller {
    /// With no API keys, a caller who presents nothing is taken for the only tenant's application.
    /// If the route needs an operator, that caller gets a 401 that asks for a token, not a 403.
    pub fn require_role(&self, roles: &[Role]) -> Result<(), Problem> {
        let Ops { principal, config, .. } = &self.0;
        let Err(forbidden) = principal.require_role(roles) else { return Ok(()) };
        if principal.role == Role::Producer && !config.needs_api_key() {
            let why = "present an operator's token as `Authorization: Bearer TOKEN`; they are set in [operators.NAME]";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, why));
        }
        Err(forbidden.into())
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Problem> {
        // Use the snapshot that `refuse_web_pages` used, so that both agree on whether keys exist.
        let config = parts.extensions.remove::<Arc<Config>>().unwrap_or_else(|| gateway.config());
        let caller = match operator_of(&parts.headers, &config) {
            Some(operator) => Some((operator, None)),
            None => tenant_of(&parts.headers, &config)
                .map(|tenant| (Principal::producer(&tenant), Some(tenant))),
        };
        if let Some(token) = bearer_token(&parts.headers) {
            limit_login(gateway, &parts.extensions, caller.is_some().then_some(token)).await?;
        }
        let why = "present one of your tenant's keys, or an operator's token, as `Authorization: Bearer KEY`";
        let (principal, tenant) =
            caller.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, why))?;
        Ok(Self(Ops { config, ..Ops::new(gateway, principal, tenant) }))
    }
}

/// Call this before any answer shows whether a credential is right. `right_credential` is `None` if
/// it is wrong.
pub async fn limit_login(
    gateway: &Gateway,
    request: &Extensions,
    right_credential: Option<&str>,
) -> Result<(), Problem> {
    let ClientAddress(client) = *request.get().expect("the listener adds it to every request");
    Ok(gateway.login_limiter.check(client, right_credential).await?)
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

fn operator_of(headers: &HeaderMap, config: &Config) -> Option<Principal> {
    Principal::from_token(bearer_token(headers)?, config)
}

fn tenant_of(headers: &HeaderMap, config: &Config) -> Option<Tenant> {
    let presented = bearer_token(headers);
    if !config.needs_api_key() {
        // An operator who mistypes a token must not be taken for the tenant.
        if presented.is_some() && !config.operators.is_empty() {
            return None;
        }
        return Some(Tenant::default());
    }
    let presented = presented?;
    let (name, _) = config.tenants.iter().find(|(_, tenant)| tenant.has_api_key(presented))?;
    Some(name.clone())
}

/// With no API keys, the only protection is that the API listens on loopback, and a web page in a
/// browser can reach loopback. This middleware refuses such a page's requests. It also takes the
/// request's snapshot of the config, which [`Caller`] picks up.
pub async fn refuse_web_pages(
    State(gateway): GatewayState,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let config = gateway.config();
    if !config.needs_api_key()
        && let Err(refusal) = require_local_client(request.headers())
    {
        let is_operator = operator_of(request.headers(), &config).is_some();
        if let Some(token) = bearer_token(request.headers()) {
            limit_login(&gateway, request.extensions(), is_operator.then_some(token)).await?;
        }
        if !is_operator {
            return Err(refusal);
        }
    }
    request.extensions_mut().insert(config);
    Ok(next.run(request).await)
}

/// A page from another site shows in the Origin header or, after DNS rebinding, in the Host header.
fn require_local_client(headers: &HeaderMap) -> Result<(), Problem> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let refuse = |name| {
        let fix = "call it at 127.0.0.1 from outside a browser, or configure API keys";
        let why = format!("with no API keys, a foreign {name} is refused; {fix}");
        Err(Problem::new(StatusCode::FORBIDDEN, why))
    };
    let host = header(HOST).unwrap_or_default();
    if !is_loopback(host) {
        return refuse("Host");
    }
    if header(ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return refuse("Origin");
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}
