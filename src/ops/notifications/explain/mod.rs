//! The facts, in sentences: what happened, why a row is where it is, and what happens next.

mod history;

pub use self::history::event;
use crate::{
    config::Config,
    model::{
        Conclusion, Contradiction, Doubt, Gate, GroupHold, Hint, Lane, LookupFault, Next, NoEffect,
        NotificationId, Reason, Record, Replay, State, Step, StopMark, Time, Verdict,
        spell_duration,
    },
};

pub fn why(record: &Record) -> String {
    let facts = &record.facts;
    let latest =
        || facts.calls.last().map(|call| format!("Call {} {}.", call.number, fate(call.verdict)));
    let main = match record.reason() {
        reason if reason.state() == State::Pending && facts.held.is_some() => held(record),
        Reason::Queued => "It is waiting for its first call.".into(),
        Reason::Scheduled => "It is waiting for its `send_at`.".into(),
        Reason::Accepted => "The vendor accepted it, and said so in its reply.".into(),
        Reason::FoundByLookup => "The vendor's own records show that it accepted it.".into(),
        Reason::FoundByCallback => "The vendor called back about it, so it accepted it.".into(),
        Reason::FoundByStatement => "The vendor's statement lists it as accepted.".into(),
        Reason::Erased => "Its recipient's data was to be erased, and it was not sent.".into(),
        Reason::ResolvedSent => "A person found that it was sent.".into(),
        Reason::ResolvedFailed => "A person found that it was not sent.".into(),
        Reason::Refused => {
            let code = facts.refusal.as_ref().and_then(|refusal| refusal.code.as_ref());
            format!(
                "The vendor refused this message for good{}.",
                aside(code.map(|code| format!("code {code}")))
            )
        }
        Reason::AttemptsSpent => "Every attempt is spent, and none had any effect.".into(),
        Reason::MaxAgeReached => "No call had any effect within `max_age`.".into(),
        Reason::Cancelled => "It was cancelled, and was not sent.".into(),
        Reason::Expired => "It expired, and was not sent.".into(),
        Reason::AwaitingDecision => "It is a half message, and waits to be committed.".into(),
        Reason::Undecided => "It is a half message, and its producer never said what to do.".into(),
        Reason::RolledBack => "It was rolled back, and was not sent.".into(),
        Reason::NoRecipient => "It cancels its order, and has nothing to send.".into(),
        Reason::SameEffect | Reason::Stale | Reason::OrderCancelled => {
            let cause = facts.stop.zip(facts.superseded_by.as_ref());
            let cause = cause.map(|(mark, by)| superseded(mark, by.as_str()));
            format!("{}, so it was not sent.", cause.unwrap_or_default())
        }
        reason if reason.state() == State::Unknown => doubt(record),
        _ => latest().unwrap_or_default(),
    };
    match facts.contradiction {
        Some(what) => format!("{main} {}", contradiction(what)),
        None => main,
    }
}

fn held(record: &Record) -> String {
    let Some(held) = &record.facts.held else { return String::new() };
    format!(
        "It has not been sent, because `{}` is refusing every notification with this {}. \
         `didsend vendor list` names the group.",
        held.vendor, held.kind
    )
}

fn superseded(mark: StopMark, by: &str) -> String {
    match mark {
        StopMark::SameEffect => format!("{by:?} has the same effect for this version of the order"),
        StopMark::Stale => format!("{by:?} has the same effect for a later version of the order"),
        _ => format!("{by:?} cancelled the order"),
    }
}

fn doubt(record: &Record) -> String {
    let calls = record
        .standing_doubts()
        .map(|call| format!("Call {} {}. ", call.number, fate(call.verdict)));
    let mut text = calls.collect::<String>() + "It may or may not have been sent.";
    if record.facts.stop.is_some() {
        text += " It has been stopped, so no further call will be made.";
    }
    if let Some(conclusion) = record.facts.inquiry.as_ref().and_then(|inquiry| inquiry.last_look) {
        let hints = aside(record.hints().iter().map(hint));
        text += &format!(" When the vendor was last asked, {}{hints}.", answer(conclusion));
    }
    text
}

fn hint(Hint { message_id, status, created_at }: &Hint) -> String {
    format!("{message_id} {status} from {created_at}")
}

