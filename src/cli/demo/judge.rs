//! Holds a sender's beliefs against the vendor's own record.

use std::collections::HashMap;

use mock_provider::Record;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Belief {
    Sent,
    NotSent,
    /// In doubt, with no way to find out, and saying so.
    NeedsAPerson,
    /// Still being worked on when the time ran out.
    Unfinished,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Judgement {
    pub calls: u64,
    pub delivered: u64,
    pub refused: u64,
    pub unknown: u64,
    pub duplicates: u64,
    /// Neither delivered, nor refused by the vendor, nor flagged for a person.
    pub missing: u64,
    pub false_verdicts: u64,
    pub unfinished: u64,
}

impl Judgement {
    /// `beliefs` go by the reference that each message was sent under.
    pub fn of(beliefs: &[(String, Belief)], record: &Record) -> Self {
        let mut deliveries = HashMap::<&str, u64>::new();
        for delivered in &record.delivered {
            *deliveries.entry(&delivered.reference).or_default() += 1;
        }
        let mut judgement = Self { calls: record.calls, ..Self::default() };
        for (reference, belief) in beliefs {
            let copies = deliveries.remove(reference.as_str()).unwrap_or(0);
            let (delivered, refused) = (copies > 0, record.refused.contains(reference));
            let wrong = *belief == if delivered { Belief::NotSent } else { Belief::Sent };
            judgement.delivered += u64::from(delivered);
            judgement.refused += u64::from(refused);
            judgement.unknown += u64::from(*belief == Belief::NeedsAPerson);
            judgement.duplicates += copies.saturating_sub(1);
            judgement.missing +=
                u64::from(!delivered && !refused && *belief != Belief::NeedsAPerson);
            judgement.false_verdicts += u64::from(wrong);
            judgement.unfinished += u64::from(*belief == Belief::Unfinished);
        }
        // Whatever went out under a reference that the sender does not know is one too many.
        judgement.duplicates += deliveries.values().sum::<u64>();
        judgement
    }

    pub fn is_clean(&self) -> bool {
        self.duplicates + self.missing + self.false_verdicts + self.unfinished == 0
    }
}

#[cfg(test)]
mod tests {
    use mock_provider::Delivered;

    use super::*;

    fn judge(belief: Belief, deliveries: &[&str]) -> Judgement {
        let delivered = |reference: &&str| Delivered {
            id: String::new(),
            reference: (*reference).into(),
            to: String::new(),
            body: String::new(),
        };
        let record =
            Record { delivered: deliveries.iter().map(delivered).collect(), ..Record::default() };
        Judgement::of(&[("ours".into(), belief)], &record)
    }

    #[test]
    fn every_kind_of_mismatch_fails_the_demo() {
        let cases = [
            (judge(Belief::Sent, &["ours", "ours"]), [1, 0, 0, 0]),
            (judge(Belief::Sent, &["ours", "a stranger's"]), [1, 0, 0, 0]),
            (judge(Belief::NotSent, &[]), [0, 1, 0, 0]),
            (judge(Belief::Sent, &[]), [0, 1, 1, 0]),
            (judge(Belief::NotSent, &["ours"]), [0, 0, 1, 0]),
            (judge(Belief::Unfinished, &["ours"]), [0, 0, 0, 1]),
        ];
        for (found, expected) in cases {
            assert_eq!(
                [found.duplicates, found.missing, found.false_verdicts, found.unfinished],
                expected
            );
            assert!(!found.is_clean());
        }
    }

    #[test]
    fn an_unknown_that_the_vendor_cannot_settle_is_no_mismatch() {
        assert!(judge(Belief::NeedsAPerson, &[]).is_clean());
        assert!(judge(Belief::NeedsAPerson, &["ours"]).is_clean());
    }
}
