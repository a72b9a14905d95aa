//! Failover and resends on a route with a backup vendor.

use std::time::Duration;

use super::case::*;
use crate::model::{repeat::RepeatError, *};

const DOWN: Verdict = Verdict::NoEffect(NoEffect::ConnectionFailed);

impl Case {
    /// The current vendor, and the seconds until the next step.
    fn vendor_and_wait(&self) -> (&str, u64) {
        (
            self.record.vendor.as_str(),
            self.record.delivery_state.next.map_or(0, |next| next.at.since(self.now).as_secs()),
        )
    }
}

#[test]
fn a_backup_is_called_at_once_and_going_round_again_backs_off() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Wait);
    assert_eq!(case.call(DOWN).vendor_and_wait(), ("backup", 0));
    assert_eq!(case.call(DOWN).vendor_and_wait(), ("acme", 1));
}

#[test]
fn a_vendor_that_takes_a_notification_back_from_its_unavailable_backup_still_backs_off() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Wait);
    case.call(DOWN);
    assert_eq!(case.apply(Input::Claim(name("acme"), WorkKind::Calls)).started, None);
    assert_eq!(case.vendor_and_wait(), ("acme", 1));
}

#[test]
fn a_retry_after_binds_only_the_vendor_that_gave_it_however_the_notification_moves() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Wait);
    let throttled = CallReport { retry_after: Some(RetryAfter::Delay(SETTLE)), ..THROTTLED.into() };
    assert_eq!(case.call(throttled).vendor_and_wait(), ("backup", 0));
    assert_eq!(case.call(DOWN).vendor_and_wait(), ("backup", 1));
    case.wait(SECOND).apply(Input::Claim(name("acme"), WorkKind::Calls));
    assert_eq!(case.vendor_and_wait(), ("acme", 59));
}

#[test]
fn a_notification_that_was_ever_in_doubt_stays_with_its_vendor_even_once_it_is_proved_absent() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Wait);
    case.call(TIMED_OUT).wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!(case.apply(Input::Claim(name("backup"), WorkKind::Calls)).started, None);
    assert_eq!(case.call(DOWN).vendor_and_wait().0, "acme");
}

#[test]
fn a_resend_is_made_once_and_each_doubt_is_then_resolved_at_its_own_vendor() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    assert_eq!(case.call(TIMED_OUT).vendor_and_wait(), ("backup", 0));
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Lookup));

    case.wait(SETTLE_WITHOUT_CANARY).lookup_absent();
    assert_eq!(case.record.unresolved_doubts().count(), 1);
    case.lookup_absent();

    assert_eq!(case.reason(), Reason::Absent);
    assert_eq!(case.call(TIMED_OUT).next_step(), Some(Step::Lookup));
}

#[test]
fn a_resend_that_had_no_effect_stays_pending_unless_it_was_refused_or_cancelled() {
    let in_doubt = || {
        let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
        case.call(TIMED_OUT);
        case
    };
    assert_eq!(in_doubt().call(DOWN).next_step(), Some(Step::Resend));

    let mut refused = in_doubt();
    let mut cancelled = in_doubt();
    refused.call(REFUSED);
    cancelled.cancel();
    for case in [refused, cancelled] {
        assert_eq!(
            (case.reason(), case.vendor_and_wait().0, case.next_step()),
            (Reason::Timeout, "acme", Some(Step::Lookup))
        );
    }
}

#[test]
fn a_late_callback_from_the_first_vendor_stops_a_resend_or_exposes_the_duplicate() {
    let late = |case: &mut Case| {
        let callback = Callback {
            key: None,
            message_id: Some("m".into()),
            status: "sent".into(),
            delivery: DeliveryReport::PENDING,
            is_rejection: false,
        };
        case.apply(Input::CalledBack(name("acme"), callback));
        (case.record.vendor.to_string(), case.next_step(), case.record.delivery_state.contradiction)
    };
    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    assert_eq!(late(case.call(TIMED_OUT)), ("acme".into(), None, None));

    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    let duplicate = ("backup".into(), None, Some(Contradiction::SecondMessage));
    assert_eq!(late(case.call(TIMED_OUT).call(sent_as("m"))), duplicate);
}

#[test]
fn a_backup_takes_only_a_due_call_of_a_notification_that_has_a_route_and_no_doubt() {
    assert!(!Case::with_key().record.may_change_vendor());
    assert!(!Case::with_key().on_route(OnDoubt::Wait).call(TIMED_OUT).record.may_change_vendor());
    let mut case = Case::with_key()
        .submitted_with(|record| record.send_at = Some(record.created_at + SECOND))
        .on_route(OnDoubt::Wait);
    case.apply(Input::Claim(name("backup"), WorkKind::Calls));
    assert_eq!(case.record.vendor, name("acme"));

    case.wait(SECOND).start();
    assert!(!case.history.iter().any(|entry| matches!(entry.event, HistoryEvent::Moved { .. })));
}

#[test]
fn another_vendor_can_neither_repeat_a_doubt_nor_prove_it_absent() {
    let mut case = Case::new(true, true).on_route(OnDoubt::Wait);
    let error = case.call(TIMED_OUT).apply(Input::RepeatNow(name("backup"))).error;
    assert_eq!(error, Some(TransitionError::CannotRepeat(RepeatError::DoubtElsewhere)));

    let lookup = Lookup {
        rules_out_duplicates: false,
        began: case.wait(SETTLE * 2).now,
        vendor: name("backup"),
        fingerprint: case.account(),
        status: Some(200),
        result: Ok(vec![rejected()]),
        canary: Canary::Visible { first_call_began: case.now },
        retry_after: None,
    };
    assert_eq!(case.apply(Input::LookedUp { lookup, by: None }).entries, []);
}

#[test]
fn a_retry_after_that_comes_late_from_the_first_vendor_does_not_hold_the_backup() {
    let mut case = Case::with_key().on_route(OnDoubt::Resend);
    let report = CallReport { retry_after: Some(RetryAfter::Delay(SETTLE)), ..TIMED_OUT.into() };
    case.start().wait(TIMEOUT + SECOND * 3).end(1, report);
    assert_eq!(
        (&case.record.vendor, case.next()),
        (&name("backup"), Some((Step::Resend, Duration::ZERO)))
    );
}

#[test]
fn a_doubt_past_its_vendors_retention_takes_no_turns_from_one_that_can_be_asked_about() {
    let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
    case.call(TIMED_OUT).wait(SETTLE).call(TIMED_OUT);
    let mut asked = |wait| {
        case.wait(wait);
        [(); 2].map(|()| {
            case.lookup(Err(LookupFault::NoReply), Canary::NotAsked);
            case.record.vendor.to_string()
        })
    };
    assert_eq!(asked(RETENTION - SETTLE - MILLI), ["acme", "backup"]);
    assert_eq!(asked(MILLI), ["backup", "backup"]);
}

#[test]
fn a_route_resends_no_call_whose_reply_may_have_come_while_the_notification_was_unreadable() {
    for (was_in_flight, next) in [(true, Step::Lookup), (false, Step::Resend)] {
        let mut case = Case::with_lookup().on_route(OnDoubt::Resend);
        if was_in_flight {
            case.start()
                .apply(Input::WasSetAside { clock_step: Duration::ZERO, data_loss_window: None });
        } else {
            case.apply(Input::WasSetAside { clock_step: Duration::ZERO, data_loss_window: None });
            case.start();
        }

        case.wait(TIMEOUT * 2).apply(Input::TimePassed);

        assert_eq!((case.reason(), case.next_step()), (Reason::LeaseLapsed, Some(next)));
    }
}
