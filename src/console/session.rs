//! Who is signed in.
//!
//! A session is a cookie that is signed with its operator's token. So every gateway can check it
//! with nothing stored, the browser never keeps the token, and a new token ends the old sessions.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header::COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Result, Trouble, fields::Fields, parts::link};
use crate::{
    config::{Config, Role},
    engine::Gateway,
    model::Time,
    ops::{Ops, Who},
};

const NAME: &str = "didsend_session";
const LIFE: Duration = Duration::from_secs(12 * 3600);
/// The field in which each form proves that it is from one of this session's pages.
pub const PROOF: &str = "proof";

pub struct Visitor {
    pub ops: Ops,
    pub proof: String,
}

impl Visitor {
    pub fn may_act(&self) -> bool {
        self.ops.who.role == Role::Operator
    }

    pub fn now(&self) -> Time {
        self.ops.ledger.now()
    }

    pub fn expect_own(&self, form: &Fields) -> Result<()> {
        let why = "this form is not from your session, so nothing was done; load its page again";
        match is_same(form.text(PROOF).unwrap_or_default(), &self.proof) {
            true => Ok(()),
            false => Err(Trouble::new(StatusCode::FORBIDDEN, why)),
        }
    }
}

impl FromRequestParts<Arc<Gateway>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Response> {
        let now = gateway.ledger.now();
        match cookies(&parts.headers).find_map(|it| resume(&it, &gateway.config(), now)) {
            Some((who, proof)) => Ok(Self { ops: Ops::at(gateway, who, None), proof }),
            None if parts.method.is_safe() => {
                let here = parts.uri.path_and_query().map_or("", |it| it.as_str());
                Err(Redirect::to(&link("sign-in", [("next", here)])).into_response())
            }
            None => {
                let why = "your session has ended, so nothing was done; sign in again";
                Err(Trouble::new(StatusCode::FORBIDDEN, why).into_response())
            }
        }
    }
}

/// The cookie of a new session, if that is an operator's token.
pub fn begin(token: &str, config: &Config, now: Time) -> Option<Cookie<'static>> {
    let name = Who::holding(token, config)?.actor.0;
    let claim = format!("{name}.{}.{}", (now + LIFE).millis(), uuid::Uuid::new_v4().simple());
    Some(cookie(format!("{claim}.{}", sign(token, "session", &claim)?)))
}

pub fn end() -> Cookie<'static> {
    let mut cookie = cookie(String::new());
    cookie.make_removal();
    cookie
}

/// Not strict, so that a link in an alert opens its page.
fn cookie(value: String) -> Cookie<'static> {
    Cookie::build((NAME, value)).path("/console").http_only(true).same_site(SameSite::Lax).build()
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = String> {
    let lines = headers.get_all(COOKIE).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    let ours = lines.flat_map(Cookie::split_parse).flatten().filter(|it| it.name() == NAME);
    ours.map(|it| it.value().to_owned())
}

/// Whose session it is, and the proof for its forms.
fn resume(cookie: &str, config: &Config, now: Time) -> Option<(Who, String)> {
    let (claim, signature) = cookie.rsplit_once('.')?;
    let mut parts = claim.split('.');
    let (name, ends) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let token = &config.operators.get(&name)?.token.0;
    let holds = is_same(signature, &sign(token, "session", claim)?) && now.millis() < ends;
    Who::holding(token, config).filter(|_| holds).zip(sign(token, "form", claim))
}

fn sign(token: &str, purpose: &str, claim: &str) -> Option<String> {
    let mac = Hmac::<Sha256>::new_from_slice(token.as_bytes()).ok()?;
    Some(hex::encode(mac.chain_update(format!("{purpose}:{claim}")).finalize().into_bytes()))
}

fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn staff(operators: &str) -> Config {
        let vendor =
            "vendors.mail = { kind = 'postmark', server_token = 't', from = 'a@shop.example' }\n";
        Config::parse(&format!("{vendor}[operators]\n{operators}"), "didsend.toml".as_ref())
            .unwrap()
    }

    #[test]
    fn a_session_ends_with_its_time_or_its_token_and_follows_its_role() {
        let (config, now) =
            (staff("ada = { token = 'a', role = 'operator' }"), Time::from_millis(5));
        let cookie = begin("a", &config, now).unwrap();
        let role = |config, at| resume(cookie.value(), config, at).map(|(who, _)| who.role);
        let (demoted, rekeyed) = (
            staff("ada = { token = 'a', role = 'viewer' }"),
            staff("ada = { token = 'b', role = 'operator' }"),
        );

        assert_eq!(role(&config, now + LIFE - Duration::from_millis(1)), Some(Role::Operator));
        assert_eq!(role(&config, now + LIFE), None);
        assert_eq!(role(&demoted, now), Some(Role::Viewer));
        assert_eq!(role(&rekeyed, now), None);
    }

    #[test]
    fn a_session_cannot_be_lengthened_or_put_in_another_name() {
        let config = staff(
            "ada = { token = 'a', role = 'operator' }\nvic = { token = 'v', role = 'viewer' }",
        );
        let now = Time::from_millis(5);
        let cookie = begin("v", &config, now).unwrap();

        assert!(resume(cookie.value(), &config, now).is_some());
        for forgery in ["ada.", "vic.9"] {
            assert!(resume(&cookie.value().replace("vic.", forgery), &config, now).is_none());
        }
    }
}
