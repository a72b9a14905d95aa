//! What an operator can do, written once for the CLI and the API.

pub mod probe;
mod reconcile;
pub mod story;
pub mod vendors;
mod view;

use std::{collections::BTreeMap, time::Duration};

use strum::IntoEnumIterator;

pub use self::{
    reconcile::Reconciled,
    view::{EntryView, View},
};
use crate::{
    config::Config,
    ledger::{Filter, Ledger, LedgerError, Stored},
    model::{
        Actor, Decision, Evidence, Finding, NotificationId, Objection, Seq, State, Tenant,
        VendorName,
    },
};

const NOTE_LIMIT: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum OpError {
    #[error("no notification has the ID {:?}", .0.as_str())]
    NotFound(NotificationId),
    #[error("several tenants have a notification with that ID; choose one with --tenant: {0}")]
    Ambiguous(String),
    #[error("there is no vendor `{0}`; see `didsend vendor list`")]
    NoVendor(VendorName),
    #[error("a note must say what you found, in at most {NOTE_LIMIT} characters")]
    BadNote,
    #[error("nothing was changed: {0}")]
    Refused(Objection),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// The operations, on one tenant's notifications or on everyone's.
pub struct Ops<'a> {
    pub config: &'a Config,
    pub ledger: &'a Ledger,
    pub tenant: Option<Tenant>,
}

pub struct Listing {
    pub items: Vec<View>,
    pub next: Option<Seq>,
}

impl Ops<'_> {
    /// Puts in doubt the calls of a gateway that died, in case no other is running to do it.
    pub async fn catch_up(&self) -> Result<(), LedgerError> {
        match self.ledger.lapsed().await?.as_slice() {
            [] => Ok(()),
            lapsed => self.ledger.pass_time(lapsed).await,
        }
    }

    pub async fn list(
        &self,
        filter: Filter,
        cursor: Option<Seq>,
        limit: u32,
    ) -> Result<Listing, LedgerError> {
        let filter = Filter { tenant: self.tenant.clone(), ..filter };
        let page = self.ledger.page(&filter, cursor, limit).await?;
        let items = page.items.into_iter().map(View::from).collect();
        Ok(Listing { items, next: page.next })
    }

    /// One record, with its history and its story.
    pub async fn show(&self, id: &NotificationId) -> Result<View, OpError> {
        Ok(self.in_full(self.find(id).await?).await?)
    }

    pub async fn counts(&self) -> Result<BTreeMap<State, u64>, LedgerError> {
        let mut counts: BTreeMap<_, _> = State::iter().map(|state| (state, 0)).collect();
        for tally in self.ledger.tallies().await? {
            if self.tenant.as_ref().is_none_or(|tenant| *tenant == tally.tenant) {
                *counts.entry(tally.state).or_default() += tally.total;
            }
        }
        Ok(counts)
    }

    pub async fn cancel(
        &self,
        id: &NotificationId,
        by: Actor,
        note: Option<String>,
    ) -> Result<View, OpError> {
        self.act(id, Evidence::Cancel { by, note: note.map(checked).transpose()? }).await
    }

    pub async fn decide(
        &self,
        id: &NotificationId,
        decision: Decision,
        by: Actor,
    ) -> Result<View, OpError> {
        self.act(id, Evidence::Decide { decision, by }).await
    }

    /// With no finding, withdraws the one that stands.
    pub async fn resolve(
        &self,
        id: &NotificationId,
        finding: Option<Finding>,
        by: Actor,
        note: String,
    ) -> Result<View, OpError> {
        let note = checked(note)?;
        let evidence = match finding {
            Some(finding) => Evidence::Resolve { finding, by, note },
            None => Evidence::Withdraw { by, note },
        };
        self.act(id, evidence).await
    }

    pub async fn acknowledge(
        &self,
        id: &NotificationId,
        period: Duration,
        by: Actor,
        note: String,
    ) -> Result<View, OpError> {
        self.act(id, Evidence::Acknowledge { period, by, note: checked(note)? }).await
    }

    async fn act(&self, id: &NotificationId, evidence: Evidence) -> Result<View, OpError> {
        let stored = self.find(id).await?;
        let changed = self.ledger.change(stored.record.seq, evidence).await?;
        match changed.objection {
            Some(objection) => Err(OpError::Refused(objection)),
            None => Ok(self.in_full(Stored { record: changed.record, ..stored }).await?),
        }
    }

    async fn find(&self, id: &NotificationId) -> Result<Stored, OpError> {
        const TENANTS_SHOWN: u32 = 20;
        let filter =
            Filter { tenant: self.tenant.clone(), id: Some(id.clone()), ..Filter::default() };
        let mut found = self.ledger.page(&filter, None, TENANTS_SHOWN).await?.items;
        if found.len() > 1 {
            let tenants: Vec<_> =
                found.iter().map(|stored| stored.record.tenant.as_str()).collect();
            return Err(OpError::Ambiguous(tenants.join(", ")));
        }
        found.pop().ok_or_else(|| OpError::NotFound(id.clone()))
    }

    async fn in_full(&self, stored: Stored) -> Result<View, LedgerError> {
        let history = self.ledger.history(&stored.record).await?;
        let gate = self.ledger.gates().await?.remove(&stored.record.vendor).unwrap_or_default();
        let next = story::next(&stored.record, self.config, &gate, self.ledger.now());
        let why = story::why(&stored.record);
        let history = history.into_iter().map(EntryView::from).collect();
        Ok(View { why: Some(why), what_next: Some(next), history: Some(history), ..stored.into() })
    }
}

fn checked(note: String) -> Result<String, OpError> {
    let fits =
        !note.trim().is_empty() && note.chars().count() <= NOTE_LIMIT && !note.contains('\0');
    if fits { Ok(note) } else { Err(OpError::BadNote) }
}

pub fn parse_state(text: &str) -> Result<State, String> {
    let states = || State::iter().map(<&str>::from).collect::<Vec<_>>().join(", ");
    text.parse().map_err(|_| format!("use one of {}", states()))
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').or(text.split_once(':')).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
