//! One sentence or two for each entry of a history.

use super::{answer, aside, contradiction, fate, hint, superseded};
use crate::model::{
    Answer, CallReason, Conclusion, Decision, Doubt, Event, Gap, Original, Receipt, Supersession,
    Verdict, Warrant,
};

pub fn event(event: &Event) -> String {
    match event {
        Event::Received => "Received and stored.".into(),
        Event::Delivery { receipt, duplicate } => {
            let what = match (duplicate, receipt.redelivered) {
                (false, _) => "",
                (true, true) => " It is a redelivery, so nothing was added.",
                (true, false) => {
                    " It is a separate message with the same ID, so nothing was added."
                }
            };
            format!("It came from {}.{what}", delivery(receipt))
        }
        Event::AckFailed { receipt } => {
            format!("The ack to {} failed, so it will come again.", delivery(receipt))
        }
        Event::Decided { decision: Decision::Commit, by } => format!("{} committed it.", by.0),
        Event::Decided { decision: Decision::Rollback, by } => format!("{} rolled it back.", by.0),
        Event::CheckedBack { number, answer, status } => {
            let answer = match answer {
                Answer::Decided(Decision::Commit) => "it answered COMMIT".into(),
                Answer::Decided(Decision::Rollback) => "it answered ROLLBACK".into(),
                Answer::Unknown => "it answered UNKNOWN".into(),
                Answer::NoReply => "it did not answer".into(),
                Answer::Unreadable => format!(
                    "its answer{} was not a 2xx with COMMIT, ROLLBACK or UNKNOWN",
                    aside(status.map(|status| format!("HTTP {status}")))
                ),
            };
            format!("Check-back {number} asked the producer: {answer}.")
        }
        Event::Abandoned => "The producer will not be asked again.".into(),
        Event::Superseded(Supersession { mark, by }) => {
            format!("{}, so no further call will be made.", superseded(*mark, by.as_str()))
        }
        Event::Other => "Something happened that only a later version of didsend can tell.".into(),
        Event::Moved { to, was_shut: true } => {
            format!("It moved to `{to}`, as its vendor was taking no calls.")
        }
        Event::Moved { to, .. } => format!("It moved on to `{to}`."),
        Event::HeldBack { vendor, kind } => {
            format!(
                "No call was made, as `{vendor}` is refusing every notification with this {kind}."
            )
        }
        Event::RiskAccepted => "Its route has `on_doubt = \"resend\"`, so it will be sent once \
                                more, at the risk of a duplicate."
            .into(),
        Event::CallStarted { call, why, terms } => {
            let why = match why {
                CallReason::First => "",
                CallReason::Retry => ": no earlier call had any effect",
                CallReason::Resend => ": a resend, at the accepted risk of a duplicate",
                CallReason::Repeat => {
                    ": the same request under the same key, which cannot send twice"
                }
            };
            let account = aside(terms.account.as_ref().map(|account| format!("account {account}")));
            format!("Call {call} began, to {}{account}{why}.", terms.origin)
        }
        Event::CallEnded { call, verdict, status, code, message_id, not_before } => {
            let details = aside(
                [
                    status.map(|status| format!("HTTP {status}")),
                    code.as_ref().map(|code| format!("code {code}")),
                    message_id.as_ref().map(|id| format!("message {id}")),
                    not_before.map(|time| format!("retry after {time}")),
                ]
                .into_iter()
                .flatten(),
            );
            let proof = match verdict {
                Verdict::Sent => "It was sent.",
                Verdict::NoEffect(_) => "It had no effect.",
                Verdict::Doubt(_) | Verdict::InFlight => "It may or may not have been sent.",
            };
            format!("Call {call} {}{details}. {proof}", fate(*verdict))
        }
        Event::LeaseLapsed { call } => {
            format!(
                "Call {call} {}. It may or may not have been sent.",
                fate(Verdict::Doubt(Doubt::LeaseLapsed))
            )
        }
        Event::Looked {
            conclusion,
            status,
            cleared,
            witness,
            message_ids,
            code,
            by,
            hints,
            vendor,
        } => {
            let vendor = vendor.as_ref().map_or("the vendor".into(), |name| format!("`{name}`"));
            let asker = by.as_ref().map_or("Asked".into(), |by| format!("{} asked", by.0));
            let failure = status.filter(|_| matches!(conclusion, Conclusion::Failed(_)));
            let details = (message_ids.iter().map(|id| format!("message {id}")))
                .chain(hints.iter().map(hint))
                .chain(code.iter().map(|code| format!("status {code}")))
                .chain(failure.map(|status| format!("HTTP {status}")))
                .chain(witness.map(|time| format!("it shows a message of {time}")));
            let cleared = cleared.iter().map(|call| format!(" Call {call} had no effect."));
            format!(
                "{asker} {vendor}: {}{}.{}",
                answer(*conclusion),
                aside(details),
                cleared.collect::<String>()
            )
        }
        Event::CalledBack { status, message_id, delivery } => {
            let details = message_id
                .iter()
                .map(|id| format!("message {id}"))
                .chain([format!("status {status}")]);
            let fate = delivery.map(|it| format!(", and it is {it}")).unwrap_or_default();
            format!("The vendor called back{}. It was sent{fate}.", aside(details))
        }
        Event::Assigned { assignee, by, note } => {
            let note = aside(note.as_ref().map(|note| format!("{note:?}")));
            format!("{} assigned it to {}{note}.", by.0, assignee.as_deref().unwrap_or("nobody"))
        }
        Event::Noted { by, note } => format!("{} noted {note:?}.", by.0),
        Event::Stated { vendor, by, code: Some(code), cleared, .. } => {
            let cleared =
                cleared.map(|call| format!(" Call {call} had no effect.")).unwrap_or_default();
            format!(
                "{} applied a statement of `{vendor}`, which lists it as refused (status \
                 {code}).{cleared}",
                by.0
            )
        }
        Event::Stated { vendor, by, message_ids, delivery, .. } => {
            let details = message_ids
                .iter()
                .map(|id| format!("message {id}"))
                .chain(delivery.map(|it| it.to_string()));
            format!(
                "{} applied a statement of `{vendor}`, which lists it{}. It was sent.",
                by.0,
                aside(details)
            )
        }
        Event::ResendAllowed(warrant) => format!(
            "It will be sent once more, at the risk of a duplicate, {}.",
            warranted(warrant)
        ),
        Event::Replayed { child, warrant } => {
            format!("It was replayed as {:?}, {}.", child.as_str(), warranted(warrant))
        }
        Event::ReplayOf { original: Original::Notification(id), warrant } => {
            format!("It is a replay of {:?}, {}.", id.as_str(), warranted(warrant))
        }
        Event::ReplayOf { original: Original::Archived(it), warrant } => {
            let how = if it.sha256 == it.original_sha256 {
                "under a changed config"
            } else {
                "corrected"
            };
            format!("It is archive entry {}, {how}, {}.", it.archive_entry, warranted(warrant))
        }
        Event::Forgotten { call, vendor, gap: Gap { since, until } } => {
            format!(
                "The ledger was restored. Call {call} stands for any that went to `{vendor}` \
                 between {since} and {until}."
            )
        }
        Event::ErasureAsked { by } => {
            format!("{} asked for its recipient's data to be erased.", by.0)
        }
        Event::Erased => "Its recipient, content, labels, requests and replies were erased.".into(),
        Event::Contradicted { contradiction: what } => contradiction(*what).into(),
        Event::Expired => "It expired, so no further call will be made.".into(),
        Event::GaveUp => "Its retry budget is spent.".into(),
        Event::Cancelled { by, note } => {
            format!(
                "{} cancelled it{}.",
                by.0,
                aside(note.as_ref().map(|note| format!("{note:?}")))
            )
        }
        Event::Resolved { finding, by, note } => {
            format!("{} resolved it as {finding} ({note:?}).", by.0)
        }
        Event::FindingWithdrawn { by, note } => {
            format!("{} withdrew the finding ({note:?}).", by.0)
        }
        Event::Acknowledged { until, by, note } => {
            let until = until.map(|until| format!(" until {until}")).unwrap_or_default();
            format!("{} acknowledged it{until} ({note:?}).", by.0)
        }
    }
}

fn delivery(receipt: &Receipt) -> String {
    let details = [
        receipt.message_id.as_ref().map(|id| format!("message {id:?}")),
        receipt.redelivered.then(|| "redelivered".into()),
        receipt.delivery_count.filter(|&count| count > 0).map(|it| format!("delivery count {it}")),
        Some(format!("received {}", receipt.received_at)),
    ];
    format!("`{}`{}", receipt.source, aside(details.into_iter().flatten()))
}

fn warranted(Warrant { by, approved_by, note }: &Warrant) -> String {
    let approval = approved_by.as_ref().map(|it| format!(", approved by {}", it.0));
    format!("on the word of {}{} ({note:?})", by.0, approval.unwrap_or_default())
}
