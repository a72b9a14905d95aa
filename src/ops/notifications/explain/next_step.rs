//! Says what happens next to a notification, or what an operator must do about it.

use std::time::Duration;

use super::vendor_control::vendor_blocker;
use crate::{
    config::Config,
    model::{
        Duplicate, NextStep, NotificationId, Record, ReplayKind, State, Step, Time, VendorControl,
        WorkKind, format_duration, quoted,
    },
    providers::SMTP,
};

/// A step that is this late is described as overdue.
const OVERDUE_AFTER: Duration = Duration::from_secs(2);

/// Describes the notification's next step. `control` is that of its current vendor.
pub fn next_step(record: &Record, config: &Config, control: &VendorControl, now: Time) -> String {
    let vendor = &record.vendor;
    let last_call = record.last_call_number();
    let is_pending_or_unknown = matches!(record.state(), State::Pending | State::Unknown);
    if is_pending_or_unknown && !config.vendors.contains_key(vendor) {
        return format!("Nothing, until the vendor `{vendor}` is back in the config.");
    }
    let policy = config.policies.of(vendor);
    let Some(NextStep { step, at }) = record.delivery_state.next else {
        return if is_pending_or_unknown {
            advice_when_stuck(record, config, now)
        } else {
            advice_when_idle(record, now)
        };
    };
    let step_text = match step {
        Step::Call => format!("Call {} is due", last_call + 1),
        Step::Repeat => "A repeat with the same idempotency key is due".into(),
        Step::Resend => "A resend, which may be a duplicate, is due".into(),
        Step::Lookup if !is_pending_or_unknown => {
            "It was sent again after a lookup showed nothing. To rule out a duplicate, the vendor \
             will be asked once more"
                .into()
        }
        Step::Lookup if policy.lists_possible_matches => {
            "Only a callback or a person can resolve it. The vendor will be asked for similar \
             messages"
                .into()
        }
        Step::Lookup => "The vendor will be asked".into(),
        Step::CheckBack => {
            "Unless its producer commits it or rolls it back first, the producer will be asked"
                .into()
        }
        Step::LapseLease => {
            format!(
                "Unless a reply is recorded first, call {last_call} will count as possibly sent"
            )
        }
        Step::Expire => "It expires".into(),
        Step::GiveUp => "It reaches `retry.max_age` and fails".into(),
    };
    if step.work_kind() == WorkKind::Calls
        && let Some(blocker) = vendor_blocker(control, now)
    {
        let backup =
            if record.may_change_vendor() { ", or for a backup vendor on its route" } else { "" };
        return format!(
            "{step_text} at {at}, but `{vendor}` {blocker}. It waits until the vendor takes calls again{backup}."
        );
    }
    let late = now.since(at);
    if late >= OVERDUE_AFTER && policy.rate.is_some() {
        format!(
            "{step_text} at {at}, and is waiting its turn under the vendor's `rate` limit. If \
             nothing is being sent, check that `didsend serve` is running."
        )
    } else if late >= OVERDUE_AFTER {
        format!(
            "{step_text} at {at}, which was {} ago. Is `didsend serve` running?",
            format_duration(late)
        )
    } else if at <= now {
        format!("{step_text} now.")
    } else {
        format!("{step_text} in {}, at {at}.", format_duration(at.since(now)))
    }
}

/// Advice for a notification that has no next step, and is neither PENDING nor UNKNOWN.
fn advice_when_idle(record: &Record, now: Time) -> String {
    let is_contradicted = record.delivery_state.contradiction.is_some();
    match (record.state(), &record.delivery_state.replayed_as) {
        (State::Sent, Some(replay_id)) => {
            let ack = if is_contradicted { " Then run `didsend ack`." } else { "" };
            let replay_id = quoted(replay_id.as_str());
            format!(
                "See its replay, {replay_id}: if that was sent too, the recipient got the message \
                 twice.{ack}"
            )
        }
        _ if is_contradicted => {
            "Find out what the recipient got, and then run `didsend ack`.".into()
        }
        (State::Prepared, _) => String::from(
            "Nothing, until its producer commits it or rolls it back. To decide by hand, ask the \
             producer's owner, and then run `didsend commit` or `didsend rollback`.",
        ),
        (_, Some(replay_id)) => replaced_by(replay_id),
        _ if record.may_replay(now) == Ok(ReplayKind::NewNotification) => {
            "Nothing, unless someone runs `didsend replay`.".into()
        }
        _ => match record.duplicate() {
            Some(Duplicate::Confirmed) => {
                "Nothing. The message was sent to the recipient more than once.".into()
            }
            Some(Duplicate::Possible) => String::from(
                "Nothing. It was resent while an earlier call was in doubt, so the recipient may \
                 have got the message twice. Only the vendor's records can tell.",
            ),
            None => "Nothing: it is finished.".into(),
        },
    }
}

/// Advice for a PENDING or UNKNOWN notification that has no next step.
fn advice_when_stuck(record: &Record, config: &Config, now: Time) -> String {
    if let Some(replay_id) = &record.delivery_state.replayed_as {
        return replaced_by(replay_id);
    }
    if record.is_abandoned_code() {
        return "Nothing. It will not be sent again, and it raises no alert.".into();
    }
    if record.is_erased() {
        return String::from(
            "Its recipient has been erased, so the vendor cannot be asked. Search the vendor's \
             logs for its idempotency key, and record what you find with `didsend resolve`.",
        );
    }
    let policy = config.policies.of(&record.vendor);
    let Err(blocker) = record.may_repeat(policy, now) else {
        return String::from(
            "The gateway will repeat the call when it next starts. To repeat it now, run `didsend \
             reconcile`.",
        );
    };
    let why_no_lookup = match policy.lookup {
        Some(_) => "The vendor does not keep its records that long",
        None if policy.lists_possible_matches => {
            "The vendor's records do not include didsend's idempotency key"
        }
        None => "The vendor has no lookup",
    };
    let may_call_back =
        config.vendors.get(&record.vendor).is_some_and(|vendor| vendor.callback_has_key);
    let unless = if may_call_back { ", unless the vendor calls back" } else { "" };
    let search = if policy.identity.kind == SMTP.name {
        format!(
            "If the server is Postfix, give its log to `didsend statement {} FILE --apply`. \
             Otherwise search its log for the Message-ID, which starts with {} unless the \
             notification gave its own",
            record.vendor, record.key
        )
    } else {
        "Search the vendor's logs".into()
    };
    format!(
        "A person must resolve it{unless}. {why_no_lookup}, and the call cannot be repeated, \
         because {blocker}. {search}, and record what you find with `didsend resolve`."
    )
}

fn replaced_by(replay_id: &NotificationId) -> String {
    format!("Nothing: {} has taken its place.", quoted(replay_id.as_str()))
}
