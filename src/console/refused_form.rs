//! The page for a form that was refused. It has what was typed, ready to be sent again.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};

use super::{
    fields::Fields, navigation::NavSection, parts::console_url, saved_page::RefusedForm,
    session::Session, text::sentence,
};

pub const ACTION_PATH: &str = "/console/act";
/// The fields that people type into, and their labels.
const TYPED_FIELDS: [(&str, &str); 5] = [
    ("address", "Address or number"),
    ("list", "Mailing list"),
    ("rows", "Addresses"),
    ("payload", "Your correction"),
    ("note", "Your note"),
];

pub async fn page(
    session: &Session,
    RefusedForm { status, why, path, form }: &RefusedForm,
) -> Response {
    let back_url = console_url(form.text("back")).unwrap_or(NavSection::Overview.path());
    // An action goes through its confirmation page again. Any other form takes effect at once, so
    // this page must say what it does.
    let button = match (path.as_str(), form.text("verb")) {
        (ACTION_PATH, _) => "Review it again…",
        (_, Some("add")) => "Suppress",
        (_, Some("remove")) => "Send to them again",
        (_, Some("import")) => "Import",
        _ if form.text("edit").is_some() => "Change the filter",
        _ => "Cancel all that match",
    };
    let content = html! {
        div.stack.column {
            h1.headline.failed { "This was not done" }
            p #trouble.callout.failed { (sentence(why)) }
            (form_again(session, path, form, button))
            div.buttons { a.button href=(back_url) { "Go back" } }
        }
    };
    let status = StatusCode::from_u16(*status).unwrap_or(StatusCode::BAD_REQUEST);
    (status, session.page(NavSection::of_url(back_url), "This was not done", content).await)
        .into_response()
}

/// The same form, in which the typed fields can be edited.
pub fn form_again(session: &Session, path: &str, form: &Fields, button: &str) -> Markup {
    let form = form.clone().without(&["confirmed", "again"]).with("again", "yes");
    let is_typed = |name: &str| TYPED_FIELDS.iter().any(|(typed, _)| *typed == name);
    let shows_settings = path != ACTION_PATH;
    html! {
        form.card.stack method="post" action=(path) {
            (session.csrf_field())
            @for (name, value) in form.pairs().filter(|(name, _)| !is_typed(name)) {
                input type="hidden" name=(name) value=(value);
                @if shows_settings && !["verb", "again", "back"].contains(&name) {
                    p { (name.replace('_', " ")) " " strong { bdi { (value) } } }
                }
            }
            @for (name, label) in TYPED_FIELDS {
                @if let Some(text) = form.typed(name) {
                    label {
                        (label)
                        // A browser drops a line break at the start of a text box.
                        textarea name=(name) rows=(text.lines().count().clamp(2, 10)) { "\n" (text) }
                    }
                }
            }
            div.buttons { button.main { (button) } }
        }
    }
}
