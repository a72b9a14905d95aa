//! How things stand, with what needs a person first.

use std::sync::Arc;

use axum::extract;
use maud::{Markup, html};
use strum::IntoEnumIterator;

use crate::{
    console::{
        Result, charts,
        fields::Fields,
        frame::Section,
        parts,
        parts::{age, grouped, link, prose, sentence},
        session::Visitor,
        verb::{Verb, target},
    },
    engine::{
        Gateway,
        alerts::{Alert, Kind},
    },
    model::{State, Time},
    ops::{
        View,
        monitoring::{health::Check, overview::Window},
        notifications::triage::Triage,
        resource::List,
        vendors::{Breaker, Health, VendorView, Vendors},
    },
};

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
    visitor: Visitor,
    query: Fields,
) -> Result<Markup> {
    let ops = &visitor.ops;
    let mut checked = ops.run(Check { unknown_older_than: None, all: true }).await?;
    // A full disk can still be read, and only the gateway knows that its writes fail.
    if let Some(ledger_down) = gateway.ledger_alert.firing() {
        checked.alerts.insert(0, ledger_down);
        checked.ok = false;
    }
    let oldest = ops.triage(Triage::default(), 1).await?.0.pop();
    let vendors = ops.run(List::<Vendors>::default()).await?.items;
    let (trend, ages) = (ops.trend(query.get("window")?).await?, ops.doubts_by_age().await?);
    let headline = match checked.alerts.len() {
        0 if !checked.unchecked.is_empty() => "Some alerts could not be checked".into(),
        0 => "No alert is firing".into(),
        1 => "1 alert is firing".into(),
        count => format!("{count} alerts are firing"),
    };
    let content = html! {
        section #alerts data-live {
            h1.headline.(if checked.ok { "sent" } else { "failed" }) { (headline) }
            @if !checked.ok {
                ul.card.alerts {
                    @for it in &checked.alerts { (alert(it)) }
                    @for it in &checked.unchecked {
                        li { span.badge.unknown { "unchecked" } p { (it) } }
                    }
                }
            }
        }
        ul #states.tiles aria-label="Notifications by state" data-live {
            @for state in TILES {
                (tile(state, checked.counts.states.get(&state).copied().unwrap_or(0)))
            }
        }
        div.columns {
            section #outcomes.card data-live {
                header {
                    h2 { "Outcomes" }
                    nav.switch aria-label="How far back" {
                        @for it in Window::iter() {
                            a href=(query.with("window", it))
                                aria-current=[(it == trend.window).then_some("true")] {
                                (it)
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
                    Some(view) => (oldest_doubt(view, visitor.now())),
                    None => p.quiet { "Nothing is in doubt." },
                }
            }
        }
        section #vendors.card data-live {
            h2 { "Vendors" }
            ul.vendors { @for it in &vendors { (vendor(&visitor, it)) } }
        }
    };
    Ok(visitor.page(Section::Overview, "Overview", content).await)
}

fn alert(alert: &Alert) -> Markup {
    let in_state = |state: State| link("search", [("state", state.into())]);
    let rows = match alert.alert {
        Kind::AgedUnknown | Kind::LookupFailing => {
            Some(link("triage", [("vendor", alert.about().as_str())]))
        }
        Kind::PoisonArchived => Some(link("archive", [("state", "open")])),
        Kind::Undecided => Some(in_state(State::Prepared)),
        // It also counts those that expired, which are SKIPPED.
        Kind::Failed if alert.count > 1 => Some(in_state(State::Failed)),
        _ => alert.oldest_id.as_ref().map(|id| link("search", [("q", id.as_str())])),
    };
    let is_on_the_web = ["http://", "https://"].iter().any(|it| alert.runbook.starts_with(it));
    let text = alert.text.strip_suffix(&format!(" See {}", alert.runbook)).unwrap_or(&alert.text);
    html! {
        li {
            span.badge.failed { (<&str>::from(alert.alert)) }
            p {
                (text) " "
                @if is_on_the_web { a href=(alert.runbook) { "Runbook" } }
                @else { span.quiet { "See " code { (alert.runbook) } } }
            }
            @if let Some(rows) = rows { a.button href=(rows) { "Look" } }
        }
    }
}

fn tile(state: State, count: u64) -> Markup {
    let rows = match state {
        State::Unknown => Section::Triage.path().into(),
        _ => link("search", [("state", state.into())]),
    };
    html! {
        li.(state.to_string().to_lowercase()).none[count == 0] {
            a.card href=(rows) { span { (state) } " " strong { (grouped(count)) } }
        }
    }
}

fn oldest_doubt(view: &View, now: Time) -> Markup {
    html! {
        div.oldest {
            h3 { "The oldest, in doubt for " (age(view.unknown_since.unwrap_or(now), now)) }
            p { (parts::notification(view)) " " span.quiet { "through " (view.vendor) } }
            p.small { (prose(view.why.as_deref().unwrap_or_default())) }
        }
    }
}

fn vendor(visitor: &Visitor, vendor: &VendorView) -> Markup {
    let Some(Health { breaker, paused, throttled_until, status, .. }) = &vendor.health else {
        return html! {};
    };
    let (tone, word, verb) = match breaker {
        _ if paused.is_some() => ("unknown", "paused", Verb::Resume),
        Breaker::Open => ("failed", "breaker open", Verb::Pause),
        Breaker::Closed if throttled_until.is_some() => ("unknown", "throttled", Verb::Pause),
        Breaker::Closed => ("sent", "breaker closed", Verb::Pause),
    };
    html! {
        li {
            p { strong { (vendor.name) } " " span.quiet { (vendor.kind) } }
            span.badge.(tone) { (word) }
            div {
                p { (prose(status)) }
                p.quiet.small {
                    (sentence(&format!("when a reply is lost, {}", vendor.lost_reply)))
                }
            }
            (visitor.offer(&target(&vendor.name, None), &[verb]))
        }
    }
}