pub fn next(record: &Record, config: &Config, gate: &Gate, now: Time) -> String {
    let (vendor, number) = (&record.vendor, record.calls_made());
    let is_open = matches!(record.state(), State::Pending | State::Unknown);
    if is_open && !config.vendors.contains_key(vendor) {
        return format!("Nothing, until the vendor `{vendor}` is back in the config.");
    }
    let policy = config.policies.of(vendor);
    let Some(Next { step, at }) = record.facts.next else {
        return if is_open { left_open(record, config, now) } else { at_rest(record, now) };
    };
    let what = match step {
        Step::Call => format!("Call {} is due", number + 1),
        Step::Repeat => "A repeat under the same key is due".into(),
        Step::Resend => "A resend at accepted risk is due".into(),
        Step::Look if !is_open => "It was sent again after a lookup showed nothing. To rule out a \
                                   duplicate, the vendor will be asked once more"
            .into(),
        Step::Look if policy.gives_hints => "Only a callback or a person can settle it. The \
                                             vendor will be asked for likely matches"
            .into(),
        Step::Look => "The vendor will be asked".into(),
        Step::CheckBack => "Unless it decides first, the producer will be asked".into(),
        Step::LapseLease => {
            format!("Unless its reply is recorded first, call {number} falls into doubt")
        }
        Step::Expire => "It expires".into(),
        Step::GiveUp => "It fails, having reached `max_age`,".into(),
    };
    let obstacle = obstacle(gate, now).filter(|_| step.lane() == Lane::Calls);
    if let Some(obstacle) = obstacle {
        let backup = if record.may_change_vendor() { ", or for a backup on its route" } else { "" };
        return format!(
            "{what} at {at}, but `{vendor}` {obstacle}. It waits for that to end{backup}."
        );
    }
    match now.since(at) {
        late if late.as_secs() >= 2 && policy.rate.is_some() => {
            format!(
                "{what} at {at}, and waits its turn in the vendor's `rate`. Or is `didsend serve` \
                 not running?"
            )
        }
        late if late.as_secs() >= 2 => {
            format!(
                "{what} at {at}, which was {} ago. Is `didsend serve` running?",
                spell_duration(late)
            )
        }
        _ if at <= now => format!("{what} now."),
        _ => format!("{what} in {}, at {at}.", spell_duration(at.since(now))),
    }
}

/// For a row with no next step that is neither PENDING nor UNKNOWN.
fn at_rest(record: &Record, now: Time) -> String {
    let is_contradicted = record.facts.contradiction.is_some();
    match (record.state(), &record.facts.replayed_as) {
        (State::Sent, Some(child)) => {
            let ack = if is_contradicted { " Then run `didsend ack`." } else { "" };
            let child = child.as_str();
            format!("See its replay, {child:?}: if that went out too, the recipient got two.{ack}")
        }
        _ if is_contradicted => {
            "Find out what the recipient got, and then run `didsend ack`.".into()
        }
        (State::Prepared, _) => String::from(
            "Nothing, until its producer decides. Or ask its owner, and then run `didsend commit` \
             or `didsend rollback`.",
        ),
        (_, Some(child)) => replaced_by(child),
        _ if record.may_replay(now) == Ok(Replay::Child) => {
            "Nothing, unless someone runs `didsend replay`.".into()
        }
        _ => "Nothing: it is settled.".into(),
    }
}

/// For a row with no next step that is one of those.
fn left_open(record: &Record, config: &Config, now: Time) -> String {
    if let Some(child) = &record.facts.replayed_as {
        return replaced_by(child);
    }
    let policy = config.policies.of(&record.vendor);
    let Err(obstacle) = record.may_repeat(policy, now) else {
        return String::from(
            "The gateway will repeat the call when it next starts, or `didsend reconcile` can now.",
        );
    };
    let lookup = match policy.lookup {
        Some(_) => "The vendor's records no longer reach back to it",
        None if policy.gives_hints => "The vendor's records lack our key",
        None => "The vendor has no lookup",
    };
    let may_call_back = config.vendors.get(&record.vendor).is_some_and(|it| it.callback_has_key);
    let unless = if may_call_back { ", unless the vendor calls back" } else { "" };
    format!(
        "It needs a person{unless}. {lookup}, and the call cannot be repeated: {obstacle}. Search \
         the vendor's logs, and record what you find with `didsend resolve`."
    )
}

