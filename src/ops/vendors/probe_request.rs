//! The parameters of `didsend vendor probe`, and the test message that they make.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::probe::{CapabilityCheck, CheckResult, VendorProbe};
use crate::{
    config::{Config, one_of},
    engine::VendorClient,
    intake,
    ledger::{AuditEntry, Ledger, ResourceKind},
    model::{Message, VendorName, mask_recipient},
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::{EndpointSpec, Operation},
        parameters::DurationParam,
        principal::OPERATORS,
    },
    providers::{RealNetwork, VendorConfig},
};

const DEFAULT_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// The vendor's name in the config
    #[arg(value_name = "NAME")]
    vendor: VendorName,
    /// The recipient. Use an address or number of your own
    #[arg(long, value_name = "ADDRESS")]
    to: String,
    /// The sender [default: the one in the vendor's config]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// The template to send, for a vendor that sends only templates
    #[arg(long, value_name = "ID")]
    vendor_template: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = str::parse::<Map<String, Value>>)]
    data: Option<Map<String, Value>>,
    /// How long to wait for the lookup and the callback [default: 2m]
    #[arg(long, value_name = "DURATION")]
    wait: Option<DurationParam>,
    /// Only say what would be sent
    #[arg(skip)]
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ProbeReport {
    pub vendor: VendorName,
    /// What the probe sends, in words.
    pub sends: String,
    /// Whether it waits for a lookup or a callback.
    pub waits: bool,
    /// Whether every check has passed. False in a dry run, which makes no check.
    pub ok: bool,
    pub claims: Vec<CapabilityCheck>,
}

impl Probe {
    pub fn as_dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    pub fn max_wait(&self) -> Duration {
        self.wait.as_ref().map_or(DEFAULT_WAIT, |wait| wait.0)
    }

    /// A running gateway receives the callback, so the probe looks for that in `ledger`.
    pub async fn send(&self, config: &Config, ledger: Option<&Ledger>) -> Result<ProbeReport> {
        let vendor = config.vendors.get(&self.vendor).ok_or_else(|| {
            let known = one_of(config.vendors.keys());
            OpError::NotFound(format!("there is no vendor `{}`; use one of {known}", self.vendor))
        })?;
        let message = self.message(vendor)?;
        let policy = &vendor.policy;
        let duplicate_risk = match policy.identity.key_window() {
            Some(_) => ", and a second one if the vendor ignores the idempotency key",
            None => "",
        };
        let mut claims = Vec::new();
        if !self.dry_run {
            let client = VendorClient::new(&RealNetwork, vendor.clone())?;
            claims =
                VendorProbe { client, message, ledger, max_wait: self.max_wait() }.run().await?;
        }
        Ok(ProbeReport {
            vendor: self.vendor.clone(),
            sends: format!(
                "This sends 1 real message to {} through `{}` at {}{duplicate_risk}.",
                self.to, self.vendor, policy.identity.origin
            ),
            waits: policy.lookup.is_some() || (policy.calls_back && ledger.is_some()),
            ok: claims.iter().map(|check| check.result).max() == Some(CheckResult::Holds),
            claims,
        })
    }

    /// An e-mail needs a subject and an SMS must not have one, so a subject is added only if the
    /// vendor's adapter asks for it.
    fn message(&self, vendor: &VendorConfig) -> Result<Message> {
        let Self { to, from, vendor_template, data, .. } = self;
        let body = vendor_template.is_none().then_some("This is a test message from didsend.");
        let build = |subject: Option<&str>| -> Result<_> {
            let json = json!({
                "id": "probe", "to": to, "from": from, "subject": subject, "body": body,
                "vendor_template": vendor_template, "data": data,
            });
            let parsed = intake::parse(json.to_string().as_bytes());
            let message = parsed.map_err(|why| OpError::Invalid(why.to_string()))?.message;
            Ok(vendor.check(&message).map(|()| message))
        };
        let message = match build(None)? {
            Err(unsupported) if unsupported.field == "subject" => {
                build(Some("A test from didsend"))?
            }
            message => message,
        };
        message.map_err(|unsupported| {
            OpError::Invalid(match unsupported.field.as_str() {
                "body" => format!(
                    "`{}` takes no free text; pass --vendor-template, and --data if it has values",
                    vendor.name
                ),
                field => format!("`{field}` {}", unsupported.reason),
            })
        })
    }
}

impl Operation for Probe {
    type Output = ProbeReport;
    /// The probe records no verdict, so nothing is lost if it stops half-way.
    const IS_ABORTABLE: bool = true;

    fn endpoint() -> EndpointSpec {
        let summary = "Send a real message, to test that the vendor does what the config says";
        EndpointSpec::post("/v1/vendors/{vendor}/probe", summary, OPERATORS)
    }

    async fn run(self, ops: &Ops) -> Result<ProbeReport> {
        ops.require_all_tenants("a probe")?;
        // A request that is refused leaves no audit entry.
        let plan = self.as_dry_run().send(&ops.config, Some(&ops.ledger)).await?;
        if self.dry_run {
            return Ok(plan);
        }
        let audit_entry = AuditEntry {
            id: Some(self.vendor.to_string()),
            detail: Some(format!("to {}", mask_recipient(&self.to))),
            ..ops.audit_entry("probe", ResourceKind::Vendor, None)?
        };
        ops.ledger.append_audit_entry(&audit_entry).await?;
        self.send(&ops.config, Some(&ops.ledger)).await
    }
}
