//! The progress of a campaign, which is all the notifications that have one label.

use maud::{Markup, html};

use crate::{
    console::{
        error::Result,
        fields::Fields,
        navigation::NavSection,
        parts::{empty_state, page_url, state_tiles},
        session::Session,
        text::format_count,
    },
    model::State,
    ops::{
        Ops, monitoring::health::Stats, notifications::search::CAMPAIGN_LABEL,
        parameters::NameValue,
    },
};

const MAX_LISTED: usize = 200;

pub async fn show(session: Session, query: Fields) -> Result<Markup> {
    let label = query.filter::<String>("label")?.map(|typed| match typed.parse() {
        Ok(NameValue((name, value))) => NameValue((name.trim().into(), value.trim().into())),
        Err(_) => NameValue((CAMPAIGN_LABEL.into(), typed)),
    });
    let campaigns = session.ops.ledger.label_values(CAMPAIGN_LABEL, MAX_LISTED).await?;
    let content = html! {
        header.title {
            div { h1 { "Campaigns" } p.quiet { "A campaign is all the notifications that have one label." } }
            form.filters {
                label.time { "Label, as NAME=VALUE" input name="label" value=[query.text("label")] autocomplete="off"; }
                button { "Show" }
            }
        }
        @if let Some(label) = label { (progress(&session, label, &query).await?) }
        @if campaigns.is_empty() {
            (empty_state("No notification has a label named `campaign`. Type any other label above."))
        } @else {
            section.card {
                h2 { @if campaigns.len() == MAX_LISTED { "The first " (MAX_LISTED) " campaigns, by name" } @else { "All campaigns" } }
                p.buttons {
                    @for name in &campaigns { a.id href=(page_url("campaigns", [("label", &*format!("{CAMPAIGN_LABEL}={name}"))])) { (name) } }
                }
            }
        }
    };
    Ok(session.page(NavSection::Campaigns, "Campaigns", content).await)
}

async fn progress(session: &Session, label: NameValue, query: &Fields) -> Result<Markup> {
    let text = label.to_string();
    let states = session.ops.run(Stats { label: Some(label) }).await?.states;
    let total: u64 = states.values().sum();
    let waiting: u64 = [State::Prepared, State::Pending, State::Sending]
        .iter()
        .filter_map(|state| states.get(state))
        .sum();
    Ok(html! {
        section #campaign.stack data-live {
            @if total == 0 {
                p.callout.unknown { span { "No notification has the label " bdi { (text) } "." } }
                (similar_labels(&session.ops, query).await?)
            } @else {
                h2 { bdi { (text) } ": " (format_count(waiting)) " of " (format_count(total)) " still to be sent" }
                @if let Some(skipped @ 1..) = states.get(&State::Skipped) {
                    p { (format_count(*skipped)) " will never be sent, because they were cancelled, suppressed or skipped for another reason." }
                }
                progress max=(total) value=(total - waiting) {}
                (state_tiles(&states, |state| page_url("search", [("q", &*text), ("state", state.into())])))
                @if waiting > 0 && session.is_operator() {
                    div.buttons { a.button href=(page_url("cancel", [("label", &*text)])) { "Cancel this campaign…" } }
                }
            }
        }
    })
}

/// Links to the current page with each label that differs from the query's only in letter case.
pub async fn similar_labels(ops: &Ops, query: &Fields) -> Result<Markup> {
    let Some(typed) = query.text("label") else { return Ok(html! {}) };
    let labels =
        ops.labels_like(typed).await?.into_iter().map(|label| NameValue(label).to_string());
    Ok(html! {
        @for label in labels.filter(|label| label != typed.trim()) {
            p { "Did you mean " a.id href=(query.link_with("label", &label)) { (label) } "?" }
        }
    })
}
