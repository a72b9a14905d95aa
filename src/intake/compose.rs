//! Turns a submitted message into the one that is stored and sent. It cleans the recipients, renders
//! the template, and adds the unsubscribe link.

use std::mem::{replace, take};

use super::{
    rejection::Rejection,
    route::{route, route_changed},
};
use crate::{
    config::{
        Config,
        templates::{Rendered, TemplateInput},
    },
    ledger::{ListMember, RecipientKey, Routing},
    model::{
        ListName, Message, Notification, Tenant, clean_recipient, is_valid_number, mail_address,
        normal_address,
    },
};

/// A link is this path below `public_url`, and then its token.
pub const UNSUBSCRIBE_PATH: &str = "/v1/unsubscribe/";
const LINK_HEADER: &str = "List-Unsubscribe";

/// Composes and routes a notification's message. If this fails, the message is left as it was.
pub fn compose(
    config: &Config,
    key: &RecipientKey,
    tenant: &Tenant,
    notification: &mut Notification,
) -> Result<Routing, Rejection> {
    let submitted = &notification.message;
    let is_clean = submitted.recipients().all(|(_, to)| clean_recipient(to) == to);
    if is_clean && submitted.template.is_none() && submitted.list.is_none() {
        match route(config, tenant, submitted) {
            Err(rejection) if is_about_to(&rejection) => {}
            routed => return routed,
        }
    }

    let mut message = submitted.clone();
    clean_recipients(&mut message)?;
    let link = message
        .list
        .as_ref()
        .map(|list| unsubscribe_url(config, key, tenant, list, &message))
        .transpose()?;
    render_template(config, &mut message, link.as_deref())?;
    if let Some(link) = &link {
        add_unsubscribe_headers(&mut message, link)?;
    }
    let routing = route_changed(config, tenant, &message, submitted).or_else(|rejection| {
        // A number is sent as it was written, unless a vendor takes it only in E.164 form.
        let normal = normal_address(message.to.first(), config.policies.default_region);
        // Other digits may be a foreign number that has lost its `+`. A leading 0 shows that they are not.
        let is_certain = is_valid_number(&normal)
            || (normal.starts_with('+') && message.to.first().starts_with(['0', '+']));
        if !is_about_to(&rejection) || !is_certain || message.has_several_recipients() {
            return Err(explain(rejection, submitted));
        }
        message.to = normal.as_str().into();
        route_changed(config, tenant, &message, submitted).map_err(|_| rejection)
    })?;

    let texts = [&message.subject, &message.body, &message.html, &link];
    notification.size += texts.into_iter().flatten().map(String::len).sum::<usize>();
    let mut as_submitted = replace(&mut notification.message, message);
    as_submitted.attachments = Vec::new();
    Ok(Routing { as_submitted: Some(as_submitted.into()), ..routing })
}

fn is_about_to(rejection: &Rejection) -> bool {
    rejection.field.as_deref() == Some("to")
}

/// The producer did not write the unsubscribe headers, so a refusal of them is about `list`.
fn explain(rejection: Rejection, submitted: &Message) -> Rejection {
    if rejection.field.as_deref() == Some("headers") && submitted.headers.is_empty() {
        return Rejection::invalid(
            "list",
            format!("adds unsubscribe headers to an e-mail, and {rejection}"),
        );
    }
    rejection
}

fn clean_recipients(message: &mut Message) -> Result<(), Rejection> {
    let clean = |list: &[String]| {
        list.iter().map(|to| clean_recipient(to).into_owned()).collect::<Vec<_>>()
    };
    let to = clean(message.to.all());
    if to.iter().any(String::is_empty) {
        return Err(Rejection::invalid(
            "to",
            "has only invisible characters; type the recipient again",
        ));
    }
    message.to = to.into();
    message.cc = clean(&message.cc);
    message.bcc = clean(&message.bcc);
    Ok(())
}

fn unsubscribe_url(
    config: &Config,
    key: &RecipientKey,
    tenant: &Tenant,
    list: &ListName,
    message: &Message,
) -> Result<String, Rejection> {
    let why = "needs an unsubscribe link, and the gateway has no address for one; set `public_url` in its config";
    let base = config.public_url.as_ref().ok_or_else(|| Rejection::invalid("list", why))?;
    let address = normal_address(message.to.first(), config.policies.default_region);
    let token =
        key.seal(&ListMember { tenant: tenant.clone(), list: list.to_lowercase(), address });
    Ok(format!("{}{UNSUBSCRIBE_PATH}{token}", base.as_str().trim_end_matches('/')))
}

/// The data is used up, so that no vendor is asked to fill in a template of its own with it.
fn render_template(
    config: &Config,
    message: &mut Message,
    unsubscribe_url: Option<&str>,
) -> Result<(), Rejection> {
    let Some(name) = &message.template else { return Ok(()) };
    let input = TemplateInput {
        name,
        locale: message.locale.as_deref(),
        data: &take(&mut message.data),
        unsubscribe_url,
    };
    let Rendered { subject, body, html } = config
        .templates
        .render(&input)
        .map_err(|error| Rejection::invalid(error.field, error.why))?;
    let parts = [
        ("subject", &mut message.subject, subject),
        ("body", &mut message.body, body),
        ("html", &mut message.html, html),
    ];
    for (field, given, rendered) in parts {
        if given.is_some() && rendered.is_some() {
            return Err(Rejection::invalid(field, "is also in the template; leave it out"));
        }
        *given = given.take().or(rendered);
    }
    Ok(())
}

/// These are the one-click headers of RFC 8058.
fn add_unsubscribe_headers(message: &mut Message, link: &str) -> Result<(), Rejection> {
    if mail_address(message.to.first()).is_none() {
        return Ok(());
    }
    let is_ours =
        |name: &&String| name.to_ascii_lowercase().starts_with(&LINK_HEADER.to_ascii_lowercase());
    if let Some(name) = message.headers.keys().find(is_ours) {
        return Err(Rejection::invalid(format!("headers.{name}"), "is set by `list`; keep one"));
    }
    message.headers.insert(LINK_HEADER.into(), format!("<{link}>"));
    message.headers.insert(format!("{LINK_HEADER}-Post"), "List-Unsubscribe=One-Click".into());
    Ok(())
}
