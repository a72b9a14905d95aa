//! Shows whichever page a form has led to.

use axum::response::{IntoResponse, Response};

use super::{cancel, confirm, result, suppressions};
use crate::console::{
    action_kind::ActionKind,
    error::{ErrorPage, Result},
    fields::Fields,
    parts::console_url,
    refused_form::{self, ACTION_PATH},
    saved_page::{RefusedForm, SavedId, SavedPage},
    session::Session,
};

pub async fn show(mut session: Session, query: Fields) -> Result<Response> {
    let id = SavedId(query.require("id")?);
    Ok(match id.load(&session.ops).await? {
        SavedPage::Confirmation(form) => {
            session.back_url = back_url(&form)?;
            if id.result().exists(&session.ops).await? {
                return Ok(confirm::already_confirmed(&session, id.result()).await.into_response());
            }
            match confirm::page(&session, id, &form).await {
                Ok(page) => page.into_response(),
                Err(ErrorPage(problem)) => {
                    let refused = RefusedForm {
                        status: problem.status,
                        why: problem.detail,
                        path: ACTION_PATH.into(),
                        form,
                    };
                    refused_form::page(&session, &refused).await
                }
            }
        }
        SavedPage::Progress(progress) => {
            session.back_url = back_url(&progress.form)?;
            result::page(&session, id, &progress).await?.into_response()
        }
        SavedPage::Cancelled { report, back_url } => {
            cancel::result_page(&session, &report, &back_url).await.into_response()
        }
        SavedPage::Imported(report) => {
            suppressions::import_page(&session, &report).await.into_response()
        }
        SavedPage::Refused(refused) => refused_form::page(&session, &refused).await,
    })
}

fn back_url(form: &Fields) -> Result<String> {
    let kind: ActionKind = form.require("verb")?;
    Ok(console_url(form.text("back")).unwrap_or(kind.section().path()).into())
}
