//! `[operators.NAME]`, `[replay]` and `[retention]`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;

use super::tenant::Tenants;
use crate::{
    formats::{
        config_values::{PerTime, Span, Text},
        diagnostic::Remark,
    },
    model::{OperatorName, Rate, VendorName, spell_duration},
    providers::Vendor,
};

pub type Operators = BTreeMap<OperatorName, Operator>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// A tenant's own application, known by an API key.
    #[serde(skip)]
    Producer,
    Viewer,
    Operator,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    pub token: Text,
    pub role: Role,
}

pub struct Replays {
    pub rate: Rate,
    pub need_approval: bool,
}

#[derive(Default)]
pub struct Retention {
    pub personal_data: Option<Duration>,
    pub records: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplaySection {
    rate: Option<PerTime>,
    approval: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetentionSection {
    personal_data: Option<Span>,
    records: Option<Span>,
}

pub fn check(
    operators: &Operators,
    tenants: &Tenants,
    warnings: &mut Vec<Remark>,
) -> Result<(), Remark> {
    let mut taken: Vec<_> = tenants.values().flat_map(|tenant| &tenant.api_keys).collect();
    if taken.is_empty() && !operators.is_empty() {
        let text = "with no API keys, anyone on this machine can still read, send and cancel; give a tenant `api_keys`";
        warnings.push(Remark::new("operators", text));
    }
    for (name, Operator { token: Text(token), .. }) in operators {
        let refuse = |text| Err(Remark::new(format!("operators.{name}.token"), text));
        if token.is_empty() || !token.bytes().all(|it| it.is_ascii_graphic()) {
            return refuse("must be printable ASCII with no spaces; try `openssl rand -hex 32`");
        }
        if taken.contains(&token) {
            return refuse("is someone else's token or API key too; give each their own");
        }
        taken.push(token);
    }
    Ok(())
}

impl ReplaySection {
    pub fn check(
        self,
        operators: &Operators,
        warnings: &mut Vec<Remark>,
    ) -> Result<Replays, Remark> {
        let need_approval = self.approval.unwrap_or(!operators.is_empty());
        match operators.values().filter(|it| it.role == Role::Operator).count() {
            0 if self.approval == Some(true) => {
                return Err(Remark::new(
                    "replay.approval",
                    "no one could approve; add [operators.NAME] with role = \"operator\"",
                ));
            }
            0 | 1 if need_approval => {
                warnings.push(Remark::new("replay.approval", "a replay needs a second operator, and there is none; add one, or set this to false"));
            }
            _ => {}
        }
        let usual = Rate { count: 10, per: Duration::from_secs(1) };
        Ok(Replays { rate: self.rate.map_or(usual, |rate| rate.0), need_approval })
    }
}

impl RetentionSection {
    pub fn check(self, vendors: &BTreeMap<VendorName, Arc<Vendor>>) -> Result<Retention, Remark> {
        let (personal_data, records) =
            (self.personal_data.map(|it| it.0), self.records.map(|it| it.0));
        // An ID that came again after its removal would meet its old self at the vendor.
        let memories = vendors.iter().flat_map(|(name, vendor)| {
            let retention = vendor.policy.lookup.as_ref().map(|lookup| lookup.retention);
            [
                (retention, format!("the lookup's retention at `{name}`")),
                (vendor.policy.terms.key_window(), format!("the key's window at `{name}`")),
            ]
        });
        match memories.chain([(personal_data, "`personal_data`".into())]).max() {
            Some((Some(longest), what)) if records.is_some_and(|records| records < longest) => {
                Err(Remark::new(
                    "retention.records",
                    format!("must be at least {}, which is {what}", spell_duration(longest)),
                ))
            }
            _ => Ok(Retention { personal_data, records }),
        }
    }
}
