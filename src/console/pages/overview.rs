//! The console's home page: the alerts first, and then totals, charts and vendors.

use std::sync::Arc;

use axum::extract;
use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::runbook;
use crate::{
    console::{
        action_forms::target,
        action_kind::ActionKind,
        charts,
        error::Result,
        fields::Fields,
        navigation::NavSection,
        parts::{note_text, notification_link, page_url, state_tiles},
        session::Session,
        text::{age, format_count, prose, sentence},
    },
    engine::{
        Gateway,
        alerts::{Alert, AlertKind},
    },
    model::{Paused, State, Time, VendorName},
    ops::{
        NotificationView,
        monitoring::{
            health::Check,
            overview::{TenantBacklog, TrendWindow},
        },
        notifications::triage::TriageQuery,
        resource::List,
        vendors::{BreakerState, VendorHealth, VendorView, Vendors},
    },
};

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
    let backlogs = ops.tenant_backlogs().await?;
    let pauses: Vec<_> = vendors
        .iter()
        .filter_map(|vendor| Some((&vendor.name, vendor.health.as_ref()?.paused.as_ref()?)))
        .collect();
    let mut headlines: Vec<_> =
        pauses.iter().map(|(vendor, _)| format!("{vendor} is paused")).collect();
    match health.alerts.len() {
        0 if !health.unchecked.is_empty() => {
            headlines.push("Some alerts could not be checked".into())
        }
        0 if pauses.is_empty() => headlines.push("No alert is firing".into()),
        0 => {}
        1 => headlines.push("1 alert is firing".into()),
        count => headlines.push(format!("{count} alerts are firing")),
    }
    let colour_class = match (health.ok, pauses.is_empty()) {
        (false, _) => "failed",
        (true, false) => "unknown",
        (true, true) => "sent",
    };
    let list_url = |state| match state {
        State::Unknown => NavSection::Triage.path().into(),
        _ => page_url("search", [("state", state.into())]),
    };
    let content = html! {
        section #alerts data-live {
            h1.headline.(colour_class) { (headlines.join(", and ")) }
            @if !health.ok || !pauses.is_empty() {
                ul.card.alerts {
                    @for (vendor, pause) in &pauses { (pause_row(&session, vendor, pause, &backlogs)) }
                    @for alert in &health.alerts { (alert_row(&session, alert)) }
                    @for text in &health.unchecked {
                        li { span.badge.unknown { "unchecked" } p { (text) } }
                    }
                }
            }
        }
        div #states data-live { (state_tiles(&health.counts.states, list_url)) }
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
        section #backlogs.stack data-live hidden[backlogs.is_empty()] {
            h2 { "Each tenant's backlog" }
            (backlog_table(&backlogs, session.now()))
        }
        section #vendors.card data-live {
            h2 { "Vendors" }
            ul.vendors { @for vendor in &vendors { (vendor_row(&session, vendor)) } }
        }
    };
    Ok(session.page(NavSection::Overview, "Overview", content).await)
}

fn alert_row(session: &Session, alert: &Alert) -> Markup {
    let kind = <&str>::from(alert.kind);
    let subject = alert.subject();
    let list_url = match alert.kind {
        AlertKind::PoisonArchived => {
            Some(page_url("archive", [("state", "open"), ("source", &subject)]))
        }
        _ if alert.oldest_id.is_some() => {
            Some(page_url("alert", [("alert", kind), ("vendor", &subject)]))
        }
        _ => None,
    };
    let text = alert.text.strip_suffix(&format!(" See {}", alert.runbook)).unwrap_or(&alert.text);
    html! {
        li {
            span.badge.failed { (kind) }
            p { (text) " " (runbook::link(&session.ops.config, alert.kind)) }
            @if let Some(list_url) = list_url { a.button href=(list_url) { "Look" } }
        }
    }
}

/// A pause raises no alert, and yet nothing is sent through its vendor.
fn pause_row(
    session: &Session,
    vendor: &VendorName,
    pause: &Paused,
    backlogs: &[TenantBacklog],
) -> Markup {
    let waiting =
        backlogs.iter().filter(|backlog| backlog.vendor == *vendor).map(|backlog| backlog.pending);
    html! {
        li {
            span.badge.unknown { "paused" }
            p {
                strong { (vendor) } " was paused by " (pause.by.0) " " (age(pause.since, session.now())) " ago, and has "
                (format_count(waiting.sum())) " waiting. "
                @match &pause.note { Some(note) => (note_text(note)), None => "No reason was given." }
            }
            (session.action_buttons(&target(vendor, None), &[ActionKind::Resume]))
        }
    }
}

fn backlog_table(backlogs: &[TenantBacklog], now: Time) -> Markup {
    html! {
        div.card.flush {
            table.list {
                thead { tr { @for heading in ["Tenant", "Vendor", "PENDING", "The longest wait"] { th scope="col" { (heading) } } } }
                tbody {
                    @for TenantBacklog { tenant, vendor, pending, waiting_since } in backlogs {
                        tr {
                            td { strong { (tenant) } }
                            td { (vendor) }
                            td { (format_count(*pending)) " waiting" }
                            td { @match waiting_since { Some(since) => (age(*since, now)), None => "none is due yet" } }
                        }
                    }
                }
            }
        }
    }
}

fn oldest_doubt(view: &NotificationView, now: Time) -> Markup {
    html! {
        div.oldest {
            h3 { "First in Triage, in doubt for " (age(view.unknown_since.unwrap_or(now), now)) }
            p { (notification_link(view)) " " span.quiet { "through " (view.vendor) } }
            p.small { (prose(view.why.as_deref().unwrap_or_default())) }
        }
    }
}

fn vendor_row(session: &Session, vendor: &VendorView) -> Markup {
    let Some(VendorHealth { breaker, paused, throttled_until, refused_groups, status, .. }) =
        &vendor.health
    else {
        return html! {};
    };
    let (colour_class, status_label, action) = match breaker {
        _ if paused.is_some() => ("unknown", "paused", ActionKind::Resume),
        BreakerState::Open => ("failed", "breaker open", ActionKind::Pause),
        BreakerState::Closed if throttled_until.is_some() => {
            ("unknown", "throttled", ActionKind::Pause)
        }
        BreakerState::Closed if !refused_groups.is_empty() => {
            ("unknown", "refusing some", ActionKind::Pause)
        }
        BreakerState::Closed => ("sent", "breaker closed", ActionKind::Pause),
    };
    html! {
        li {
            p { strong { (vendor.name) } " " span.quiet { (vendor.kind) } }
            span.badge.(colour_class) { (status_label) }
            div {
                p.note { (prose(status)) }
                p.quiet.small {
                    (sentence(&format!("when a reply is lost, {}", vendor.lost_reply)))
                }
            }
            (session.action_buttons(&target(&vendor.name, None), &[action]))
        }
    }
}
