//! The actions that are only a person's word, which the rules take or refuse.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Notifications, cancel_all::CancelAll, explain};
use crate::{
    config::Role,
    ledger::{About, Change, Deed, Stored},
    model::{Actor, Decision, Entry, Evidence, Finding, spell_duration},
    ops::{
        OPERATORS, OpError, Ops, Result, Shape,
        parameters::Period,
        resource::{Action, Done, Subject},
    },
};

const OWNERS: &[Role] = &[Role::Producer, Role::Operator];
const NAME_LIMIT: usize = 64;

pub trait Word: Shape + Clone {
    const NAME: &str;
    const SUMMARY: &str;
    const ROLES: &[Role] = OPERATORS;
    /// Whether it overtakes a request for a replay, which was made on other grounds.
    const DROPS_REQUEST: bool = false;
    const STOPS_SENDING: bool = false;

    fn evidence(&self, by: Actor) -> Result<Evidence>;

    fn note(&self) -> Option<&String>;

    /// For the action log.
    fn detail(&self) -> Option<String> {
        None
    }
}

impl<W: Word> Action<Notifications> for W {
    const NAME: &str = <W as Word>::NAME;
    const SUMMARY: &str = <W as Word>::SUMMARY;
    const ROLES: &[Role] = <W as Word>::ROLES;
    const STOPS_SENDING: bool = <W as Word>::STOPS_SENDING;

    async fn foresee(&self, ops: &Ops, row: &Stored) -> Result<String> {
        let request = ops.mention_dropped_request(&deed(self, ops, row)?, "would be").await?;
        let mut record = row.record.clone();
        let applied =
            record.apply(&self.evidence(ops.actor())?, &ops.config.policies, ops.ledger.now());
        match (applied.objection, record.reason()) {
            (Some(objection), _) => Err(objection.into()),
            _ if applied.entries.is_empty() => Err(OpError::Refused("it is so already".into())),
            (None, reason) if reason == row.record.reason() => {
                Ok(format!("It would stay {}.{request}", reason.state()))
            }
            (None, reason) => {
                Ok(format!("It would become {} ({reason}).{request}", reason.state()))
            }
        }
    }

    async fn perform(&self, ops: &Ops, row: Stored, revision: Option<u32>) -> Result<Done<Stored>> {
        let deed = deed(self, ops, &row)?;
        let request = ops.mention_dropped_request(&deed, "is").await?;
        // A producer's own doings are in the history, and would drown the log.
        let deed = (ops.who.role != Role::Producer).then(|| Box::new(deed));
        let change =
            Change { revision, deed, ..Change::new(row.record.seq, self.evidence(ops.actor())?) };
        let done = ops.record(row, change).await?;
        Ok(Done { result: done.result + &request, ..done })
    }

    fn on_all(&self, filter: &Notifications) -> Option<CancelAll> {
        let cancel = Cancel { note: self.note().cloned() };
        <W as Word>::STOPS_SENDING.then(|| CancelAll { filter: filter.clone(), all: true, cancel })
    }
}

fn deed<W: Word>(word: &W, ops: &Ops, row: &Stored) -> Result<Deed> {
    let deed =
        Notifications::brief(row).deed(ops, <W as Word>::NAME, About::Notification, word.note())?;
    let deed = Deed { detail: word.detail(), ..deed };
    Ok(if W::DROPS_REQUEST { deed.dropping_request() } else { deed })
}

impl Ops {
    pub async fn record(&self, row: Stored, change: Change) -> Result<Done<Stored>> {
        let changed = self.ledger.change(change).await?;
        match changed.objection {
            Some(objection) => Err(objection.into()),
            None => Ok(Done::new(
                tell(&changed.entries),
                Stored { record: (*changed.record).clone(), ..row },
            )),
        }
    }
}

