//! Describes each entry of a notification's history in a sentence or two.

use super::phrases::{
    describe_conclusion, describe_contradiction, describe_possible_match, describe_supersession,
    describe_verdict, parenthesize,
};
use crate::model::{
    Authorization, CallReason, CheckBackAnswer, ComplaintOrOptOut, DataLossWindow, Decision, Doubt,
    HistoryEntry, HistoryEvent, LookupConclusion, Original, SourceReceipt, Supersession, Verdict,
    quoted,
};

/// Describes the entries that one change added.
pub fn describe_entries(entries: &[HistoryEntry]) -> String {
    if entries.is_empty() {
        return "Nothing was changed.".into();
    }
    let sentences: Vec<_> = entries.iter().map(|entry| describe_event(&entry.event)).collect();
    sentences.join(" ")
}

pub fn describe_event(event: &HistoryEvent) -> String {
    match event {
        HistoryEvent::Received => "Received and stored.".into(),
        HistoryEvent::PriorityLowered { from, to } => format!(
            "Its priority was lowered from {} to {}, which is the tenant's `max_priority`.",
            <&str>::from(from),
            <&str>::from(to)
        ),
        HistoryEvent::SourceDelivery { receipt, duplicate } => {
            let repetition = match (duplicate, receipt.redelivered) {
                (false, _) => "",
                (true, true) => " It is a redelivery, so nothing was added.",
                (true, false) => {
                    " Its producer submitted the same ID again, so nothing was added."
                }
            };
            format!("It came from {}.{repetition}", describe_receipt(receipt))
        }
        HistoryEvent::AckFailed { receipt } => {
            format!("didsend could not acknowledge the message to {}, so that source will deliver \
                     it again.", describe_receipt(receipt))
        }
        HistoryEvent::Decided { decision: Decision::Commit, by } => {
            format!("{} committed it.", by.0)
        }
        HistoryEvent::Decided { decision: Decision::Rollback, by } => {
            format!("{} rolled it back.", by.0)
        }
        HistoryEvent::CheckedBack { number, answer, status } => {
            let answer = match answer {
                CheckBackAnswer::Decided(Decision::Commit) => "it answered COMMIT".into(),
                CheckBackAnswer::Decided(Decision::Rollback) => "it answered ROLLBACK".into(),
                CheckBackAnswer::Unknown => "it answered UNKNOWN".into(),
                CheckBackAnswer::NoReply => "it did not answer".into(),
                CheckBackAnswer::Unreadable => format!(
                    "its answer{} was not a 2xx with COMMIT, ROLLBACK or UNKNOWN",
                    parenthesize(status.map(|status| format!("HTTP {status}")))
                ),
            };
            format!("Check-back {number} asked the producer: {answer}.")
        }
        HistoryEvent::Abandoned => "The producer will not be asked again.".into(),
        HistoryEvent::Superseded(Supersession { stop_mark, by }) => {
            format!(
                "{}, so no further call will be made.",
                describe_supersession(*stop_mark, by.as_str())
            )
        }
        HistoryEvent::Other => {
            "This entry was written by a later version of didsend. Upgrade to read it.".into()
        }
        HistoryEvent::Moved { to, was_unavailable: true } => {
            format!("It moved to the vendor `{to}`, because its previous vendor was taking no \
                     calls.")
        }
        HistoryEvent::Moved { to, .. } => format!("It moved to the vendor `{to}`."),
        HistoryEvent::HeldBack { vendor, kind } => {
            format!(
                "No call was made, as `{vendor}` is refusing every notification with this {kind}."
            )
        }
        HistoryEvent::RiskAccepted => {
            "Its route has `on_doubt = \"resend\"`, so it will be sent once more, at the risk of a \
             duplicate."
                .into()
        }
        HistoryEvent::CallStarted { call, why, identity } => {
            let why = match why {
                CallReason::First => "",
                CallReason::Retry => ": a retry, because no earlier call sent the message",
                CallReason::Resend => ": a resend, which may send the message twice",
                CallReason::Repeat => {
                    ": a repeat with the same idempotency key, which cannot send the message twice"
                }
            };
            let account =
                parenthesize(identity.account.as_ref().map(|account| format!("account {account}")));
            format!("Call {call} began, to {}{account}{why}.", identity.origin)
        }
        HistoryEvent::CallEnded {
            call,
            verdict,
            status,
            code,
            message_id,
            not_before,
            refused_recipients,
        } => {
            let details = parenthesize(
                [
                    status.map(|status| format!("status {status}")),
                    code.as_ref().map(|code| format!("code {code}")),
                    message_id.as_ref().map(|id| format!("message {id}")),
                    not_before.map(|time| format!("retry after {time}")),
                ]
                .into_iter()
                .flatten(),
            );
            let proof = match verdict {
                Verdict::Sent => "It was sent.",
                Verdict::NoEffect(_) => "It sent nothing.",
                Verdict::Doubt(_) | Verdict::InFlight => "It may or may not have been sent.",
            };
            let refused = refused_recipients.iter();
            let refused: String =
                refused.map(|number| format!(" Recipient {number} was refused.")).collect();
            format!("Call {call} {}{details}. {proof}{refused}", describe_verdict(*verdict))
        }
        HistoryEvent::LeaseLapsed { call } => {
            format!(
                "Call {call} {}. It may or may not have been sent.",
                describe_verdict(Verdict::Doubt(Doubt::LeaseLapsed))
            )
        }
        HistoryEvent::LookedUp {
            conclusion,
            status,
            cleared,
            canary_called_at,
            message_ids,
            code,
            by,
            possible_matches,
            vendor,
        } => {
            let vendor = vendor.as_ref().map_or("the vendor".into(), |name| format!("`{name}`"));
            let asker = by.as_ref().map_or("Asked".into(), |by| format!("{} asked", by.0));
            let error_status =
                if matches!(conclusion, LookupConclusion::Failed(_)) { *status } else { None };
            let details = message_ids
                .iter()
                .map(|id| format!("message {id}"))
                .chain(possible_matches.iter().map(describe_possible_match))
                .chain(code.iter().map(|code| format!("status {code}")))
                .chain(error_status.map(|status| format!("HTTP {status}")))
                .chain(
                    canary_called_at
                        .map(|time| format!("it does list another message, from {time}")),
                );
            let cleared = cleared.iter().map(|call| format!(" So call {call} sent nothing."));
            format!(
                "{asker} {vendor}: {}{}.{}",
                describe_conclusion(*conclusion),
                parenthesize(details),
                cleared.collect::<String>()
            )
        }
        HistoryEvent::CalledBack { status, message_id, delivery, bounce, recipient } => {
            let details = message_id
                .iter()
                .map(|id| format!("message {id}"))
                .chain([format!("status {status}")]);
            let outcome = match (delivery, recipient) {
                (Some(outcome), Some(number)) => {
                    format!(", and for recipient {number} it is {outcome}")
                }
                (Some(outcome), None) => format!(", and it is {outcome}"),
                (None, _) => String::new(),
            };
            let bounce = parenthesize(bounce.map(|bounce| format!("a {bounce} bounce")));
            format!(
                "The vendor called back{}. It was sent{outcome}{bounce}.",
                parenthesize(details)
            )
        }
        HistoryEvent::Assigned { assignee, by, note } => {
            let note = parenthesize(note.as_ref().map(quoted));
            format!("{} assigned it to {}{note}.", by.0, assignee.as_deref().unwrap_or("nobody"))
        }
        HistoryEvent::Noted { by, note } => format!("{} noted {}.", by.0, quoted(note)),
        HistoryEvent::StatementListed { vendor, by, code: Some(code), cleared, .. } => {
            let cleared =
                cleared.map(|call| format!(" So call {call} sent nothing.")).unwrap_or_default();
            format!(
                "{} applied an export from `{vendor}`, which lists it as refused (status \
                 {code}).{cleared}",
                by.0
            )
        }
        HistoryEvent::StatementListed { vendor, by, message_ids, delivery, .. } => {
            let details = message_ids
                .iter()
                .map(|id| format!("message {id}"))
                .chain(delivery.map(|outcome| outcome.to_string()));
            format!(
                "{} applied an export from `{vendor}`, which lists it{}. It was sent.",
                by.0,
                parenthesize(details)
            )
        }
        HistoryEvent::ResendAllowed(authorization) => format!(
            "It will be sent once more, at the risk of a duplicate, {}.",
            describe_authorization(authorization)
        ),
        HistoryEvent::Replayed { child, authorization } => {
            format!(
                "It was replayed as {}, {}.",
                quoted(child.as_str()),
                describe_authorization(authorization)
            )
        }
        HistoryEvent::ReplayOf { original: Original::Notification(id), authorization } => {
            format!(
                "It is a replay of {}, {}.",
                quoted(id.as_str()),
                describe_authorization(authorization)
            )
        }
        HistoryEvent::ReplayOf { original: Original::Archived(correction), authorization } => {
            let how = if correction.sha256 == correction.original_sha256 {
                "unchanged but under a new config"
            } else {
                "corrected"
            };
            format!(
                "It was submitted from archive entry {}, {how}, {}.",
                correction.archive_entry,
                describe_authorization(authorization)
            )
        }
        HistoryEvent::ForgottenCall { call, vendor, window: DataLossWindow { since, until } } => {
            format!(
                "The ledger was restored from a backup. Call {call} is a placeholder for any call \
                 to `{vendor}` between {since} and {until}, because the records of that period are \
                 lost."
            )
        }
        HistoryEvent::ErasureAsked { by } => {
            format!("{} asked for its recipient's data to be erased.", by.0)
        }
        HistoryEvent::MarkedSensitive => {
            "Its route is sensitive, so its content is not shown and the vendor's replies are not kept.".into()
        }
        HistoryEvent::ContentRemoved => {
            "Its content was removed. It can no longer be sent or replayed.".into()
        }
        HistoryEvent::RecoveryRiskAccepted => String::from(
            "It arrived during a recovery. Its route has `during_recovery = \"send\"`, so it is sent \
             although it may also have gone out before the restore.",
        ),
        HistoryEvent::Erased => {
            "Its recipient, content, labels, requests and replies were erased.".into()
        }
        HistoryEvent::Contradicted { contradiction } => {
            describe_contradiction(*contradiction).into()
        }
        HistoryEvent::Expired => "It expired, so no further call will be made.".into(),
        HistoryEvent::GaveUp => "It has no retries left, or has reached `retry.max_age`.".into(),
        HistoryEvent::Cancelled { by, note } => {
            format!(
                "{} cancelled it{}.",
                by.0,
                parenthesize(note.as_ref().map(quoted))
            )
        }
        HistoryEvent::Bounced { bounce, recipient } => {
            format!("The vendor reported a {bounce} bounce for {}.", name_recipient(*recipient))
        }
        HistoryEvent::Objected { objection: ComplaintOrOptOut::Complaint, recipient } => {
            format!("The vendor reported a spam complaint from {}.", name_recipient(*recipient))
        }
        HistoryEvent::Objected { objection: ComplaintOrOptOut::OptOut, recipient } => {
            format!("The vendor reported that {} has opted out.", name_recipient(*recipient))
        }
        HistoryEvent::Suppressed { why, recipient } => {
            format!(
                "It is not sent to {}, who is on the suppression list ({why}).",
                name_recipient(*recipient)
            )
        }
        HistoryEvent::Resolved { resolution, by, note, message_id } => {
            let message =
                message_id.as_ref().map(|id| format!(", as message {id}")).unwrap_or_default();
            format!("{} resolved it as {resolution}{message} ({}).", by.0, quoted(note))
        }
        HistoryEvent::ResolutionWithdrawn { by, note } => {
            format!("{} withdrew the manual resolution ({}).", by.0, quoted(note))
        }
        HistoryEvent::Acknowledged { until, by, note } => {
            let until = until.map(|until| format!(" until {until}")).unwrap_or_default();
            format!("{} acknowledged it{until} ({}).", by.0, quoted(note))
        }
    }
}

/// Names the source of a delivery, with what the source said about that delivery.
fn describe_receipt(receipt: &SourceReceipt) -> String {
    let details = [
        receipt.message_id.as_ref().map(|id| format!("message {}", quoted(id))),
        receipt.redelivered.then(|| "redelivered".into()),
        receipt
            .delivery_count
            .filter(|&count| count > 0)
            .map(|count| format!("delivery count {count}")),
        Some(format!("received {}", receipt.received_at)),
    ];
    format!("`{}`{}", receipt.source, parenthesize(details.into_iter().flatten()))
}

/// Says who asked for a replay or resend, who approved it, and why.
fn describe_authorization(authorization: &Authorization) -> String {
    let Authorization { by, approved_by, note } = authorization;
    let approval = approved_by.as_ref().map(|approver| format!(", approved by {}", approver.0));
    format!("at the request of {}{} ({})", by.0, approval.unwrap_or_default(), quoted(note))
}

fn name_recipient(number: Option<usize>) -> String {
    number.map_or("its recipient".into(), |number| format!("recipient {number}"))
}
