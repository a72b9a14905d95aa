//! Adds one address to a tenant's suppression list, or removes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{AuditEntry, Publish, ResourceKind, Suppression, SuppressionFilter},
    model::{
        ListName, Mailbox, SuppressionReason, Tenant, clean_recipient, lacks_country_code,
        mask_recipient,
    },
    ops::{
        EndpointSpec, OpError, Operation, Ops, Result, parameters::parse_enum,
        principal::PRODUCERS_AND_OPERATORS, resource::MAX_PAGE_SIZE,
    },
};

const ADDRESS_LIMIT: usize = 512;
pub(super) const NO_COUNTRY_CODE: &str = "A number with no country code stops only the messages to \
    those same digits. Write it with its +, or set `default_region`.";

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AddSuppression {
    /// The e-mail address or phone number
    pub address: String,
    /// hard_bounce, complaint, opt_out, unsubscribe or manual [default: manual]
    #[arg(long, value_parser = parse_enum::<SuppressionReason>)]
    pub reason: Option<SuppressionReason>,
    /// Stop only this mailing list [default: every message]
    #[arg(long, value_name = "NAME")]
    pub list: Option<ListName>,
    /// The reason. The log keeps this note permanently, so leave out personal data
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct RemoveSuppression {
    /// The e-mail address or phone number
    pub address: String,
    /// Remove the entry for this mailing list [default: the entry that stops every message]
    #[arg(long, value_name = "NAME")]
    pub list: Option<ListName>,
    /// The reason. The log keeps this note permanently, so leave out personal data
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SuppressionChange {
    /// What was done, in words.
    pub result: String,
    /// The address's entries as they are now.
    pub entries: Vec<Suppression>,
}

impl Operation for AddSuppression {
    type Output = SuppressionChange;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/suppressions",
            "Stop messages to an address",
            PRODUCERS_AND_OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<SuppressionChange> {
        let tenant = ops.only_tenant()?;
        check_address(&self.address)?;
        let audit_entry =
            audit_entry(ops, "suppress", &self.address, self.list.as_ref(), self.note.as_ref())?;
        let entry = Suppression {
            list: self.list.clone(),
            added_by: Some(ops.actor().0),
            note: self.note,
            ..ops.ledger.new_suppression(
                tenant,
                &self.address,
                self.reason.unwrap_or(SuppressionReason::Manual),
            )
        };
        let added =
            ops.ledger.add_suppressions(vec![entry], Publish::Yes, Some(&audit_entry)).await?;
        let mut result = match (added.is_empty(), &self.list) {
            (true, _) => "It was suppressed already, so nothing was changed.".to_owned(),
            (false, Some(list)) => format!("The address gets no more messages of the list `{list}`."),
            (false, None) => {
                "The address is suppressed. It gets no more messages, not even receipts or login codes.".to_owned()
            }
        };
        if lacks_country_code(&self.address, ops.config.policies.default_region) {
            result += &format!(" {NO_COUNTRY_CODE}");
        }
        // It may be a device token, so it is not refused.
        if !self.address.contains('@') && self.address.contains(char::is_alphabetic) {
            result += " It is neither an e-mail address nor a phone number, so check that you typed it correctly.";
        }
        Ok(SuppressionChange { result, entries: entries_of(ops, tenant, &self.address).await? })
    }
}

impl Operation for RemoveSuppression {
    type Output = SuppressionChange;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/suppressions/remove",
            "Allow messages to an address again",
            PRODUCERS_AND_OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<SuppressionChange> {
        let tenant = ops.only_tenant()?;
        let audit_entry =
            audit_entry(ops, "unsuppress", &self.address, self.list.as_ref(), self.note.as_ref())?;
        let list = self.list.as_ref().map(ListName::to_lowercase);
        let (removed, entries): (Vec<_>, Vec<_>) = entries_of(ops, tenant, &self.address)
            .await?
            .into_iter()
            .partition(|entry| entry.list == list);
        let scopes = entries.iter().map(|entry| {
            entry.list.as_ref().map_or("every message".into(), |list| format!("the list `{list}`"))
        });
        let others = match scopes.collect::<Vec<_>>().join(" and for ") {
            scopes if scopes.is_empty() => scopes,
            scopes => format!(" It is still suppressed for {scopes}."),
        };
        if removed.is_empty() {
            let advice = if others.is_empty() {
                " Give a number with its country code."
            } else {
                " To remove the entry for one mailing list, name it with `list`."
            };
            return Err(OpError::NotFound(format!(
                "that address has no such entry.{others}{advice}"
            )));
        }
        ops.ledger.remove_suppressions(&removed, Some(&audit_entry)).await?;
        let result = format!(
            "The entry was removed. Notifications that it has stopped stay SKIPPED.{others}"
        );
        Ok(SuppressionChange { result, entries })
    }
}

/// Any recipient can be suppressed, a device token included. Only what cannot be one is refused.
fn check_address(address: &str) -> Result<()> {
    let address = clean_recipient(address.trim());
    let is_broken_mail = address.contains('@') && Mailbox::parse(&address).is_none();
    if address.is_empty()
        || address.len() > ADDRESS_LIMIT
        || address.contains(char::is_control)
        || address.contains('*')
        || is_broken_mail
    {
        return Err(OpError::Invalid(
            "`address` must be one whole e-mail address or phone number, with no `*`".into(),
        ));
    }
    Ok(())
}

fn audit_entry(
    ops: &Ops,
    action: &str,
    address: &str,
    list: Option<&ListName>,
    note: Option<&String>,
) -> Result<AuditEntry> {
    Ok(AuditEntry {
        tenant: Some(ops.only_tenant()?.clone()),
        id: Some(mask_recipient(address)),
        detail: list.map(|list| format!("for the list {list}")),
        ..ops.audit_entry(action, ResourceKind::Recipient, note)?
    })
}

async fn entries_of(ops: &Ops, tenant: &Tenant, address: &str) -> Result<Vec<Suppression>> {
    let hashes = ops.ledger.suppression_hashes([tenant], address);
    let filter = SuppressionFilter { hashes: Some(hashes), ..SuppressionFilter::default() };
    Ok(ops.ledger.list_suppressions(&filter, None, MAX_PAGE_SIZE).await?.items)
}