pub fn tell(entries: &[Entry]) -> String {
    match entries {
        [] => "Nothing was changed.".into(),
        _ => entries.iter().map(|entry| explain::event(&entry.event)).collect::<Vec<_>>().join(" "),
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Resolve {
    /// What you found
    #[arg(long = "as", value_enum, ignore_case = true)]
    #[serde(rename = "as")]
    pub outcome: Outcome,
    /// How you know. It stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// The vendor accepted it
    Sent,
    /// It did not go out, and will not be tried again
    Failed,
    /// Withdraw an earlier finding
    Unknown,
}

impl Word for Resolve {
    const NAME: &str = "resolve";
    const SUMMARY: &str = "Record what a person found out, or withdraw that";
    const DROPS_REQUEST: bool = true;

    fn evidence(&self, by: Actor) -> Result<Evidence> {
        let note = self.note.clone();
        Ok(match self.outcome {
            Outcome::Sent => Evidence::Resolve { finding: Finding::Sent, by, note },
            Outcome::Failed => Evidence::Resolve { finding: Finding::Failed, by, note },
            Outcome::Unknown => Evidence::Withdraw { by, note },
        })
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }

    fn detail(&self) -> Option<String> {
        Some(format!("as {}", self.outcome))
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Ack {
    /// Why it can wait. It stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// When it alerts again, if it is still UNKNOWN [default: 1d]
    #[arg(long = "for", value_name = "DURATION")]
    #[serde(rename = "for")]
    pub period: Option<Period>,
}

impl Word for Ack {
    const NAME: &str = "ack";
    const SUMMARY: &str = "Take a notification out of its alert";

    fn evidence(&self, by: Actor) -> Result<Evidence> {
        let period = self.period.as_ref().map_or(Duration::from_secs(86_400), |it| it.0);
        Ok(Evidence::Acknowledge { period, by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }

    fn detail(&self) -> Option<String> {
        self.period.as_ref().map(|it| format!("for {}", spell_duration(it.0)))
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Assign {
    /// Who is to look into it
    #[arg(long, value_name = "NAME")]
    pub assignee: Option<String>,
    /// Take it away from whoever has it
    #[arg(long)]
    #[serde(default)]
    pub nobody: bool,
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Assign {
    pub fn checked(&self) -> Result<Option<String>> {
        match (self.assignee.as_deref().map(str::trim), self.nobody) {
            (None, true) => Ok(None),
            (Some(name), false) if (1..=NAME_LIMIT).contains(&name.chars().count()) => {
                Ok(Some(name.into()))
            }
            _ => Err(OpError::Invalid(format!(
                "give either --assignee, with a name of up to {NAME_LIMIT} characters, or --nobody"
            ))),
        }
    }
}

impl Word for Assign {
    const NAME: &str = "assign";
    const SUMMARY: &str = "Say who is looking into it";

    fn evidence(&self, by: Actor) -> Result<Evidence> {
        Ok(Evidence::Assign { assignee: self.checked()?, by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        self.note.as_ref()
    }

    fn detail(&self) -> Option<String> {
        Some(format!("to {}", self.assignee.as_deref().unwrap_or("nobody")))
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// What the next person should know. It cannot be erased, so put no recipient in it
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl Word for Note {
    const NAME: &str = "note";
    const SUMMARY: &str = "Add a note";

    fn evidence(&self, by: Actor) -> Result<Evidence> {
        Ok(Evidence::Note { by, note: self.note.clone() })
    }

    fn note(&self) -> Option<&String> {
        Some(&self.note)
    }
}

/// Declares an action that a producer may take too, with only a note beside it.
macro_rules! owners_word {
    ($type:ident, $name:literal, $summary:literal, $evidence:expr $(, $flag:ident)?) => {
        #[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
        pub struct $type {
            /// Why
            #[arg(long, value_name = "TEXT")]
            pub note: Option<String>,
        }

        impl Word for $type {
            const NAME: &str = $name;
            const SUMMARY: &str = $summary;
            const ROLES: &[Role] = OWNERS;
            $(const $flag: bool = true;)?

            fn evidence(&self, by: Actor) -> Result<Evidence> {
                Ok($evidence(by, self.note.clone()))
            }

            fn note(&self) -> Option<&String> {
                self.note.as_ref()
            }
        }
    };
}

owners_word!(
    Cancel,
    "cancel",
    "Stop any further call",
    |by, note| Evidence::Cancel { by, note },
    STOPS_SENDING
);
owners_word!(Commit, "commit", "Let a half message go out", |by, _| Evidence::Decide {
    decision: Decision::Commit,
    by
});
owners_word!(Rollback, "rollback", "Stop a half message for good", |by, _| Evidence::Decide {
    decision: Decision::Rollback,
    by
});
