//! Parts of sentences that several explanations share.

use crate::model::{
    Contradiction, Doubt, LookupConclusion, LookupFault, NoEffect, PossibleMatch, StopMark,
    Verdict, quoted,
};

/// Completes the sentence "Call 1 ...".
pub fn describe_verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::InFlight => "is in flight",
        Verdict::Sent => "was accepted by the vendor",
        Verdict::NoEffect(why) => match why {
            NoEffect::ConnectionFailed => {
                "could not connect, or lost its connection before the request was complete"
            }
            NoEffect::Throttled => "was throttled",
            NoEffect::AccessRefused => {
                "was refused because of the account, the config, or something that other messages \
                 share, such as the sender"
            }
            NoEffect::NotProcessed => "was not processed, according to the vendor",
            NoEffect::NotStarted => "was not made, because its deadline had passed",
            NoEffect::Unsendable => {
                "was not made, because the vendor's config no longer supports all of the message's \
                 fields"
            }
            NoEffect::NotAllowed => "was not made, as its recipient is not in `allow_recipients`",
            NoEffect::Refused => "was refused permanently",
            NoEffect::Absent => "is not in the vendor's records",
        },
        Verdict::Doubt(why) => match why {
            Doubt::Timeout => "timed out",
            Doubt::ConnectionLost => "lost its connection before a reply",
            Doubt::UnreadableReply => "got a reply that could not be read",
            Doubt::AmbiguousReply | Doubt::UncoveredFailure => {
                "got a reply that does not show whether the message was sent"
            }
            Doubt::Forgotten => {
                "may have been made after the backup from which the ledger was restored"
            }
            Doubt::KeyTaken => "was told that another request has used the same idempotency key",
            Doubt::LeaseLapsed => "has no recorded result, because its gateway crashed or stalled",
        },
    }
}

/// Completes the sentence "When the vendor was asked, ...".
pub fn describe_conclusion(conclusion: LookupConclusion) -> &'static str {
    match conclusion {
        LookupConclusion::Found => "it has the message",
        LookupConclusion::Refused => "it has a record of refusing the message",
        LookupConclusion::Absent => {
            "it does not have the message, and enough time has passed to be sure"
        }
        LookupConclusion::NotListed => "it does not list the message",
        LookupConclusion::TooEarly => {
            "it does not list the message as accepted, but the request can still take effect, \
             because the `settle` time has not passed"
        }
        LookupConclusion::AwaitingCanary => {
            "it does not list the message as accepted, but its lookup may be behind; didsend waits \
             until the lookup lists a later message, or until the longest expected lag \
             (`settle_unwitnessed`) has passed"
        }
        LookupConclusion::LookupBehind => {
            "it does not list the message as accepted, but it also leaves out another message that \
             it did accept, so the lookup is behind or wrongly configured"
        }
        LookupConclusion::Untested => {
            "it does not list the message as accepted, but didsend cannot test the lookup, because \
             it has not yet recognised any success reply from this vendor; check `send.message_id` \
             in the config"
        }
        LookupConclusion::PastRetention => {
            "it does not list the message as accepted, but the call is older than the records that \
             the vendor keeps (`lookup.retention`)"
        }
        LookupConclusion::IdentityChanged => {
            "it does not list the message as accepted, but the vendor's config has changed since \
             the call, so the lookup may have searched the wrong place"
        }
        LookupConclusion::LeftToOperator => {
            "it does not have the message, and `on_absent = \"hold\"` means that a person must \
             decide what to do"
        }
        LookupConclusion::PossibleMatch => {
            "it lists a similar message, which may or may not be this one"
        }
        LookupConclusion::NoPossibleMatch => {
            "it lists no similar message, but that does not prove that nothing was sent"
        }
        LookupConclusion::Failed(fault) => match fault {
            LookupFault::NoReply => "the lookup did not get a complete reply",
            LookupFault::ErrorStatus => {
                "the lookup returned an error, which does not show whether the message was sent"
            }
            LookupFault::Unreadable => {
                "the lookup's reply is not a complete list of records, each with a status"
            }
            LookupFault::UnknownStatusWord => {
                "the lookup lists a status that didsend does not know to mean either accepted or \
                 refused"
            }
            LookupFault::OtherReference => {
                "the lookup listed messages that do not have this notification's idempotency key"
            }
            LookupFault::InexactSearch => {
                "it was not found, but the vendor's search may not match this spelling of the recipient"
            }
            LookupFault::OtherRecipient => {
                "a record with this notification's idempotency key names another recipient"
            }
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
            "The vendor accepted a call that didsend had recorded as sending nothing."
        }
        Contradiction::SecondMessage => {
            "The vendor has more than one message for it: a duplicate went out."
        }
        Contradiction::KeyTaken => {
            "The vendor has received a different request with the same idempotency key, and this \
             ledger has no record of that request."
        }
        Contradiction::NotSentAfterAll => {
            "It was resolved as sent, but the vendor shows that no call sent it."
        }
    }
}

/// Says how the notification with the ID `by` made this one unnecessary.
pub(super) fn describe_supersession(stop_mark: StopMark, by: &str) -> String {
    let by = quoted(by);
    match stop_mark {
        StopMark::SameEffect => {
            format!("{by} is the same kind of message (`effect`) for the same version of the order")
        }
        StopMark::Stale => {
            format!("{by} is the same kind of message (`effect`) for a later version of the order")
        }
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
