//! Reading the failure archive, and saying who has seen to an entry.

pub mod redrive;

use base64::{Engine, engine::general_purpose::STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    OpError, Ops, Result, Shape,
    notifications::actions::{Assign, Note, Word},
    parameters::{Age, parse_word},
    resource::{Action, Brief, Done, LARGEST_PAGE, Listed, Subject},
};
use crate::{
    config::Role,
    ledger::{
        About, ArchiveFilter, Archived, Deed, EntryState, Fault, Handling, LogFilter, Logged, Page,
    },
    model::{Objection, SourceName},
};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Archive {
    /// Only those in this state
    #[arg(long, value_enum, ignore_case = true)]
    pub state: Option<EntryState>,
    /// Archived for this reason, such as `unparsable`
    #[arg(long, value_parser = parse_word::<Fault>)]
    pub reason: Option<Fault>,
    /// From this source
    #[arg(long, value_name = "NAME")]
    pub source: Option<SourceName>,
    /// With this event ID
    #[arg(long = "id", value_name = "ID")]
    pub event_id: Option<String>,
    /// Assigned to this person
    #[arg(long, value_name = "NAME")]
    pub assigned_to: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: Age,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ArchiveEntry {
    #[serde(flatten)]
    pub entry: Archived,
    /// Null for a viewer, and once it is erased.
    pub raw_base64: Option<String>,
    /// What has been done about it, oldest first.
    pub log: Vec<Logged>,
}

impl ArchiveEntry {
    pub fn raw(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.raw_base64.as_ref()?).ok()
    }
}

impl Listed for Archive {
    const PATH: &str = "archive";
    const NOUN: &str = "archive entry";
    const COLUMNS: &str = "number state reason source tenant event_id claimed_tenant order outbox_id count \
        first_at last_at last_error size sha256 assignee replayed_as erased revision";
    type Row = Archived;
    type Item = Archived;

    async fn rows(&self, ops: &Ops, cursor: Option<i64>, limit: u32) -> Result<Page<Archived>> {
        let (Self { state, reason, source, event_id, assigned_to: assignee, age }, tenant) =
            (self.clone(), ops.tenant.clone());
        let (before, after) = age.bounds(ops.ledger.now());
        let filter = ArchiveFilter {
            number: None,
            tenant,
            state,
            reason,
            source,
            event_id,
            assignee,
            before,
            after,
        };
        Ok(ops.ledger.archived(&filter, cursor, limit).await?)
    }

    /// An error may quote the message.
    fn item(&self, ops: &Ops, entry: Archived) -> Archived {
        match ops.who.role {
            Role::Viewer => {
                Archived { first_error: String::new(), last_error: String::new(), ..entry }
            }
            _ => entry,
        }
    }
}

impl Subject for Archive {
    type Id = i64;
    type Detail = ArchiveEntry;

    async fn find(ops: &Ops, &number: &i64) -> Result<Archived> {
        let filter = ArchiveFilter {
            number: Some(number),
            tenant: ops.tenant.clone(),
            ..Default::default()
        };
        let entry = ops.ledger.archived(&filter, None, 1).await?.items.pop();
        entry.ok_or_else(|| {
            OpError::NotFound(format!(
                "the archive has no number {number}; see `didsend archive list`"
            ))
        })
    }

    async fn detail(ops: &Ops, entry: Archived) -> Result<ArchiveEntry> {
        let bytes = if ops.who.role == Role::Operator {
            ops.ledger.archived_bytes(&entry).await?
        } else {
            None
        };
        let filter = LogFilter {
            subject: Some(About::Archive),
            id: Some(entry.number.to_string()),
            ..Default::default()
        };
        let log = ops
            .ledger
            .actions(&filter, None, LARGEST_PAGE)
            .await?
            .items
            .into_iter()
            .rev()
            .collect();
        Ok(ArchiveEntry {
            entry: Self::default().item(ops, entry),
            raw_base64: bytes.map(|it| STANDARD.encode(it)),
            log,
        })
    }

    fn brief(entry: &Archived) -> Brief<i64> {
        Brief {
            id: entry.number,
            tenant: entry.tenant.clone(),
            revision: entry.revision,
            state: entry.state.to_string(),
            reason: entry.reason.to_string(),
        }
    }
}

/// An action that changes only an entry's own fields.
pub trait Handle: Shape + Clone {
    const NAME: &str;
    const SUMMARY: &str;

    fn handling(&self, entry: &Archived) -> Result<Handling>;

    fn why(&self) -> Option<&String>;
}

impl<H: Handle> Action<Archive> for H {
    const NAME: &str = <H as Handle>::NAME;
    const SUMMARY: &str = <H as Handle>::SUMMARY;

    async fn foresee(&self, ops: &Ops, entry: &Archived) -> Result<String> {
        let (handling, deed) = prepare(self, ops, entry)?;
        let request = ops.mention_dropped_request(&deed, "would be").await?;
        Ok(format!("It would be {}.{request}", spell(&handling)))
    }

    async fn perform(
        &self,
        ops: &Ops,
        entry: Archived,
        revision: Option<u32>,
    ) -> Result<Done<Archived>> {
        let (handling, deed) = prepare(self, ops, &entry)?;
        let request = ops.mention_dropped_request(&deed, "is").await?;
        let result = format!("It is {}.{request}", spell(&handling));
        match ops.ledger.handle_entry(entry.number, revision, handling, &deed).await? {
            Some(entry) => Ok(Done::new(result, entry)),
            None => {
                let now = Archive::find(ops, &entry.number).await?;
                self.handling(&now)?;
                Err(Objection::Changed(now.revision).into())
            }
        }
    }
}

fn prepare<H: Handle>(action: &H, ops: &Ops, entry: &Archived) -> Result<(Handling, Deed)> {
    let deed =
        Archive::brief(entry).deed(ops, <H as Handle>::NAME, About::Archive, action.why())?;
    let handling = action.handling(entry)?;
    let deed = match handling {
        Handling::Acknowledge => deed.dropping_request(),
        Handling::Assign(_) => Deed { detail: Some(spell(&handling)), ..deed },
        Handling::Note => deed,
    };
    Ok((handling, deed))
}

fn spell(handling: &Handling) -> String {
    match handling {
        Handling::Acknowledge => "acknowledged".into(),
        Handling::Assign(assignee) => {
            format!("assigned to {}", assignee.as_deref().unwrap_or("nobody"))
        }
        Handling::Note => "annotated".into(),
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AckEntry {
    /// Why it needs no replay
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl Handle for AckEntry {
    const NAME: &str = "ack";
    const SUMMARY: &str = "Take an archived message out of its alert";

    fn handling(&self, entry: &Archived) -> Result<Handling> {
        match entry.state {
            EntryState::Open => Ok(Handling::Acknowledge),
            state => Err(OpError::Refused(format!("nothing was changed: it is {state} already"))),
        }
    }

    fn why(&self) -> Option<&String> {
        Some(&self.note)
    }
}

impl Handle for Assign {
    const NAME: &str = <Self as Word>::NAME;
    const SUMMARY: &str = <Self as Word>::SUMMARY;

    fn handling(&self, _: &Archived) -> Result<Handling> {
        self.checked().map(Handling::Assign)
    }

    fn why(&self) -> Option<&String> {
        self.note()
    }
}

impl Handle for Note {
    const NAME: &str = <Self as Word>::NAME;
    const SUMMARY: &str = <Self as Word>::SUMMARY;

    fn handling(&self, _: &Archived) -> Result<Handling> {
        Ok(Handling::Note)
    }

    fn why(&self) -> Option<&String> {
        self.note()
    }
}
