//! The two charts, as SVG. They have no styles of their own, which the page's policy would refuse.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::parts::grouped;
use crate::{
    model::{State, Time, spell_duration},
    ops::monitoring::overview::{Band, Trend},
};

/// From the bottom up. Trouble is lowest, where a little of it is easiest to see.
const LAYERS: [(&str, &str, &[State]); 5] = [
    ("unknown", "Unknown", &[State::Unknown]),
    ("failed", "Failed", &[State::Failed]),
    ("sent", "Sent", &[State::Sent]),
    ("skipped", "Skipped", &[State::Skipped]),
    ("pending", "Waiting", &[State::Prepared, State::Pending, State::Sending]),
];

type Counts = BTreeMap<State, u64>;

pub fn outcomes(Trend { step, steps, one_in, .. }: &Trend) -> Markup {
    let tallest = steps.iter().map(|(_, counts)| counts.values().sum()).max().unwrap_or(0);
    let (top, width) = (round_up(tallest), steps.len());
    let total = |states| steps.iter().map(|(_, counts)| sum(counts, states)).sum();
    let tick = |place: usize| steps.get(place).map(|it| clock(it.0, step.as_secs()));
    html! {
        div.chart {
            div.scale aria-hidden="true" {
                @for mark in [top, top / 2, 0] { span { (grouped(mark)) } }
            }
            svg viewBox={ "0 0 " (width) " " (top) } preserveAspectRatio="none" role="img"
                aria-label="Notifications by arrival and by state. The totals follow." {
                @for y in [0, top / 2, top] { line x1="0" x2=(width) y1=(y) y2=(y) {} }
                @for (place, (start, counts)) in steps.iter().enumerate() {
                    (bar(place, *start, counts, top))
                }
            }
            div.times aria-hidden="true" {
                @for time in [0, width / 2].into_iter().filter_map(tick) { span { (time) } }
                span { "now" }
            }
        }
        ul.legend {
            @for (class, label, states) in LAYERS {
                li.(class) { (label) " " strong { (grouped(total(states))) } }
            }
        }
        p.quiet.small {
            "By when they came, in steps of " (spell_duration(*step)) ", UTC."
            @if *one_in > 1 { " Estimated from one notification in " (grouped(*one_in)) "." }
        }
    }
}

fn bar(place: usize, start: Time, counts: &Counts, top: u64) -> Markup {
    let layers = LAYERS.iter().scan(top, |floor, (class, _, states)| {
        let height = sum(counts, states);
        *floor -= height;
        Some((class, *floor, height))
    });
    html! {
        g {
            title {
                "From " (start) @for (state, count) in counts { ", " (grouped(*count)) " " (state) }
            }
            @for (class, y, height) in layers.filter(|it| it.2 > 0) {
                rect.(class) x={ (place) ".1" } y=(y) width="0.8" height=(height) {}
            }
        }
    }
}

pub fn ages(bands: &[Band]) -> Markup {
    let most = bands.iter().map(|it| it.count).max().unwrap_or(0).max(1);
    html! {
        table.ages {
            @for (place, Band { from, count }) in bands.iter().enumerate() {
                tr {
                    th scope="row" {
                        @match bands.get(place + 1).map(|it| spell_duration(it.from)) {
                            Some(to) if from.is_zero() => { "Under " (to) }
                            Some(to) => { (spell_duration(*from)) " to " (to) }
                            None => { "Over " (spell_duration(*from)) }
                        }
                    }
                    td.track {
                        svg viewBox={ "0 0 " (most) " 1" } preserveAspectRatio="none"
                            aria-hidden="true" {
                            rect.unknown width=(count) height="1" {}
                        }
                    }
                    td.figure { (grouped(*count)) }
                }
            }
        }
    }
}

fn sum(counts: &Counts, states: &[State]) -> u64 {
    states.iter().filter_map(|state| counts.get(state)).sum()
}

/// The next number that makes a round half.
fn round_up(count: u64) -> u64 {
    let unit = 10u64.pow(count.max(10).ilog10());
    count.max(1).div_ceil(unit) * unit
}

/// As much of a time as tells one step from the next.
fn clock(time: Time, step_seconds: u64) -> String {
    let part = match step_seconds {
        ..60 => 11..19,
        60..3600 => 11..16,
        _ => 5..16,
    };
    time.to_string().get(part).unwrap_or_default().replace('T', " ")
}
