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
        Step::Repeat => "A repeat under the same key is due".into(),
        Step::Resend => "A resend at accepted risk is due".into(),
        Step::Lookup if !is_pending_or_unknown => {
            "It was sent again after a lookup showed nothing. To rule out a duplicate, the vendor \
             will be asked once more"
                .into()
        }
        Step::Lookup if policy.lists_possible_matches => {
            "Only a callback or a person can settle it. The vendor will be asked for likely matches"
                .into()
        }
        Step::Lookup => "The vendor will be asked".into(),
        Step::CheckBack => "Unless it decides first, the producer will be asked".into(),
        Step::LapseLease => {
            format!("Unless its reply is recorded first, call {last_call} falls into doubt")
        }
        Step::Expire => "It expires".into(),
        Step::GiveUp => "It fails, having reached `max_age`,".into(),
    };
    if step.work_kind() == WorkKind::Calls
        && let Some(blocker) = vendor_blocker(control, now)
    {
        let backup = if record.may_change_vendor() { ", or for a backup on its route" } else { "" };
        return format!(
            "{step_text} at {at}, but `{vendor}` {blocker}. It waits for that to end{backup}."
        );
    }
    let late = now.since(at);
    if late >= OVERDUE_AFTER && policy.rate.is_some() {
        format!(
            "{step_text} at {at}, and waits its turn in the vendor's `rate`. Or is `didsend \
             serve` not running?"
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
                "See its replay, {replay_id}: if that went out too, the recipient got two.{ack}"
            )
        }
        _ if is_contradicted => {
            "Find out what the recipient got, and then run `didsend ack`.".into()
        }
        (State::Prepared, _) => String::from(
            "Nothing, until its producer decides. Or ask its owner, and then run `didsend commit` \
             or `didsend rollback`.",
        ),
        (_, Some(replay_id)) => replaced_by(replay_id),
        _ if record.may_replay(now) == Ok(ReplayKind::NewNotification) => {
            "Nothing, unless someone runs `didsend replay`.".into()
        }
        _ => match record.duplicate() {
            Some(Duplicate::Confirmed) => {
                "Nothing. The recipient was sent it more than once.".into()
            }
            Some(Duplicate::Possible) => String::from(
                "Nothing. It was resent while an earlier call was in doubt, so the recipient may have \
                 got two. Only the vendor's records can tell.",
            ),
            None => "Nothing: it is settled.".into(),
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
            "Its recipient is erased, so the vendor cannot be asked. If the vendor's logs have its \
             idempotency key, record that with `didsend resolve`.",
        );
    }
    let policy = config.policies.of(&record.vendor);
    let Err(blocker) = record.may_repeat(policy, now) else {
        return String::from(
            "The gateway will repeat the call when it next starts, or `didsend reconcile` can now.",
        );
    };
    let why_no_lookup = match policy.lookup {
        Some(_) => "The vendor's records no longer reach back to it",
        None if policy.lists_possible_matches => "The vendor's records lack our key",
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
        "It needs a person{unless}. {why_no_lookup}, and the call cannot be repeated: {blocker}. \
         {search}, and record what you find with `didsend resolve`."
    )
}

fn replaced_by(replay_id: &NotificationId) -> String {
    format!("Nothing: {} has taken its place.", quoted(replay_id.as_str()))
}
