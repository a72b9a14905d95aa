//! The small states that all gateways share: each vendor's gate, and each tenant's pace of intake.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Result,
    rows::json,
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{Gate, Gates, Pace, Tenant, Time, VendorName};

/// What is stored under one kind of name.
pub(super) trait Shared: Default + Serialize + DeserializeOwned {
    type Name: Ord + Display + FromStr<Err: Display>;
    const KIND: &str;
}

impl Shared for Gate {
    type Name = VendorName;
    const KIND: &str = "vendor";
}

impl Shared for Pace {
    type Name = Tenant;
    const KIND: &str = "tenant";
}

const VENDORS: &str = "SELECT name, gate FROM gates WHERE kind = 'vendor'";

impl Store {
    /// A vendor that has never had trouble or a rate has none.
    pub async fn gates(&self) -> Result<Gates> {
        read(&self.all(Sql::new(VENDORS)).await?)
    }

    /// For a gateway that has just started, perhaps with a corrected config.
    pub async fn probe_soon(&self, vendor: &VendorName) -> Result<()> {
        match self.gates().await?.get(vendor) {
            Some(Gate { outage: Some(_), .. }) => self.change_gate(vendor, Gate::probe_now).await,
            _ => Ok(()),
        }
    }

    pub async fn change_gate<T>(
        &self,
        vendor: &VendorName,
        change: impl FnOnce(&mut Gate, Time) -> T,
    ) -> Result<T> {
        let mut transaction = self.begin().await?;
        let mut gate: Gate =
            transaction.lock_shared([vendor]).await?.remove(vendor).unwrap_or_default();
        let answer = change(&mut gate, transaction.now);
        transaction.store_shared([(vendor, &gate)]).await?;
        transaction.commit().await.map(|()| answer)
    }
}

impl Transaction<'_> {
    pub(super) async fn gates(&mut self) -> Result<Gates> {
        read(&self.all(Sql::new(VENDORS)).await?)
    }

    /// `names` must be in order.
    pub(super) async fn lock_shared<'n, T: Shared<Name: 'n>>(
        &mut self,
        names: impl IntoIterator<Item = &'n T::Name>,
    ) -> Result<BTreeMap<T::Name, T>> {
        let new = |name: &T::Name| row! { kind: T::KIND, name: name.to_string(), gate: json(&T::default()) };
        let sql = "INSERT INTO gates (@columns) SELECT @columns FROM @set WHERE true
                   ON CONFLICT (kind, name) DO UPDATE SET gate = gates.gate RETURNING name, gate";
        let set = names.into_iter().map(new).collect();
        read(&self.all_over(set, sql).await?)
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

fn read<T: Shared>(rows: &[Row]) -> Result<BTreeMap<T::Name, T>> {
    rows.iter().map(|row| Ok((row.parsed(0)?, row.json(1)?))).collect()
}
