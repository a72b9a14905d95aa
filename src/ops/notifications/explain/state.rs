//! Says why a notification is in its state.

use super::phrases::{
    describe_conclusion, describe_contradiction, describe_possible_match, describe_supersession,
    describe_verdict, parenthesize,
};
use crate::model::{Reason, Record, State};

/// Says why the notification is in its state, and adds any evidence that contradicts that state.
pub fn why(record: &Record) -> String {
    let delivery_state = &record.delivery_state;
    let main = match record.reason() {
        reason if reason.state() == State::Pending && delivery_state.group_refusal.is_some() => {
            describe_refused_group(record)
        }
        Reason::Queued => "It is waiting for its first call.".into(),
        Reason::Scheduled => "It is scheduled, and is waiting for its `send_at` time.".into(),
        Reason::Accepted => "The vendor accepted it, and said so in its reply.".into(),
        Reason::FoundByLookup => "The vendor's own records show that it accepted it.".into(),
        Reason::FoundByCallback => "The vendor sent a callback about it, which shows that the \
                                    vendor accepted it.".into(),
        Reason::FoundByStatement => "The vendor's export shows that the vendor accepted it.".into(),
        Reason::Suppressed => "Its recipient is on the suppression list, so it was not sent. `didsend suppression list --to ADDRESS` says why.".into(),
        Reason::Erased => "Its content had to be erased, and it was not sent.".into(),
        Reason::ResolvedSent => "A person resolved it by hand as sent.".into(),
        Reason::ResolvedFailed => "A person resolved it by hand as not sent.".into(),
        Reason::Refused => {
            let code = delivery_state.refusal.as_ref().and_then(|refusal| refusal.code.as_ref());
            format!(
                "The vendor refused this message permanently{}.",
                parenthesize(code.map(|code| format!("code {code}")))
            )
        }
        Reason::AttemptsSpent => "It has used all of its `retry.attempts`, and none of them sent \
                                  the message.".into(),
        Reason::MaxAgeReached => "No call sent the message within `retry.max_age`.".into(),
        Reason::Cancelled => "It was cancelled, and was not sent.".into(),
        Reason::Expired => "It expired, and was not sent.".into(),
        Reason::AwaitingDecision => "It is a prepared message, waiting to be committed.".into(),
        Reason::Undecided => "It is a prepared message, and its producer never committed it or \
                              rolled it back.".into(),
        Reason::RolledBack => "It was rolled back, and was not sent.".into(),
        Reason::NoRecipient => "It cancels its order, and has nothing to send.".into(),
        Reason::SameEffect | Reason::Stale | Reason::OrderCancelled => {
            let cause = delivery_state.stop_mark.zip(delivery_state.superseded_by.as_ref());
            let cause = cause.map(|(mark, by)| describe_supersession(mark, by.as_str()));
            format!("{}, so it was not sent.", cause.unwrap_or_default())
        }
        reason if reason.state() == State::Unknown => describe_doubt(record),
        _ => match delivery_state.calls.last() {
            Some(call) => format!("Call {} {}.", call.number, describe_verdict(call.verdict)),
            None => String::new(),
        },
    };
    match delivery_state.contradiction {
        Some(contradiction) => format!("{main} {}", describe_contradiction(contradiction)),
        None => main,
    }
}

fn describe_refused_group(record: &Record) -> String {
    let Some(refusal) = &record.delivery_state.group_refusal else { return String::new() };
    format!(
        "It has not been sent, because `{}` is refusing every notification with this {}. \
         `didsend vendor list` names the group.",
        refusal.vendor, refusal.kind
    )
}

/// Names each call that is still in doubt, and what the last lookup showed.
fn describe_doubt(record: &Record) -> String {
    let calls = record
        .unresolved_doubts()
        .map(|call| format!("Call {} {}. ", call.number, describe_verdict(call.verdict)));
    let mut text = calls.collect::<String>() + "It may or may not have been sent.";
    if record.delivery_state.stop_mark.is_some() {
        text += " It has been stopped, so no further call will be made.";
    }
    if let Some(conclusion) =
        record.delivery_state.reconciliation.as_ref().and_then(|progress| progress.last_conclusion)
    {
        let possible_matches =
            parenthesize(record.possible_matches().iter().map(describe_possible_match));
        text += &format!(
            " When the vendor was last asked, {}{possible_matches}.",
            describe_conclusion(conclusion)
        );
    }
    text
}
