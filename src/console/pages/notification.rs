//! One notification: whether it arrived, and its timeline.

use maud::{Markup, html};

use super::{log, page_of, triage};
use crate::{
    console::{
        Result,
        fields::Fields,
        frame::Section,
        parts::{answer, badge, facts, link, literal, moment, name, prose},
        session::Visitor,
        verb::{Verb, target},
    },
    ledger::About,
    model::{Message, NotificationId, Reason, State},
    ops::{
        EntryView, View, monitoring::audit_log::Log, notifications::Notifications, resource::Show,
    },
};

/// In characters, of each part of the content.
const SHOWN: usize = 4000;

pub async fn show(visitor: Visitor, query: Fields) -> Result<Markup> {
    let ops = visitor.ops.clone().narrowed(query.get("tenant")?).await?;
    let view = ops.run(Show::<Notifications> { id: query.require("id")? }).await?;
    // A request for a replay, and its rejection, change no fact and so are only in the log.
    let about =
        Log { subject: Some(About::Notification), id: Some(view.id.to_string()), ..Log::default() };
    let own = ops.narrowed(Some(view.tenant.clone())).await?;
    let actions = own.run(page_of(about, &query)?).await?.items;
    let (tone, answer) = answer(&view);
    let content = html! {
        section #standing.stack data-live {
            h1 { (literal(&view.id)) " " (badge(view.state)) }
            div.callout.(tone.to_string().to_lowercase()) {
                p.quiet.small { "Did the recipient get it?" }
                p.answer { (answer) }
                (facts(triage::outlook(&view)))
            }
            (visitor.offer(&target(&view.id, Some(&view.tenant)), &verbs(&view)))
        }
        div.columns {
            section #timeline.card data-live {
                h2 { "Timeline" }
                ol.timeline { @for it in view.history.iter().flatten() { (entry(it)) } }
            }
            div.stack {
                section #details.card data-live { h2 { "Details" } (details(&view)) }
                @if let Some(message) = &view.content {
                    section.card { h2 { "Content" } (message_of(message)) }
                }
            }
        }
        section #actions data-live {
            @if !actions.is_empty() { h2 { "What operators have done" } (log::table(&actions)) }
        }
    };
    let section = if view.state == State::Unknown { Section::Triage } else { Section::Search };
    Ok(visitor.page(section, view.id.as_str(), content).await)
}

/// Those that can make sense. Whether one is allowed is for the rules to say, on the next page.
fn verbs(view: &View) -> Vec<Verb> {
    let is_resolved = matches!(view.reason, Reason::ResolvedSent | Reason::ResolvedFailed);
    let verbs = match view.state {
        State::Unknown => [&triage::VERBS[..], &[Verb::Cancel]].concat(),
        State::Prepared => vec![Verb::Commit, Verb::Rollback, Verb::Assign],
        State::Pending | State::Sending => vec![Verb::Cancel, Verb::Assign],
        State::Failed if view.replayed_as.is_some() => vec![Verb::Ask],
        State::Failed => vec![Verb::Replay, Verb::Ask, Verb::Assign, Verb::Ack],
        _ if view.contradiction.is_some() || view.reason == Reason::Expired => {
            vec![Verb::Ask, Verb::Assign, Verb::Ack]
        }
        State::Sent => vec![Verb::Ask],
        State::Skipped => vec![],
    };
    verbs.into_iter().chain(is_resolved.then_some(Verb::Withdraw)).chain([Verb::Note]).collect()
}

fn entry(entry: &EntryView) -> Markup {
    html! {
        li.(entry.state.to_string().to_lowercase()) {
            p.small { span.quiet { (moment(entry.at)) } " " (badge(entry.state)) }
            // A note is someone's own text, and its backticks are not ours to read.
            p { @if entry.note.is_some() { (entry.text) } @else { (prose(&entry.text)) } }
            @if let Some(reply) = entry.reply.as_ref().filter(|it| !it.is_empty()) {
                pre { (reply) }
            }
        }
    }
}

fn details(view: &View) -> Markup {
    let other = |id: &NotificationId| name(About::Notification, id.as_str(), Some(&view.tenant));
    let sought = |text: &str| html! { a.id href=(link("search", [("q", text)])) { (text) } };
    let order = view.order.as_ref().map(|order| {
        html! {
            (sought(&order.id))
            @if let Some(version) = order.version { ", version " (version) }
            @if order.cancelled { ", cancelled" }
        }
    });
    let labels = html! {
        @for (name, value) in &view.labels { div { (sought(&format!("{name}={value}"))) } }
    };
    let entry = view.correction.as_ref().map(|it| it.archive_entry.to_string());
    facts([
        ("To", view.to.as_deref().map(sought)),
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
        ("Labels", Some(labels).filter(|_| !view.labels.is_empty())),
        ("Send at", view.send_at.map(moment)),
        ("Expires", view.expires_at.map(moment)),
        ("Quiet until", view.acknowledged_until.map(moment)),
        ("Assigned to", view.assignee.as_ref().map(literal)),
        ("Stopped by", view.superseded_by.as_ref().map(other)),
        ("Replay of", view.replay_of.as_ref().map(other)),
        ("Replayed as", view.replayed_as.as_ref().map(other)),
        ("Corrects", entry.map(|it| name(About::Archive, &it, None))),
    ])
}

fn message_of(message: &Message) -> Markup {
    let shown = |text: &String| {
        let rest = text.chars().count().saturating_sub(SHOWN);
        html! {
            pre {
                (format!("{text:.SHOWN$}")) @if rest > 0 { span.gap { (rest) " more characters" } }
            }
        }
    };
    let data =
        Some(serde_json::json!(message.data).to_string()).filter(|_| !message.data.is_empty());
    let files = html! { @for it in &message.attachments { div { (literal(&it.filename)) } } };
    facts([
        ("From", message.from.as_ref().map(literal)),
        ("Subject", message.subject.as_ref().map(shown)),
        ("Body", message.body.as_ref().map(shown)),
        ("HTML", message.html.as_ref().map(shown)),
        ("Template", message.vendor_template.as_ref().map(literal)),
        ("Data", data.as_ref().map(shown)),
        ("Attached", Some(files).filter(|_| !message.attachments.is_empty())),
    ])
}
