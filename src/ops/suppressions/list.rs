//! Lists the entries of the suppression lists.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Role,
    ledger::{ResultPage, Suppression, SuppressionFilter},
    model::{ListName, SuppressionReason, mask_recipient},
    ops::{
        ANYONE, Ops, Result,
        parameters::{AgeFilter, parse_enum},
        resource::Listable,
    },
};

/// The filters of `didsend suppression list`.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Suppressions {
    /// For this address or number, even if it has been erased
    #[arg(long, value_name = "ADDRESS")]
    pub to: Option<String>,
    /// hard_bounce, complaint, opt_out, unsubscribe or manual
    #[arg(long, value_parser = parse_enum::<SuppressionReason>)]
    pub reason: Option<SuppressionReason>,
    /// Only the entries for this mailing list
    #[arg(long, value_name = "NAME")]
    pub list: Option<ListName>,
    /// The entry with this number, as in a `recipient.suppressed` event
    #[arg(long)]
    pub number: Option<i64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: AgeFilter,
}

impl Listable for Suppressions {
    const PATH: &str = "suppressions";
    const NOUN: &str = "suppression";
    const READ_ROLES: &[Role] = ANYONE;
    const EXPORT_COLUMNS: &str =
        "address reason since list tenant added_by note notification_id number";
    type Stored = Suppression;
    type Item = Suppression;

    async fn fetch_page(
        &self,
        ops: &Ops,
        cursor: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<Suppression>> {
        let (before, after) = self.age.bounds(ops.ledger.now());
        let hashes = match &self.to {
            Some(to) => Some(ops.ledger.suppression_hashes(&ops.tenants().await?, to)),
            None => None,
        };
        let filter = SuppressionFilter {
            tenant: ops.tenant.clone(),
            number: self.number,
            hashes,
            list: self.list.clone(),
            reason: self.reason,
            before,
            after,
        };
        Ok(ops.ledger.list_suppressions(&filter, cursor, limit).await?)
    }

    /// A viewer sees an address only by searching for it.
    fn to_item(&self, ops: &Ops, mut entry: Suppression) -> Suppression {
        if ops.principal.role == Role::Viewer && self.to.is_none() {
            entry.address = entry.address.as_deref().map(mask_recipient);
        }
        entry
    }
}
