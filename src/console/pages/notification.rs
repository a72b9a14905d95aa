//! The page for one notification: whether the recipient got it, its history, and its content.

use maud::{Markup, html};

use super::{log, triage};
use crate::{
    console::{
        action_forms::notification_target,
        action_kind::ActionKind,
        error::Result,
        fields::Fields,
        lists::requested_page,
        navigation::NavSection,
        parts::{badge, definition_list, delivery_answer, page_url, resource_link},
        session::Session,
        text::{literal, prose, timestamp},
    },
    ledger::ResourceKind,
    model::{Message, NotificationId, Reason, State},
    ops::{
        HistoryEntryView, NotificationView, monitoring::audit_log::AuditLog,
        notifications::Notifications, resource::Show,
    },
};

/// How much of each part of the content is shown, such as the subject or the body.
const MAX_CHARS_SHOWN: usize = 4000;

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let ops = session.ops.clone().scoped_to(query.get("tenant")?).await?;
    let view = ops.run(Show::<Notifications> { id: query.require("id")? }).await?;
    // Requesting or rejecting a replay does not change the notification, so those actions are in
    // the audit log and not in its history.
    let id = Some(view.id.to_string());
    let audit_filter = AuditLog { id: id.clone(), ..AuditLog::default() };
    let tenant_ops = ops.scoped_to(Some(view.tenant.clone())).await?;
    let mut audit_entries = tenant_ops.run(requested_page(audit_filter, &query)?).await?.items;
    // An archive entry's number, or a vendor's name, can be the same as a notification's ID.
    let corrected = view.correction.as_ref().map(|correction| correction.archive_entry.to_string());
    audit_entries.retain(|logged| {
        logged.entry.subject == ResourceKind::Notification
            || logged.entry.id != id
            || corrected == id
    });
    let (colour, answer) = delivery_answer(&view);
    let content = html! {
        section #standing.stack data-live {
            h1 { (literal(&view.id)) " " (badge(view.state)) }
            div.callout.(colour.to_string().to_lowercase()) {
                p.quiet.small { "Did the recipient get it?" }
                p.answer { (answer) }
                (definition_list(triage::why_and_next(&view)))
            }
            (session.action_buttons(&notification_target(&view), &offered_actions(&view)))
        }
        div.columns {
            section #timeline.card data-live {
                h2 { "Timeline" }
                ol.timeline {
                    @for entry in view.history.iter().flatten() { (history_entry(entry)) }
                }
            }
            div.stack {
                section #details.card data-live { h2 { "Details" } (details(&view)) }
                @if let Some(message) = &view.content {
                    section.card { h2 { "Content" } (message_content(message)) }
                } @else if view.sensitive {
                    p.card.quiet { "Its route is sensitive, so its content is never shown." }
                }
            }
        }
        section #actions data-live {
            @if !audit_entries.is_empty() {
                h2 { "What operators have done" }
                (log::table(&audit_entries))
            }
        }
    };
    let section =
        if view.state == State::Unknown { NavSection::Triage } else { NavSection::Search };
    Ok(session.page(section, view.id.as_str(), content).await)
}

/// The actions that can make sense in this state. The confirmation page checks whether the chosen
/// action is really allowed.
fn offered_actions(view: &NotificationView) -> Vec<ActionKind> {
    let is_resolved = matches!(view.reason, Reason::ResolvedSent | Reason::ResolvedFailed);
    let mut actions = match view.state {
        State::Unknown => [&triage::ACTIONS[..], &[ActionKind::Cancel]].concat(),
        State::Prepared => vec![ActionKind::Commit, ActionKind::Rollback, ActionKind::Assign],
        State::Pending | State::Sending => vec![ActionKind::Cancel, ActionKind::Assign],
        State::Failed if view.replayed_as.is_some() => vec![ActionKind::AskVendor],
        State::Failed => {
            vec![ActionKind::Replay, ActionKind::AskVendor, ActionKind::Assign, ActionKind::Ack]
        }
        _ if view.contradiction.is_some() || view.reason == Reason::Expired => {
            vec![ActionKind::AskVendor, ActionKind::Assign, ActionKind::Ack]
        }
        State::Sent => vec![ActionKind::AskVendor],
        State::Skipped => vec![],
    };
    // An assignment can always be ended, or the notification would stay in Mine for ever.
    if view.assignee.is_some() && !actions.contains(&ActionKind::Assign) {
        actions.push(ActionKind::Assign);
    }
    if is_resolved {
        actions.push(ActionKind::Withdraw);
    }
    actions.push(ActionKind::Note);
    actions
}