fn replaced_by(child: &NotificationId) -> String {
    format!("Nothing: {:?} has taken its place.", child.as_str())
}

/// Why a vendor is taking no calls. It follows the vendor's name.
pub fn obstacle(gate: &Gate, now: Time) -> Option<String> {
    let paused = gate.paused.as_ref().map(|it| {
        let note = aside(it.note.as_ref().map(|note| format!("{note:?}")));
        format!("was paused by {} at {}{note}", it.by.0, it.since)
    });
    let open = gate.outage.as_ref().map(|it| {
        format!(
            "has been failing since {}, so its breaker is open; the next probe is at {}",
            it.since,
            it.probe_at.max(now)
        )
    });
    let held = gate.held_until.filter(|until| now < *until);
    paused.or(open).or(held.map(|until| format!("has asked for no calls until {until}")))
}

/// Follows "The vendor".
pub fn refusal_of_group(hold: &GroupHold) -> String {
    let code = aside(hold.code.as_ref().map(|code| format!("code {code}")));
    format!(
        "has been refusing the {} {:?} since {}{code}",
        hold.group.kind, hold.group.name, hold.since
    )
}

/// Follows "Call 1".
pub fn fate(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::InFlight => "is in flight",
        Verdict::Sent => "was accepted",
        Verdict::NoEffect(why) => match why {
            NoEffect::ConnectionFailed => "could not connect",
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
            Doubt::AmbiguousReply => "got a reply that proves nothing",
            Doubt::Forgotten => {
                "may have been made in the time that the restored ledger has forgotten"
            }
            Doubt::KeyTaken => "was told that another request has used our key",
            Doubt::LeaseLapsed => "was never reported on, as its gateway died or stalled",
        },
    }
}

pub fn answer(conclusion: Conclusion) -> &'static str {
    match conclusion {
        Conclusion::Found => "it has the message",
        Conclusion::Refused => "it has a record of refusing the message",
        Conclusion::Absent => "it does not have the message, and has had time to show it",
        Conclusion::NotListed => "it does not list the message",
        Conclusion::TooEarly => "no accepted message is listed, but `settle` has not passed",
        Conclusion::AwaitingWitness => {
            "no accepted message is listed, but no later message proves the lookup current, and \
             `settle_unwitnessed` has not passed"
        }
        Conclusion::LookupBehind => {
            "no accepted message is listed, but neither is another that it did accept, so the \
             lookup is behind or wrongly configured"
        }
        Conclusion::Untested => {
            "no accepted message is listed, but the reply may have been a success, and none has \
             yet been recognised to test the lookup with; check `send.message_id`"
        }
        Conclusion::PastRetention => {
            "no accepted message is listed, but the call is older than its `retention`"
        }
        Conclusion::ConfigChanged => {
            "no accepted message is listed, but the vendor's config has changed since the call"
        }
        Conclusion::Held => {
            "it does not have the message, and `on_absent = \"hold\"` leaves that to a person"
        }
        Conclusion::Hinted => "it lists a message like ours, which is a hint and no proof",
        Conclusion::NoHint => "it lists no message like ours, which is no proof that there is none",
        Conclusion::Failed(fault) => match fault {
            LookupFault::NoReply => "the lookup gave no whole reply",
            LookupFault::ErrorStatus => "the lookup gave an error, which is not absence",
            LookupFault::Unreadable => {
                "the reply is not a whole list of records, each with a status"
            }
            LookupFault::UnknownStatusWord => {
                "a record's status is not known to mean accepted or refused"
            }
            LookupFault::OtherReference => "the lookup listed messages that are not under our key",
            LookupFault::OtherRecipient => "a record under our key names another recipient",
            LookupFault::NoNextPage => {
                "a page has nothing at `pages.next`; correct that path, or set `pages.size`"
            }
            LookupFault::TooManyPages => "the list had not ended after 200 pages",
            LookupFault::ForeignPage => "the link to the next page leads to another host",
        },
    }
}

fn contradiction(what: Contradiction) -> &'static str {
    match what {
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

/// ` (one, two)`, or nothing.
fn aside(details: impl IntoIterator<Item = String>) -> String {
    let details: Vec<_> = details.into_iter().collect();
    if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) }
}
