//! The small states that all gateways share, such as each vendor's control and each tenant's rate
//! limit.
//!
//! Each state is a row in the table `gates`, with a kind, a name, and JSON in the column `gate`.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ledger::{
        audit_entry::AuditEntry,
        encoding::json,
        error::Result,
        store::{RowSet, Sql, SqlRow, Store, Transaction, row},
    },
    model::{
        Actor, Paused, Rate, RateLimiter, Tenant, Time, VendorControl, VendorControls, VendorName,
    },
};

const SELECT_VENDOR_CONTROLS: &str = "SELECT gate, name FROM gates WHERE kind = 'vendor'";

/// A type that is stored in `gates` under one kind.
pub trait SharedState: Default + Serialize + DeserializeOwned {
    type Name: Ord + Display + FromStr<Err: Display>;
    const KIND: &str;

    /// The value to use if the stored one is damaged, so that the damage stops nothing else.
    fn when_unreadable() -> Self {
        Self::default()
    }
}

impl SharedState for VendorControl {
    type Name = VendorName;
    const KIND: &str = "vendor";

    /// The damaged control may have held an operator's pause, so the vendor counts as paused.
    fn when_unreadable() -> Self {
        let note = "its stored breaker and pause cannot be read; run `didsend vendor resume`";
        let since = Time::from_millis(0);
        let by = Actor("didsend".into());
        let mut control = Self::default();
        control.paused = Some(Paused { since, by, note: Some(note.into()) });
        control
    }
}

/// A tenant's rate limit for intake.
impl SharedState for RateLimiter {
    type Name = Tenant;
    const KIND: &str = "tenant";
}

/// The rate limit that all replays share.
#[derive(Default, Serialize, Deserialize)]
struct ReplayLimiter(RateLimiter);

impl SharedState for ReplayLimiter {
    type Name = String;
    const KIND: &str = "replays";
}

impl Store {
    /// A vendor that has never had trouble or a rate limit has no entry.
    pub async fn vendor_controls(&self) -> Result<VendorControls> {
        Ok(read_states(&self.fetch_all(Sql::new(SELECT_VENDOR_CONTROLS)).await?))
    }

    /// Locks the vendor's control, and commits what `change` does to it.
    pub async fn change_vendor_control<T>(
        &self,
        vendor: &VendorName,
        audit_entry: Option<&AuditEntry>,
        change: impl FnOnce(&mut VendorControl, Time) -> T,
    ) -> Result<T> {
        self.try_to_change_vendor_control(vendor, audit_entry, |control, now| {
            Ok(change(control, now))
        })
        .await
    }

    /// Like [`Self::change_vendor_control`], but commits nothing if `change` fails.
    pub async fn try_to_change_vendor_control<T>(
        &self,
        vendor: &VendorName,
        audit_entry: Option<&AuditEntry>,
        change: impl FnOnce(&mut VendorControl, Time) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = self.begin().await?;
        let mut control: VendorControl =
            transaction.lock_shared([vendor]).await?.remove(vendor).unwrap_or_default();
        let answer = match change(&mut control, transaction.now) {
            Ok(answer) => answer,
            Err(error) => return transaction.roll_back().await.and(Err(error)),
        };
        transaction.store_shared([(vendor, &control)]).await?;
        transaction.append_audit_entries(audit_entry).await?;
        transaction.commit().await.map(|()| answer)
    }

    /// Takes the right to make one replay, if `interval` has passed since the last one. Otherwise
    /// it returns how long to wait.
    pub async fn take_replay_token(&self, interval: Duration) -> Result<Option<Duration>> {
        let mut transaction = self.begin().await?;
        let name = String::new();
        let mut limiter: ReplayLimiter =
            transaction.lock_shared([&name]).await?.remove(&name).unwrap_or_default();
        let token = limiter.0.take_from_bucket(Rate { count: 1, per: interval }, transaction.now);
        transaction.store_shared([(&name, &limiter)]).await?;
        transaction.commit().await?;
        Ok(token.err())
    }
}

impl Transaction<'_> {
    /// Locks and reads these states, and creates any that are missing. `names` must be sorted, so
    /// that two gateways cannot deadlock.
    pub async fn lock_shared<'n, T: SharedState<Name: 'n>>(
        &mut self,
        names: impl IntoIterator<Item = &'n T::Name>,
    ) -> Result<BTreeMap<T::Name, T>> {
        let default_row = |name: &T::Name| {
            let state = json(&T::default());
            row! { kind: T::KIND, name: name.to_string(), gate: state }
        };
        let sql = "INSERT INTO gates (@columns) @values
                   ON CONFLICT (kind, name) DO UPDATE SET gate = gates.gate RETURNING gate, name";
        let set = names.into_iter().map(default_row).collect();
        Ok(read_states(&self.fetch_for_rows(set, sql).await?))
    }

    pub async fn store_shared<'n, T: SharedState + 'n>(
        &mut self,
        states: impl IntoIterator<Item = (&'n T::Name, &'n T)>,
    ) -> Result<()> {
        self.execute_together(shared_state_updates(states)).await.map(drop)
    }
}

/// Statements that store these states, which must be locked.
pub fn shared_state_updates<'n, T: SharedState + 'n>(
    states: impl IntoIterator<Item = (&'n T::Name, &'n T)>,
) -> Vec<Sql<'static>> {
    let rows = states
        .into_iter()
        .map(|(name, state)| row! { kind: T::KIND, name: name.to_string(), gate: json(state) });
    rows.collect::<RowSet>().statements(
        "UPDATE gates AS g SET gate = j.gate FROM @set WHERE g.kind = j.kind AND g.name = j.name",
    )
}

/// Reads rows that start with `gate, name`.
pub(super) fn read_states<T: SharedState>(rows: &[SqlRow]) -> BTreeMap<T::Name, T> {
    let state = |row: &SqlRow| row.json(0).unwrap_or_else(|_| T::when_unreadable());
    rows.iter().filter_map(|row| Some((row.parsed(1).ok()?, state(row)))).collect()
}