fn history_entry(entry: &HistoryEntryView) -> Markup {
    html! {
        li.(entry.state.to_string().to_lowercase()) {
            p.small { span.quiet { (timestamp(entry.at)) } " " (badge(entry.state)) }
            // An operator wrote the note, so its backticks are not treated as markup.
            p.note { @if entry.note.is_some() { (entry.text) } @else { (prose(&entry.text)) } }
            @if let Some(reply) = entry.reply.as_ref().filter(|reply| !reply.is_empty()) {
                pre { (reply) }
            }
        }
    }
}

fn details(view: &NotificationView) -> Markup {
    let related_link = |id: &NotificationId| {
        resource_link(ResourceKind::Notification, id.as_str(), Some(&view.tenant))
    };
    let search_link =
        |text: &str| html! { a.id href=(page_url("search", [("q", text)])) { (text) } };
    let order = view.order.as_ref().map(|order| {
        html! {
            (search_link(&order.id))
            @if let Some(version) = order.version { ", version " (version) }
            @if order.cancelled { ", cancelled" }
        }
    });
    let labels = html! {
        @for (name, value) in &view.labels { div { (search_link(&format!("{name}={value}"))) } }
    };
    let recipients = html! {
        @for (number, recipient) in (1..).zip(&view.recipients) {
            div {
                (number) ". " (recipient.kind) " "
                @if let Some(address) = &recipient.address { (search_link(address)) }
                @if let Some(delivery) = recipient.describe_delivery() { ": " (delivery) }
                @if let (Some(address), Some(_)) = (&recipient.address, recipient.suppressed) {
                    " " a href=(page_url("suppressions", [("to", &**address), ("tenant", view.tenant.as_str())])) { "See the entry" }
                }
            }
        }
    };
    let archive_entry =
        view.correction.as_ref().map(|correction| correction.archive_entry.to_string());
    definition_list([
        match view.recipients.len() {
            0 | 1 if view.recipients.iter().all(|only| only.describe_delivery().is_none()) => {
                ("To", view.to.as_deref().map(search_link))
            }
            _ => ("Recipients", Some(recipients)),
        },
        ("Bounce", view.recipients.iter().filter_map(|known| known.bounce).max().map(literal)),
        ("Reason", Some(literal(view.reason))),
        ("Tenant", Some(literal(&view.tenant))),
        ("Route", (view.route.as_str() != view.vendor.as_str()).then(|| literal(&view.route))),
        ("Vendor", Some(literal(&view.vendor))),
        ("Our key", Some(literal(view.idempotency_key))),
        ("Their ID", view.vendor_message_id.as_ref().map(literal)),
        ("Their code", view.vendor_code.as_ref().map(literal)),
        ("Calls", Some(literal(view.attempts))),
        ("Order", order),
        ("Effect", view.effect.as_ref().map(literal)),
        ("Labels", if view.labels.is_empty() { None } else { Some(labels) }),
        ("Send at", view.send_at.map(timestamp)),
        ("Expires", view.expires_at.map(timestamp)),
        ("Acknowledged until", view.acknowledged_until.map(timestamp)),
        ("Assigned to", view.assignee.as_ref().map(literal)),
        ("Stopped by", view.superseded_by.as_ref().map(related_link)),
        ("Replay of", view.replay_of.as_ref().map(related_link)),
        ("Replayed as", view.replayed_as.as_ref().map(related_link)),
        (
            "Corrects",
            archive_entry.map(|number| resource_link(ResourceKind::Archive, &number, None)),
        ),
    ])
}

fn message_content(message: &Message) -> Markup {
    let truncated = |text: &String| {
        let rest = text.chars().count().saturating_sub(MAX_CHARS_SHOWN);
        html! {
            pre {
                (format!("{text:.MAX_CHARS_SHOWN$}"))
                @if rest > 0 { span.gap { (rest) " more characters" } }
            }
        }
    };
    let data = (!message.data.is_empty()).then(|| serde_json::json!(message.data).to_string());
    let files = html! { @for file in &message.attachments { div { (literal(&file.filename)) } } };
    definition_list([
        ("From", message.from.as_ref().map(literal)),
        ("Subject", message.subject.as_ref().map(truncated)),
        ("Body", message.body.as_ref().map(truncated)),
        ("HTML", message.html.as_ref().map(truncated)),
        ("Template", message.vendor_template.as_ref().map(literal)),
        ("Data", data.as_ref().map(truncated)),
        ("Attached", if message.attachments.is_empty() { None } else { Some(files) }),
    ])
}
