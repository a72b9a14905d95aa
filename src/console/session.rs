//! Sessions: who is signed in, and the CSRF token for their forms.
//!
//! A session is a cookie of the form `NAME.EXPIRY.RANDOM.SIGNATURE`, signed with the operator's
//! token. So any gateway can check it, the browser never keeps the token, and changing the token
//! ends that operator's sessions. The ledger lists only the sessions that were signed out.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header::COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite};
use hmac::{Hmac, KeyInit, Mac};
use maud::{Markup, html};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{
    error::{ErrorPage, Result},
    fields::Fields,
    parts::page_url,
};
use crate::{
    api::limit_login,
    config::{Config, Role},
    engine::Gateway,
    model::Time,
    ops::{Ops, Principal},
};

const COOKIE_NAME: &str = "didsend_session";
/// A browser may also send cookies of this name from other sites on the same domain.
const MAX_COOKIES: usize = 4;
const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// The form field for the CSRF token, which proves that a form came from this session's pages.
pub const CSRF_FIELD: &str = "proof";

pub struct Session {
    /// Runs operations as the signed-in user.
    pub ops: Ops,
    /// The path and query of the page that an action's forms lead back to. At first it is the page
    /// that was requested.
    pub back_url: String,
    cookie: VerifiedCookie,
}

/// What a genuine cookie says.
struct VerifiedCookie {
    principal: Principal,
    session_id: String,
    expires_at: Time,
    csrf_token: String,
}

impl VerifiedCookie {
    /// The ledger has a value of this name once the session is signed out.
    fn signed_out_name(&self) -> String {
        format!("signed-out/{}", self.session_id)
    }
}

impl Session {
    /// Ends the session on every gateway.
    pub async fn end(&self) -> Result<()> {
        let cookie = &self.cookie;
        Ok(self
            .ops
            .ledger
            .put_console_state(&cookie.signed_out_name(), "", cookie.expires_at)
            .await?)
    }

    /// `None` if no one is signed in.
    pub async fn find(parts: &Parts, gateway: &Gateway) -> Result<Option<Self>> {
        let config = gateway.config();
        let cookies: Vec<_> = session_cookies(&parts.headers).take(MAX_COOKIES).collect();
        for cookie in cookies {
            let verified = verify_cookie(&cookie, &config, gateway.ledger.now());
            // A cookie is signed with the token, so a forged cookie is a guess at that token.
            let token = verified.as_ref().map(|(_, token)| *token);
            if limit_login(gateway, &parts.extensions, token).await.is_ok()
                && let Some((cookie, _)) = verified
                && gateway.ledger.console_state(&cookie.signed_out_name()).await?.is_none()
            {
                return Ok(Some(Self {
                    ops: Ops::new(gateway, cookie.principal.clone(), None),
                    back_url: path_and_query(parts).into(),
                    cookie,
                }));
            }
        }
        Ok(None)
    }

    pub fn is_operator(&self) -> bool {
        self.ops.principal.role == Role::Operator
    }

    pub fn now(&self) -> Time {
        self.ops.ledger.now()
    }

    pub fn check_csrf_token(&self, form: &Fields) -> Result<()> {
        if constant_time_eq(form.text(CSRF_FIELD).unwrap_or_default(), &self.cookie.csrf_token) {
            return Ok(());
        }
        let why = "this form is not from your session, so nothing was done";
        Err(ErrorPage::new(StatusCode::FORBIDDEN, why))
    }

    /// The hidden field that every form must have, to pass [`Self::check_csrf_token`].
    pub fn csrf_field(&self) -> Markup {
        html! { input type="hidden" name=(CSRF_FIELD) value=(self.cookie.csrf_token); }
    }
}

/// If no one is signed in, the request is redirected to sign-in. A form uses `PostedForm` instead.
impl FromRequestParts<Arc<Gateway>> for Session {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Response> {
        match Self::find(parts, gateway).await.map_err(IntoResponse::into_response)? {
            Some(session) => Ok(session),
            None => {
                let next = if parts.method.is_safe() { path_and_query(parts) } else { "" };
                Err(Redirect::to(&page_url("sign-in", [("next", next)])).into_response())
            }
        }
    }
}

fn path_and_query(parts: &Parts) -> &str {
    parts.uri.path_and_query().map_or("", |path| path.as_str())
}

