//! Counts a sender's mistakes, by comparing what it reports with the vendor's own record.

use std::collections::HashMap;

use mock_provider::Record;
use serde::Serialize;

/// What a sender says became of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Belief {
    Sent,
    NotSent,
    /// The sender cannot find out whether the message was sent, and reports that.
    NeedsOperator,
    /// The sender was still working on the message when the time ran out.
    Unfinished,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Score {
    pub calls: u64,
    pub delivered: u64,
    pub refused: u64,
    pub unknown: u64,
    pub duplicates: u64,
    /// Messages that the vendor neither delivered nor refused, and that no operator was told about.
    pub missing: u64,
    pub false_verdicts: u64,
    pub unfinished: u64,
}

impl Score {
    /// `beliefs` has the reference of each message, with what the sender says became of it.
    pub fn of(beliefs: &[(String, Belief)], record: &Record) -> Self {
        let mut deliveries = HashMap::<&str, u64>::new();
        for delivered in &record.delivered {
            *deliveries.entry(&delivered.reference).or_default() += 1;
        }
        let mut score = Self { calls: record.calls, ..Self::default() };
        for (reference, belief) in beliefs {
            let copies = deliveries.remove(reference.as_str()).unwrap_or(0);
            let delivered = copies > 0;
            let refused = record.refused.contains(reference);
            let wrong = *belief == if delivered { Belief::NotSent } else { Belief::Sent };
            score.delivered += u64::from(delivered);
            score.refused += u64::from(refused);
            score.unknown += u64::from(*belief == Belief::NeedsOperator);
            score.duplicates += copies.saturating_sub(1);
            score.missing += u64::from(!delivered && !refused && *belief != Belief::NeedsOperator);
            score.false_verdicts += u64::from(wrong);
            score.unfinished += u64::from(*belief == Belief::Unfinished);
        }
        // A delivery under a reference that the sender does not know also counts as a duplicate.
        score.duplicates += deliveries.values().sum::<u64>();
        score
    }

    pub fn is_clean(&self) -> bool {
        self.duplicates + self.missing + self.false_verdicts + self.unfinished == 0
    }
}

#[cfg(test)]
mod tests {
    use mock_provider::Delivered;

    use super::*;

    fn score(belief: Belief, deliveries: &[&str]) -> Score {
        let delivered = |reference: &&str| Delivered {
            id: String::new(),
            reference: (*reference).into(),
            to: String::new(),
            body: String::new(),
        };
        let record =
            Record { delivered: deliveries.iter().map(delivered).collect(), ..Record::default() };
        Score::of(&[("ours".into(), belief)], &record)
    }

    #[test]
    fn every_kind_of_mismatch_fails_the_demo() {
        let cases = [
            (score(Belief::Sent, &["ours", "ours"]), [1, 0, 0, 0]),
            (score(Belief::Sent, &["ours", "a stranger's"]), [1, 0, 0, 0]),
            (score(Belief::NotSent, &[]), [0, 1, 0, 0]),
            (score(Belief::Sent, &[]), [0, 1, 1, 0]),
            (score(Belief::NotSent, &["ours"]), [0, 0, 1, 0]),
            (score(Belief::Unfinished, &["ours"]), [0, 0, 0, 1]),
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
    fn an_unknown_that_the_vendor_cannot_resolve_is_no_mismatch() {
        assert!(score(Belief::NeedsOperator, &[]).is_clean());
        assert!(score(Belief::NeedsOperator, &["ours"]).is_clean());
    }
}
