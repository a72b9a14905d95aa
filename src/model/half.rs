//! Half messages: stored now, and sent only once their producer commits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Record, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Half {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Check-backs begun.
    pub asked: u32,
    /// When the latest one's lease ends or, once it is answered, when the next is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask_after: Option<Time>,
    /// Every check-back is spent, so it needs a person.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Commit,
    Rollback,
}

/// What came of asking the producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Decided(Decision),
    Unknown,
    NoReply,
    /// An error, or anything but the three words.
    Unreadable,
}

#[derive(Clone, Debug)]
pub struct CheckBackPolicy {
    pub first_after: Duration,
    pub every: Duration,
    pub times: u32,
    pub timeout: Duration,
}

impl Record {
    /// A whole message is committed from the start.
    pub fn decision(&self) -> Option<Decision> {
        self.facts.half.as_ref().map_or(Some(Decision::Commit), |half| half.decision)
    }

    pub fn is_committed(&self) -> bool {
        self.decision() == Some(Decision::Commit)
    }
}
