//! Parts of sentences that several explanations share.

use crate::model::{
    Contradiction, Doubt, LookupConclusion, LookupFault, NoEffect, PossibleMatch, StopMark,
    Verdict, quoted,
};

/// Completes the sentence "Call 1 ...".
pub fn describe_verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::InFlight => "is in flight",
        Verdict::Sent => "was accepted",
        Verdict::NoEffect(why) => match why {
            NoEffect::ConnectionFailed => {
                "could not connect, or lost its connection too early to send"
            }
            NoEffect::Throttled => "was throttled",
            NoEffect::AccessRefused => "was refused over our account, our config or its group",
            NoEffect::NotProcessed => "was not processed, says the vendor",
            NoEffect::NotStarted => "was not made, as its deadline came first",
            NoEffect::Unsendable => {
                "was not made, as the config no longer carries all of the message"
            }
            NoEffect::NotAllowed => "was not made, as its recipient is not in `allow_recipients`",
            NoEffect::Refused => "was refused for good",
            NoEffect::Absent => "never reached the vendor's records",
        },
        Verdict::Doubt(why) => match why {
            Doubt::Timeout => "timed out",
            Doubt::ConnectionLost => "lost its connection before a reply",
            Doubt::UnreadableReply => "got a reply that could not be read",
            Doubt::AmbiguousReply | Doubt::UncoveredFailure => "got a reply that proves nothing",
            Doubt::Forgotten => {
                "may have been made in the time that the restored ledger has forgotten"
            }
            Doubt::KeyTaken => "was told that another request has used our key",
            Doubt::LeaseLapsed => "was never reported on, as its gateway died or stalled",
        },
    }
}

/// Completes the sentence "When the vendor was asked, ...".
pub fn describe_conclusion(conclusion: LookupConclusion) -> &'static str {
    match conclusion {
        LookupConclusion::Found => "it has the message",
        LookupConclusion::Refused => "it has a record of refusing the message",
        LookupConclusion::Absent => "it does not have the message, and has had time to show it",
        LookupConclusion::NotListed => "it does not list the message",
        LookupConclusion::TooEarly => "no accepted message is listed, but `settle` has not passed",
        LookupConclusion::AwaitingCanary => {
            "no accepted message is listed, but no later message proves the lookup current, and \
             `settle_unwitnessed` has not passed"
        }
        LookupConclusion::LookupBehind => {
            "no accepted message is listed, but neither is another that it did accept, so the \
             lookup is behind or wrongly configured"
        }
        LookupConclusion::Untested => {
            "no accepted message is listed, but the reply may have been a success, and none has \
             yet been recognised to test the lookup with; check `send.message_id`"
        }
        LookupConclusion::PastRetention => {
            "no accepted message is listed, but the call is older than its `retention`"
        }
        LookupConclusion::IdentityChanged => {
            "no accepted message is listed, but the vendor's config has changed since the call"
        }
        LookupConclusion::LeftToOperator => {
            "it does not have the message, and `on_absent = \"hold\"` leaves that to a person"
        }
        LookupConclusion::PossibleMatch => {
            "it lists a message like ours, which is a hint and no proof"
        }
        LookupConclusion::NoPossibleMatch => {
            "it lists no message like ours, which is no proof that there is none"
        }
        LookupConclusion::Failed(fault) => match fault {
            LookupFault::NoReply => "the lookup gave no whole reply",
            LookupFault::ErrorStatus => "the lookup gave an error, which is not absence",
            LookupFault::Unreadable => {
                "the reply is not a whole list of records, each with a status"
            }
            LookupFault::UnknownStatusWord => {
                "a record's status is not known to mean accepted or refused"
            }
            LookupFault::OtherReference => "the lookup listed messages that are not under our key",
            LookupFault::InexactSearch => {
                "it was not found, but the vendor's search may not match this spelling of the recipient"
            }
            LookupFault::OtherRecipient => "a record under our key names another recipient",
            LookupFault::NoNextPage => {
                "a page has nothing at `pages.next`; correct that path, or set `pages.size`"
            }
            LookupFault::TooManyPages => "the list had not ended after 200 pages",
            LookupFault::ForeignPage => "the link to the next page leads to another host",
        },
    }
}

pub(super) fn describe_contradiction(contradiction: Contradiction) -> &'static str {
    match contradiction {
        Contradiction::SentAfterAll => {
            "The vendor accepted a call that was believed to have had no effect."
        }
        Contradiction::SecondMessage => {
            "The vendor has more than one message for it: a duplicate went out."
        }
        Contradiction::KeyTaken => {
            "The vendor has had a different request under our key, which this ledger did not make."
        }
        Contradiction::NotSentAfterAll => {
            "It was resolved as sent, but the vendor shows that no call had any effect."
        }
    }
}

/// Says how the notification with the ID `by` made this one unnecessary.
pub(super) fn describe_supersession(stop_mark: StopMark, by: &str) -> String {
    let by = quoted(by);
    match stop_mark {
        StopMark::SameEffect => format!("{by} has the same effect for this version of the order"),
        StopMark::Stale => format!("{by} has the same effect for a later version of the order"),
        _ => format!("{by} cancelled the order"),
    }
}

pub(super) fn describe_possible_match(possible_match: &PossibleMatch) -> String {
    let PossibleMatch { message_id, status, created_at } = possible_match;
    format!("{message_id} {status} from {created_at}")
}

/// Formats details as ` (one, two)`, or returns an empty string if there are none.
pub(super) fn parenthesize(details: impl IntoIterator<Item = String>) -> String {
    let details: Vec<_> = details.into_iter().collect();
    if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) }
}