/// Returns the cookie for a new session, or `None` if no operator has this token.
pub fn sign_in_cookie(token: &str, config: &Config, now: Time) -> Option<Cookie<'static>> {
    let name = Principal::from_token(token, config)?.actor.0;
    let claim = format!("{name}.{}.{}", (now + LIFETIME).millis(), uuid::Uuid::new_v4().simple());
    Some(cookie(format!("{claim}.{}", sign(token, "session", &claim)?)))
}

pub fn sign_out_cookie() -> Cookie<'static> {
    let mut cookie = cookie(String::new());
    cookie.make_removal();
    cookie
}

/// `SameSite` is `Lax` and not `Strict`, so that a link in an alert opens its page signed in.
fn cookie(value: String) -> Cookie<'static> {
    Cookie::build((COOKIE_NAME, value))
        .path("/console")
        .http_only(true)
        .same_site(SameSite::Lax)
        .build()
}

fn session_cookies(headers: &HeaderMap) -> impl Iterator<Item = String> {
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.filter(|cookie| cookie.name() == COOKIE_NAME).map(|cookie| cookie.value().to_owned())
}

/// If the cookie is genuine and has not expired, returns what it says and the token that signed it.
fn verify_cookie<'c>(
    cookie: &str,
    config: &'c Config,
    now: Time,
) -> Option<(VerifiedCookie, &'c str)> {
    let (claim, signature) = cookie.rsplit_once('.')?;
    let mut parts = claim.split('.');
    let name = parts.next()?.parse().ok()?;
    let expires_at = Time::from_millis(parts.next()?.parse().ok()?);
    let token = &config.operators.get(&name)?.token.0;
    let is_genuine = constant_time_eq(signature, &sign(token, "session", claim)?);
    if !is_genuine || now >= expires_at {
        return None;
    }
    let cookie = VerifiedCookie {
        principal: Principal::from_token(token, config)?,
        session_id: parts.next()?.into(),
        expires_at,
        csrf_token: sign(token, "form", claim)?,
    };
    Some((cookie, token))
}

/// `purpose` is signed too, so that a form's CSRF token cannot serve as a cookie's signature.
fn sign(token: &str, purpose: &str, claim: &str) -> Option<String> {
    let mac = Hmac::<Sha256>::new_from_slice(token.as_bytes()).ok()?;
    Some(hex::encode(mac.chain_update(format!("{purpose}:{claim}")).finalize().into_bytes()))
}

fn constant_time_eq(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config_with_operators(operators: &str) -> Config {
        let vendor =
            "vendors.mail = { kind = 'postmark', server_token = 't', from = 'a@shop.example' }\n";
        Config::parse(&format!("{vendor}[operators]\n{operators}"), "didsend.toml".as_ref())
            .unwrap()
    }

    #[test]
    fn a_session_ends_when_it_expires_or_the_token_changes_and_uses_the_current_role() {
        let config = config_with_operators("ada = { token = 'a', role = 'operator' }");
        let now = Time::from_millis(5);
        let cookie = sign_in_cookie("a", &config, now).unwrap();
        let role = |config, at| {
            verify_cookie(cookie.value(), config, at).map(|(cookie, _)| cookie.principal.role)
        };
        let demoted = config_with_operators("ada = { token = 'a', role = 'viewer' }");
        let rekeyed = config_with_operators("ada = { token = 'b', role = 'operator' }");

        assert_eq!(role(&config, now + LIFETIME - Duration::from_millis(1)), Some(Role::Operator));
        assert_eq!(role(&config, now + LIFETIME), None);
        assert_eq!(role(&demoted, now), Some(Role::Viewer));
        assert_eq!(role(&rekeyed, now), None);
    }

    #[test]
    fn a_cookie_with_an_altered_name_or_expiry_is_refused() {
        let config = config_with_operators(
            "ada = { token = 'a', role = 'operator' }\nvic = { token = 'v', role = 'viewer' }",
        );
        let now = Time::from_millis(5);
        let cookie = sign_in_cookie("v", &config, now).unwrap();

        assert!(verify_cookie(cookie.value(), &config, now).is_some());
        for forgery in ["ada.", "vic.9"] {
            assert!(
                verify_cookie(&cookie.value().replace("vic.", forgery), &config, now).is_none()
            );
        }
    }
}
