//! Whether the ledger is the one that counts, and knows all that it has done.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Deed, LedgerError, Result,
    rows::json,
    store::{Row, Sql, Store, Transaction},
};
use crate::model::{Gap, Time};

/// Stored as JSON, so a name here is a format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "standing", rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Live,
    /// It takes no writes until it is restored.
    Backup { since: Time },
    /// The same, since the copy carries on in its place.
    Copied { since: Time, to: String, was: Box<Standing> },
    /// Its open rows are being put in doubt, and none is claimed meanwhile.
    Marking(Gap),
    /// New IDs are in doubt too.
    Recovering(Gap),
}

const STANDING: &str = "SELECT standing FROM ledger";

impl Standing {
    /// Refuses if the ledger must not be written.
    pub fn gap_if_live(&self) -> Result<Option<Gap>> {
        match self {
            Self::Live => Ok(None),
            Self::Marking(gap) | Self::Recovering(gap) => Ok(Some(*gap)),
            Self::Backup { since } => Err(LedgerError::Backup(*since)),
            Self::Copied { to, .. } => Err(LedgerError::Copied(to.clone())),
        }
    }

    pub fn is_marking(&self) -> bool {
        matches!(self, Self::Marking(_))
    }

    /// From when on it is known to lack what happened.
    pub fn forgetful_since(&self) -> Option<Time> {
        match self {
            Self::Live => None,
            Self::Backup { since } => Some(*since),
            Self::Copied { since, was, .. } => Some(was.forgetful_since().unwrap_or(*since)),
            Self::Marking(gap) | Self::Recovering(gap) => Some(gap.since),
        }
    }

    pub(super) fn stored(&self) -> Option<String> {
        (*self != Self::Live).then(|| json(self))
    }

    fn read(rows: &[Row]) -> Result<Self> {
        Ok(rows
            .first()
            .map(|row| row.json::<Option<Self>>(0))
            .transpose()?
            .flatten()
            .unwrap_or_default())
    }
}

impl Store {
    pub async fn standing(&self) -> Result<Standing> {
        Standing::read(&self.all(Sql::new(STANDING)).await?)
    }

    /// Refuses if it is no longer `from`.
    pub async fn change_standing(
        &self,
        from: &Standing,
        to: &Standing,
        deed: Option<&Deed>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let update = Sql::new("UPDATE ledger SET standing = $1 WHERE coalesce(standing, '') = $2");
        if transaction
            .execute(update.bind(to.stored()).bind(from.stored().unwrap_or_default()))
            .await?
            == 0
        {
            let why = "another command has just changed the ledger's standing; see `didsend ledger status`";
            return Err(LedgerError::Refused(why.into()));
        }
        transaction.log(deed).await?;
        transaction.commit().await
    }

    /// A time at which the ledger was still being written.
    pub async fn last_intake(&self) -> Result<Option<Time>> {
        let sql = Sql::new("SELECT created_at FROM notifications ORDER BY seq DESC LIMIT 1");
        self.all(sql).await?.first().map(|row| row.time(0)).transpose()
    }
}

impl Transaction<'_> {
    pub(super) async fn standing(&mut self) -> Result<Standing> {
        Standing::read(&self.all(Sql::new(STANDING)).await?)
    }
}
