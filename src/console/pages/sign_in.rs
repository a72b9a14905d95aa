//! Signing in and out.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{
        HeaderMap, StatusCode,
        header::{ORIGIN, SET_COOKIE},
    },
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use crate::{
    console::{
        Result,
        fields::Fields,
        frame::document,
        session::{self, Visitor},
    },
    engine::Gateway,
};

const FORM_LIMIT: usize = 16 << 10;

pub async fn show(State(gateway): State<Arc<Gateway>>, query: Fields) -> Markup {
    if gateway.config().operators.is_empty() { no_operators() } else { form(&query, None) }
}

pub async fn submit(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let given = Fields::of_form(body, FORM_LIMIT).await?;
    let token = given.text("token").unwrap_or_default().trim();
    let Some(mut cookie) = session::begin(token, &gateway.config(), gateway.ledger.now()) else {
        let mistake = "That is no operator's token. A tenant's API key does not work here.";
        return Ok((StatusCode::FORBIDDEN, form(&given, Some(mistake))).into_response());
    };
    // TLS ends at a proxy, so only the browser knows whether there is any.
    cookie.set_secure(headers.get(ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:")));
    let is_ours =
        |it: &&str| it.starts_with("/console") && it.bytes().all(|it| it.is_ascii_graphic());
    let next = given.text("next").filter(is_ours).unwrap_or("/console");
    Ok(([(SET_COOKIE, cookie.to_string())], Redirect::to(next)).into_response())
}

pub async fn sign_out(visitor: Visitor, body: Body) -> Result<impl IntoResponse> {
    visitor.expect_own(&Fields::of_form(body, FORM_LIMIT).await?)?;
    Ok(([(SET_COOKIE, session::end().to_string())], Redirect::to("/console/sign-in")))
}

fn form(given: &Fields, mistake: Option<&str>) -> Markup {
    let content = html! {
        form.card.narrow.stack method="post" action="/console/sign-in" {
            h1 { "Sign in" }
            @if let Some(mistake) = mistake { p.callout.failed role="alert" { (mistake) } }
            input type="hidden" name="next" value=[given.text("next")];
            label {
                "Your operator token"
                input type="password" name="token" autocomplete="current-password" required
                    autofocus;
            }
            button.main { "Sign in" }
            p.quiet.small { "It is under " code { "[operators]" } " in the gateway's config." }
        }
    };
    document("Sign in", html! {}, content)
}

fn no_operators() -> Markup {
    let content = html! {
        section.card.narrow.stack {
            h1 { "No one can sign in yet" }
            p { "Add an operator to the config, and restart the gateway:" }
            pre { "[operators.on-call]\ntoken = \"${ON_CALL_TOKEN}\"\nrole = \"operator\"" }
            p {
                "Set that variable to a long random text, as from " code { "openssl rand -hex 32" }
                "."
            }
            p.quiet.small {
                "Every command that reads the config then needs it. A replay needs a second "
                "operator, unless " code { "[replay]" } " has " code { "approval = false" } "."
            }
        }
    };
    document("Sign in", html! {}, content)
}
