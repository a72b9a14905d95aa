//! The handlers that start and end a session.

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
    api::{body::SIGN_IN_BUDGET, limit_login},
    console::{
        document::document,
        error::{ErrorPage, Result},
        fields::Fields,
        parts::console_url,
        refused_form::ACTION_PATH,
        saved_page::{RefusedForm, SavedPage},
        session::{Session, sign_in_cookie, sign_out_cookie},
        sign_in_form::{self, SIGN_IN_LIMIT},
    },
    engine::Gateway,
    ops::{OPERATORS, Ops, Principal},
};

pub async fn show(State(gateway): State<Arc<Gateway>>, query: Fields) -> Markup {
    if gateway.config().operators.is_empty() {
        return no_operators();
    }
    // A link must not be able to plant a form.
    sign_in_form::page(&query.without(&["form"]), None)
}

pub async fn submit(
    State(gateway): State<Arc<Gateway>>,
    Parts { headers, extensions, .. }: Parts,
    body: Body,
) -> Result<Response> {
    let fields = Fields::from_form(body, SIGN_IN_LIMIT, &SIGN_IN_BUDGET).await?;
    let refuse =
        |status, why: &str| (status, sign_in_form::page(&fields, Some(why))).into_response();
    let token = fields.text("token").unwrap_or_default().trim();
    let config = gateway.config();
    let signed_in = Principal::from_token(token, &config).zip(sign_in_cookie(
        token,
        &config,
        gateway.ledger.now(),
    ));
    if let Err(limited) =
        limit_login(&gateway, &extensions, signed_in.is_some().then_some(token)).await
    {
        let retry_after = limited.retry_after.map(|seconds| [(RETRY_AFTER, seconds)]);
        return Ok((retry_after, refuse(limited.status_code(), &limited.detail)).into_response());
    }
    let Some((principal, mut cookie)) = signed_in else {
        let why = "That is not an operator's token. A tenant's API key does not work here.";
        return Ok(refuse(StatusCode::FORBIDDEN, why));
    };
    // A proxy may terminate TLS, so only the browser's `Origin` shows whether HTTPS is in use.
    cookie.set_secure(
        headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:")),
    );
    let next = console_url(fields.text("next")).unwrap_or("/console");
    let redirect = match fields.text("form") {
        None => Redirect::to(next).into_response(),
        Some(form) => match restore_form(&Ops::new(&gateway, principal, None), next, form).await {
            Ok(redirect) => redirect,
            Err(ErrorPage(problem)) => return Ok(refuse(problem.status_code(), &problem.detail)),
        },
    };
    Ok(([(SET_COOKIE, cookie.to_string())], redirect).into_response())
}

/// Leads to a page with the form that was posted after the session had ended. It does nothing until
/// the operator sends it again.
async fn restore_form(ops: &Ops, path: &str, encoded: &str) -> Result<Response> {
    ops.principal.require_role(OPERATORS)?;
    let form = Fields::parse(encoded.as_bytes())?;
    let page = if path == ACTION_PATH {
        SavedPage::Confirmation(form.without(&["confirmed"]).with("again", "yes"))
    } else {
        let why = "your session had ended, so nothing was done".into();
        SavedPage::Refused(RefusedForm { status: 200, why, path: path.into(), form })
    };
    page.save_and_redirect(ops).await
}

pub async fn sign_out(session: Session, body: Body) -> Result<impl IntoResponse> {
    session.check_csrf_token(&Fields::from_form(body, SIGN_IN_LIMIT, &SIGN_IN_BUDGET).await?)?;
    session.end().await?;
    Ok(([(SET_COOKIE, sign_out_cookie().to_string())], Redirect::to("/console/sign-in")))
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
