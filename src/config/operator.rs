//! `[operators.NAME]` and `[replay]`: who may inspect and change notifications, and whether a
//! replay needs a second operator's approval.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use super::tenant::Tenants;
use crate::{
    formats::{
        config_values::{RateValue, Text},
        diagnostic::Diagnostic,
    },
    model::{OperatorName, Rate},
};

const DEFAULT_REPLAY_RATE: Rate = Rate { count: 10, per: Duration::from_secs(1) };

pub type Operators = BTreeMap<OperatorName, Operator>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// A tenant's own application, which presents an API key. No operator can be given this role.
    #[serde(skip)]
    Producer,
    /// May only read.
    Viewer,
    /// May read and make changes.
    Operator,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    pub token: Text,
    pub role: Role,
}

pub struct ReplaySettings {
    /// How fast replays may start, across all gateways.
    pub rate: Rate,
    /// Whether a second operator must approve each replay.
    pub need_approval: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplaySection {
    rate: Option<RateValue>,
    approval: Option<bool>,
}

/// Checks that each token can be sent in a header, and is no one else's token or API key.
pub fn check(
    operators: &Operators,
    tenants: &Tenants,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    let mut credentials: Vec<_> = tenants.values().flat_map(|tenant| &tenant.api_keys).collect();
    if credentials.is_empty() && !operators.is_empty() {
        let text = "operator tokens do not protect the API until a tenant has API keys, so anyone \
                    on this machine can still read, send and cancel; give a tenant `api_keys`";
        warnings.push(Diagnostic::new("operators", text));
    }
    for (name, Operator { token: Text(token), .. }) in operators {
        let refuse = |text| Err(Diagnostic::new(format!("operators.{name}.token"), text));
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return refuse("must be printable ASCII with no spaces; try `openssl rand -hex 32`");
        }
        if credentials.contains(&token) {
            return refuse("is someone else's token or API key too; give each their own");
        }
        credentials.push(token);
    }
    Ok(())
}

impl ReplaySection {
    pub fn check(
        self,
        operators: &Operators,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<ReplaySettings, Diagnostic> {
        let need_approval = self.approval.unwrap_or(!operators.is_empty());
        let approvers = operators.values().filter(|operator| operator.role == Role::Operator);
        match approvers.count() {
            0 if self.approval == Some(true) => {
                return Err(Diagnostic::new(
                    "replay.approval",
                    "no one could approve; add [operators.NAME] with role = \"operator\"",
                ));
            }
            0 | 1 if need_approval => {
                let text = "a replay needs a second operator, and there is none; add one, or set this to false";
                warnings.push(Diagnostic::new("replay.approval", text));
            }
            _ => {}
        }
        Ok(ReplaySettings {
            rate: self.rate.map_or(DEFAULT_REPLAY_RATE, |rate| rate.0),
            need_approval,
        })
    }
}
