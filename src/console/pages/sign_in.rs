//! The sign-in page, and the handlers that start and end a session.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{
        StatusCode,
        header::{ORIGIN, RETRY_AFTER, SET_COOKIE},
        request::Parts,
    },
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use crate::{
    api::limit_login,
    console::{
        document::document,
        error::Result,
        fields::Fields,
        session::{Session, sign_in_cookie, sign_out_cookie},
        text::sentence,
    },
    engine::Gateway,
};

const FORM_LIMIT: usize = 16 << 10;

pub async fn show(State(gateway): State<Arc<Gateway>>, query: Fields) -> Markup {
    if gateway.config().operators.is_empty() { no_operators() } else { form(&query, None) }
}

pub async fn submit(
    State(gateway): State<Arc<Gateway>>,
    Parts { headers, extensions, .. }: Parts,
    body: Body,
) -> Result<Response> {
    let fields = Fields::from_form(body, FORM_LIMIT).await?;
    let token = fields.text("token").unwrap_or_default().trim();
    let cookie = sign_in_cookie(token, &gateway.config(), gateway.ledger.now());
    if let Err(limited) =
        limit_login(&gateway, &extensions, cookie.is_some().then_some(token)).await
    {
        let retry_after = limited.retry_after.map(|seconds| [(RETRY_AFTER, seconds)]);
        let page = form(&fields, Some(sentence(&limited.detail)));
        return Ok((limited.status_code(), retry_after, page).into_response());
    }
    let Some(mut cookie) = cookie else {
        let error = "That is no operator's token. A tenant's API key does not work here.";
        return Ok((StatusCode::FORBIDDEN, form(&fields, Some(sentence(error)))).into_response());
    };
    // A proxy may terminate TLS, so only the browser's `Origin` shows whether HTTPS is in use.
    cookie.set_secure(
        headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:")),
    );
    // Redirect only within the console, so that a crafted link cannot lead to another site.
    let is_console_path = |path: &&str| {
        path.starts_with("/console") && path.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let next = fields.text("next").filter(is_console_path).unwrap_or("/console");
    Ok(([(SET_COOKIE, cookie.to_string())], Redirect::to(next)).into_response())
}

pub async fn sign_out(session: Session, body: Body) -> Result<impl IntoResponse> {
    session.check_csrf_token(&Fields::from_form(body, FORM_LIMIT).await?)?;
    session.end().await?;
    Ok(([(SET_COOKIE, sign_out_cookie().to_string())], Redirect::to("/console/sign-in")))
}

fn form(fields: &Fields, error: Option<Markup>) -> Markup {
    let content = html! {
        form.card.narrow.stack method="post" action="/console/sign-in" {
            h1 { "Sign in" }
            @if let Some(error) = error { p.callout.failed role="alert" { (error) } }
            input type="hidden" name="next" value=[fields.text("next")];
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
            p { "Add an operator to the config, and send the gateway SIGHUP or restart it:" }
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
