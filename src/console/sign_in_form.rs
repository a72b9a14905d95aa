//! The page that asks for an operator's token.

use maud::{Markup, html};

use super::{document::document, fields::Fields, text::sentence};

/// The most bytes in the sign-in form, which may carry another form with a correction in it.
pub const SIGN_IN_LIMIT: usize = 2 << 20;

/// `fields` may have the page to go to `next`, and a `form` that was posted to that page.
pub fn page(fields: &Fields, error: Option<&str>) -> Markup {
    let content = html! {
        form.card.narrow.stack method="post" action="/console/sign-in" {
            h1 { "Sign in" }
            @if let Some(error) = error { p.callout.failed role="alert" { (sentence(error)) } }
            input type="hidden" name="next" value=[fields.text("next")];
            @if let Some(form) = fields.text("form") { input type="hidden" name="form" value=(form); }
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
