//! The console's home page: the alerts first, and then totals, charts and vendors.

use std::sync::Arc;

use axum::extract;
use maud::{Markup, html};
use strum::IntoEnumIterator;

use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        charts,
        error::Result,
        fields::Fields,
        navigation::NavSection,
        parts::{notification_link, page_url},
        session::Session,
        text::{age, format_count, prose, sentence},
    },
    engine::{
        Gateway,
        alerts::{Alert, AlertKind},
    },
    model::{State, Time},
    ops::{
        NotificationView,
        monitoring::{health::Check, overview::TrendWindow},
        notifications::triage::TriageQuery,
        resource::List,
        vendors::{BreakerState, VendorHealth, VendorView, Vendors},
    },
};

/// The order of the tiles that count the notifications in each state.
const TILES: [State; 7] = [
    State::Unknown,
    State::Failed,
    State::Sent,
    State::Sending,
    State::Pending,
    State::Prepared,
    State::Skipped,
];

pub async fn show(
    extract::State(gateway): extract::State<Arc<Gateway>>,
    session: Session,
    query: Fields,
) -> Result<Markup> {
    let ops = &session.ops;
    let mut health = ops.run(Check { unknown_older_than: None, all: true }).await?;
    // A ledger on a full disk can still be read, so only the gateway knows that its writes fail.
    if let Some(ledger_down) = gateway.ledger_down_alert.firing() {
        health.alerts.insert(0, ledger_down);
        health.ok = false;
    }
    let oldest = ops.triage(TriageQuery::default(), 1).await?.0.pop();
    let vendors = ops.run(List::<Vendors>::default()).await?.items;
    let trend = ops.trend(query.get("window")?).await?;
    let ages = ops.doubts_by_age().await?;
    let headline = match health.alerts.len() {
        0 if !health.unchecked.is_empty() => "Some alerts could not be checked".into(),
        0 => "No alert is firing".into(),
        1 => "1 alert is firing".into(),
        count => format!("{count} alerts are firing"),
    };
    let content = html! {
        section #alerts data-live {
            h1.headline.(if health.ok { "sent" } else { "failed" }) { (headline) }
            @if !health.ok {
                ul.card.alerts {
                    @for alert in &health.alerts { (alert_row(alert)) }
                    @for text in &health.unchecked {
                        li { span.badge.unknown { "unchecked" } p { (text) } }
                    }
                }
            }
        }
        ul #states.tiles aria-label="Notifications by state" data-live {
            @for state in TILES {
                (tile(state, health.counts.states.get(&state).copied().unwrap_or(0)))
            }
        }
        div.columns {
            section #outcomes.card data-live {
                header {
                    h2 { "Outcomes" }
                    nav.switch aria-label="How far back" {
                        @for window in TrendWindow::iter() {
                            a href=(query.link_with("window", window))
                                aria-current=[(window == trend.window).then_some("true")] {
                                (window)
                            }
                        }
                    }
                }
                (charts::outcomes(&trend))
            }
            section #doubts.card data-live {
                h2 { "UNKNOWN by age" }
                (charts::ages(&ages))
                @match &oldest {
                    Some(view) => (oldest_doubt(view, session.now())),
                    None => p.quiet { "Nothing is in doubt." },
                }
            }
        }
        section #vendors.card data-live {
            h2 { "Vendors" }
            ul.vendors { @for vendor in &vendors { (vendor_row(&session, vendor)) } }
        }
    };
    Ok(session.page(NavSection::Overview, "Overview", content).await)
}

fn alert_row(alert: &Alert) -> Markup {
    let in_state = |state: State| page_url("search", [("state", state.into())]);
    let list_url = match alert.kind {
        AlertKind::AgedUnknown | AlertKind::LookupFailing => {
            Some(page_url("triage", [("vendor", alert.subject().as_str())]))
        }
        AlertKind::PoisonArchived => Some(page_url("archive", [("state", "open")])),
        AlertKind::Undecided => Some(in_state(State::Prepared)),
        // This alert also counts expired notifications, which are SKIPPED. So an alert about a
        // single notification links to it by ID, and not by state.
        AlertKind::Failed if alert.count > 1 => Some(in_state(State::Failed)),
        _ => alert.oldest_id.as_ref().map(|id| page_url("search", [("q", id.as_str())])),
    };
    let is_runbook_url =
        ["http://", "https://"].iter().any(|scheme| alert.runbook.starts_with(scheme));
    let text = alert.text.strip_suffix(&format!(" See {}", alert.runbook)).unwrap_or(&alert.text);
    html! {
        li {
            span.badge.failed { (<&str>::from(alert.kind)) }
            p {
                (text) " "
                @if is_runbook_url { a href=(alert.runbook) { "Runbook" } }
                @else { span.quiet { "See " code { (alert.runbook) } } }
            }
            @if let Some(list_url) = list_url { a.button href=(list_url) { "Look" } }
        }
    }
}

fn tile(state: State, count: u64) -> Markup {
    let list_url = match state {
        State::Unknown => NavSection::Triage.path().into(),
        _ => page_url("search", [("state", state.into())]),
    };
    html! {
        li.(state.to_string().to_lowercase()).none[count == 0] {
            a.card href=(list_url) { span { (state) } " " strong { (format_count(count)) } }
        }
    }
}

fn oldest_doubt(view: &NotificationView, now: Time) -> Markup {
    html! {
        div.oldest {
            h3 { "The oldest, in doubt for " (age(view.unknown_since.unwrap_or(now), now)) }
            p { (notification_link(view)) " " span.quiet { "through " (view.vendor) } }
            p.small { (prose(view.why.as_deref().unwrap_or_default())) }
        }
    }
}

fn vendor_row(session: &Session, vendor: &VendorView) -> Markup {
    let Some(VendorHealth { breaker, paused, throttled_until, status, .. }) = &vendor.health else {
        return html! {};
    };
    let (colour_class, status_label, action) = match breaker {
        _ if paused.is_some() => ("unknown", "paused", ActionKind::Resume),
        BreakerState::Open => ("failed", "breaker open", ActionKind::Pause),
        BreakerState::Closed if throttled_until.is_some() => {
            ("unknown", "throttled", ActionKind::Pause)
        }
        BreakerState::Closed => ("sent", "breaker closed", ActionKind::Pause),
    };
    html! {
        li {
            p { strong { (vendor.name) } " " span.quiet { (vendor.kind) } }
            span.badge.(colour_class) { (status_label) }
            div {
                p { (prose(status)) }
                p.quiet.small {
                    (sentence(&format!("when a reply is lost, {}", vendor.lost_reply)))
                }
            }
            (session.action_buttons(&target(&vendor.name, None), &[action]))
        }
    }
}
