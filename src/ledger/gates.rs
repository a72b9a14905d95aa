//! The small states that all gateways share: each vendor's gate, each tenant's pace of intake, and
//! the pace of replays.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Deed, Result,
    fences::{self, Fences},
    rows::json,
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{Actor, Gate, Gates, Pace, Paused, Rate, Tenant, Time, VendorName};

/// What is stored under one kind of name.
pub(super) trait Shared: Default + Serialize + DeserializeOwned {
    type Name: Ord + Display + FromStr<Err: Display>;
    const KIND: &str;

    /// What stands in for a stored value that cannot be read, so that it stops nothing else.
    fn when_unreadable() -> Self {
        Self::default()
    }
}

impl Shared for Gate {
    type Name = VendorName;
    const KIND: &str = "vendor";

    /// It may have held a person's pause.
    fn when_unreadable() -> Self {
        let note = "its stored breaker and pause cannot be read; run `didsend vendor resume`";
        let (since, by) = (Time::from_millis(0), Actor("didsend".into()));
        let mut gate = Self::default();
        gate.paused = Some(Paused { since, by, note: Some(note.into()) });
        gate
    }
}

impl Shared for Pace {
    type Name = Tenant;
    const KIND: &str = "tenant";
}

#[derive(Default, Serialize, Deserialize)]
struct Replays(Pace);

impl Shared for Replays {
    type Name = String;
    const KIND: &str = "replays";
}

const VENDORS: &str = "SELECT name, gate FROM gates WHERE kind = 'vendor'";

impl Store {
    /// A vendor that has never had trouble or a rate has none.
    pub async fn gates(&self) -> Result<Gates> {
        Ok(read(&self.all(Sql::new(VENDORS)).await?))
    }

    pub async fn change_gate<T>(
        &self,
        vendor: &VendorName,
        deed: Option<&Deed>,
        change: impl FnOnce(&mut Gate, Time) -> T,
    ) -> Result<T> {
        let mut transaction = self.begin().await?;
        let mut gate: Gate =
            transaction.lock_shared([vendor]).await?.remove(vendor).unwrap_or_default();
        let answer = change(&mut gate, transaction.now);
        transaction.store_shared([(vendor, &gate)]).await?;
        transaction.log(deed).await?;
        transaction.commit().await.map(|()| answer)
    }

    /// Takes a turn to replay if one is free, and otherwise says how long until there is.
    pub async fn turn_to_replay(&self, gap: Duration) -> Result<Result<(), Duration>> {
        let (mut transaction, name) = (self.begin().await?, String::new());
        let mut shared: Replays =
            transaction.lock_shared([&name]).await?.remove(&name).unwrap_or_default();
        let turn = shared.0.take_from_bucket(Rate { count: 1, per: gap }, transaction.now);
        transaction.store_shared([(&name, &shared)]).await?;
        transaction.commit().await.map(|()| turn)
    }
}

impl Transaction<'_> {
    /// Everything that can hold back a claim, in one statement.
    pub(super) async fn gates(&mut self) -> Result<(Gates, Fences)> {
        let sql = Sql::new("SELECT name, gate, kind FROM gates WHERE kind IN ('vendor', $1)");
        let rows = self.all(sql.bind(fences::KIND)).await?;
        let is_fence = |row: &Row| row.get::<&str>(2).is_ok_and(|kind| kind == fences::KIND);
        let (fences, vendors): (Vec<_>, Vec<_>) = rows.into_iter().partition(is_fence);
        Ok((read(&vendors), Fences::read(&fences, self.now)))
    }

    /// `names` must be in order.
    pub(super) async fn lock_shared<'n, T: Shared<Name: 'n>>(
        &mut self,
        names: impl IntoIterator<Item = &'n T::Name>,
    ) -> Result<BTreeMap<T::Name, T>> {
        let new = |name: &T::Name| row! { kind: T::KIND, name: name.to_string(), gate: json(&T::default()) };
        let sql = "INSERT INTO gates (@columns) @values
                   ON CONFLICT (kind, name) DO UPDATE SET gate = gates.gate RETURNING name, gate";
        let set = names.into_iter().map(new).collect();
        Ok(read(&self.all_over(set, sql).await?))
    }

    pub(super) async fn store_shared<'n, T: Shared + 'n>(
        &mut self,
        states: impl IntoIterator<Item = (&'n T::Name, &'n T)>,
    ) -> Result<()> {
        let set = states
            .into_iter()
            .map(|(name, it)| row! { kind: T::KIND, name: name.to_string(), gate: json(it) })
            .collect();
        let sql = "UPDATE gates AS g SET gate = j.gate FROM @set WHERE g.kind = j.kind AND g.name = j.name";
        self.execute_over(set, sql).await.map(drop)
    }
}

fn read<T: Shared>(rows: &[Row]) -> BTreeMap<T::Name, T> {
    let state = |row: &Row| row.json(1).unwrap_or_else(|_| T::when_unreadable());
    rows.iter().filter_map(|row| Some((row.parsed(0).ok()?, state(row)))).collect()
}
