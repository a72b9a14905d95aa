//! Receives a form, and makes sure that what was typed into it comes back if it is refused.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::{
    error::{ErrorPage, Result},
    fields::Fields,
    refused_form,
    saved_page::{RefusedForm, SavedPage},
    session::{CSRF_FIELD, Session},
    sign_in_form::{self, SIGN_IN_LIMIT},
};
use crate::{
    api::body::{API_BUDGET, SIGN_IN_BUDGET},
    engine::Gateway,
    ops::OPERATORS,
};

/// Enough for a corrected message of the largest size, with every byte percent-encoded.
const FORM_LIMIT: usize = 16 << 20;

/// A form from one of an operator's own pages.
pub struct PostedForm {
    pub session: Session,
    pub form: Fields,
    path: String,
}

impl FromRequest<Arc<Gateway>> for PostedForm {
    type Rejection = Response;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let (parts, body) = request.into_parts();
        let path = parts.uri.path().to_owned();
        let session = match Session::find(&parts, gateway).await {
            Ok(Some(session)) => session,
            no_session => {
                // The sign-in form carries this one, and encoding it again can nearly double it.
                let form = Fields::from_form(body, SIGN_IN_LIMIT / 2, &SIGN_IN_BUDGET).await;
                let form = form.map_err(IntoResponse::into_response)?.without(&[CSRF_FIELD]);
                let carried = Fields::default().with("next", path).with("form", form.encode());
                let (status, why) = match no_session {
                    Err(ErrorPage(problem)) => (
                        problem.status_code(),
                        format!("Nothing was done, because {}.", problem.detail),
                    ),
                    Ok(_) => (
                        StatusCode::FORBIDDEN,
                        "Your session has ended, so nothing was done.".into(),
                    ),
                };
                let why = format!("{why} Sign in, and you will get back what you typed.");
                return Err((status, sign_in_form::page(&carried, Some(&why))).into_response());
            }
        };
        let read = async {
            session.ops.principal.require_role(OPERATORS)?;
            Fields::from_form(body, FORM_LIMIT, &API_BUDGET).await
        };
        let form = read.await.map_err(IntoResponse::into_response)?;
        let is_genuine = session.check_csrf_token(&form);
        let posted = Self { session, form: form.without(&[CSRF_FIELD]), path };
        match is_genuine {
            Ok(()) => Ok(posted),
            Err(error) => Err(refused_form::page(&posted.session, &posted.refused(error)).await),
        }
    }
}

impl PostedForm {
    /// Answers with the handler's response. An error leads to a page that has the form again.
    pub async fn answer(&self, handled: Result<Response>) -> Response {
        let error = match handled {
            Ok(response) => return response,
            Err(error) => error,
        };
        let saved = SavedPage::Refused(self.refused(error));
        match (saved.save_and_redirect(&self.session.ops).await, saved) {
            (Err(_), SavedPage::Refused(refused)) => {
                refused_form::page(&self.session, &refused).await
            }
            (redirect, _) => redirect.into_response(),
        }
    }

    fn refused(&self, ErrorPage(problem): ErrorPage) -> RefusedForm {
        RefusedForm {
            status: problem.status,
            why: problem.detail,
            path: self.path.clone(),
            form: self.form.clone(),
        }
    }
}
