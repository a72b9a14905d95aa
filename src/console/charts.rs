//! The overview's two charts, as SVG. They have no inline styles, because the content security
//! policy forbids those.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::text::format_count;
use crate::{
    model::{State, Time, format_duration},
    ops::monitoring::overview::{AgeBand, Trend},
};

/// The layers of a stacked bar, from the bottom up: the CSS class, the label and the states.
/// UNKNOWN and FAILED are at the bottom, where even a small count is easy to see.
const LAYERS: [(&str, &str, &[State]); 5] = [
    ("unknown", "Unknown", &[State::Unknown]),
    ("failed", "Failed", &[State::Failed]),
    ("sent", "Sent", &[State::Sent]),
    ("skipped", "Skipped", &[State::Skipped]),
    ("pending", "Waiting", &[State::Prepared, State::Pending, State::Sending]),
];

type StateCounts = BTreeMap<State, u64>;

/// Draws a stacked bar for each step of time, by the state of the notifications that arrived in it.
pub fn outcomes(trend: &Trend) -> Markup {
    let Trend { step, steps, sample_one_in, .. } = trend;
    let tallest = steps.iter().map(|(_, counts)| counts.values().sum()).max().unwrap_or(0);
    let top = axis_maximum(tallest);
    let width = steps.len();
    let total = |states| steps.iter().map(|(_, counts)| sum(counts, states)).sum();
    let time_label =
        |index: usize| steps.get(index).map(|(start, _)| axis_time(*start, step.as_secs()));
    html! {
        div.chart {
            div.scale aria-hidden="true" {
                @for mark in [top, top / 2, 0] { span { (format_count(mark)) } }
            }
            svg viewBox={ "0 0 " (width) " " (top) } preserveAspectRatio="none" role="img"
                aria-label="Notifications by arrival and by state. The totals follow." {
                @for y in [0, top / 2, top] { line x1="0" x2=(width) y1=(y) y2=(y) {} }
                @for (index, (start, counts)) in steps.iter().enumerate() {
                    (bar(index, *start, counts, top))
                }
            }
            div.times aria-hidden="true" {
                @for time in [0, width / 2].into_iter().filter_map(time_label) { span { (time) } }
                span { "now" }
            }
        }
        ul.legend {
            @for (class, label, states) in LAYERS {
                li.(class) { (label) " " strong { (format_count(total(states))) } }
            }
        }
        p.quiet.small {
            "By when they came, in steps of " (format_duration(*step)) ", UTC."
            @if *sample_one_in > 1 {
                " Estimated from one notification in " (format_count(*sample_one_in)) "."
            }
        }
    }
}

fn bar(index: usize, start: Time, counts: &StateCounts, top: u64) -> Markup {
    // In SVG, y grows downwards, so the bottom layer starts at `top`.
    let layers = LAYERS.iter().scan(top, |floor, (class, _, states)| {
        let height = sum(counts, states);
        *floor -= height;
        Some((class, *floor, height))
    });
    html! {
        g {
            title {
                "From " (start)
                @for (state, count) in counts { ", " (format_count(*count)) " " (state) }
            }
            @for (class, y, height) in layers.filter(|(_, _, height)| *height > 0) {
                rect.(class) x={ (index) ".1" } y=(y) width="0.8" height=(height) {}
            }
        }
    }
}

/// Draws a horizontal bar for each age band of the UNKNOWN notifications.
pub fn ages(bands: &[AgeBand]) -> Markup {
    let largest = bands.iter().map(|band| band.count).max().unwrap_or(0).max(1);
    html! {
        table.ages {
            @for (index, AgeBand { min_age, count }) in bands.iter().enumerate() {
                tr {
                    th scope="row" {
                        @match bands.get(index + 1).map(|next| format_duration(next.min_age)) {
                            Some(to) if min_age.is_zero() => { "Under " (to) }
                            Some(to) => { (format_duration(*min_age)) " to " (to) }
                            None => { "Over " (format_duration(*min_age)) }
                        }
                    }
                    td.track {
                        svg viewBox={ "0 0 " (largest) " 1" } preserveAspectRatio="none"
                            aria-hidden="true" {
                            rect.unknown width=(count) height="1" {}
                        }
                    }
                    td.figure { (format_count(*count)) }
                }
            }
        }
    }
}

fn sum(counts: &StateCounts, states: &[State]) -> u64 {
    states.iter().filter_map(|state| counts.get(state)).sum()
}

/// Rounds up to one significant digit, and to at least 10, so that the middle of the axis is a
/// round number too. For example, 730 becomes 800.
fn axis_maximum(count: u64) -> u64 {
    let unit = 10u64.pow(count.max(10).ilog10());
    count.max(1).div_ceil(unit) * unit
}

/// Keeps the part of an RFC 3339 time that tells one step from the next: `12:30:05`, `12:30` or
/// `01-31 12:00`.
fn axis_time(time: Time, step_seconds: u64) -> String {
    let part = match step_seconds {
        ..60 => 11..19,
        60..3600 => 11..16,
        _ => 5..16,
    };
    time.to_string().get(part).unwrap_or_default().replace('T', " ")
}
