//! Runs a source inside the gateway: connects the source driver to intake, the ledger and metrics.

use std::{any::Any, sync::Arc};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{gateway::Gateway, mail_intake::GatewayMailIntake, traces};
use crate::{
    intake::{self, IntakeItem, IntakeOutcome, Rejection},
    ledger::{ArchiveReason, BudgetShare, Change, LedgerError, PoisonMessage, WorkRequest},
    model::{Input, Notification, Seq, SourceName, SourceReceipt, Tenant, Time},
    providers::storable_text,
    sources::{
        ConfiguredSource, MailIntake, SourceContext, SourceMessage, SourceOutcome, SourceRejection,
        SourceStatus,
    },
};

// The most bytes that are stored of each text that comes from a source.
const MESSAGE_ID_LIMIT: usize = 255;
const ERROR_LIMIT: usize = 2048;
const TENANT_LIMIT: usize = 2048;
const SIGNATURE_LIMIT: usize = 4096;

/// Runs one source until `stop` is cancelled.
pub async fn run(
    gateway: Arc<Gateway>,
    source: ConfiguredSource,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let budget = gateway.source_budget.add_holder();
    let mail = GatewayMailIntake { gateway: &gateway, source: &source.name };
    let context = GatewayContext { gateway: &gateway, source: &source, mail, budget, stop };
    let running = source.config.run(&context, &gateway.config().sources);
    running.await;
    Ok(())
}

struct GatewayContext<'a> {
    gateway: &'a Gateway,
    source: &'a ConfiguredSource,
    mail: GatewayMailIntake<'a>,
    budget: BudgetShare,
    stop: CancellationToken,
}

impl SourceContext for GatewayContext<'_> {
    fn name(&self) -> &SourceName {
        &self.source.name
    }

    fn tenant(&self) -> &Tenant {
        &self.source.tenant
    }

    fn now(&self) -> Time {
        self.gateway.ledger.now()
    }

    fn budget(&self) -> &BudgetShare {
        &self.budget
    }

    fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    fn latest_config(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        let config = self.gateway.config();
        let source = config.sources.iter().find(|source| source.name == *self.name())?;
        Some(source.config.clone())
    }

    fn may_be_sensitive(&self, json: &[u8]) -> bool {
        intake::may_be_sensitive(&self.gateway.config(), self.tenant(), json)
    }

    fn mail_intake(&self) -> &dyn MailIntake {
        &self.mail
    }

    fn report_health(&self, status: SourceStatus, error: Option<String>) {
        self.gateway.source_health(self.name()).set(status, error, self.now());
    }

    fn submit<'a>(
        &'a self,
        messages: &'a [&'a SourceMessage],
    ) -> BoxFuture<'a, Result<Vec<SourceOutcome>, LedgerError>> {
        Box::pin(async move {
            let config = self.gateway.config();
            let tenant = self.tenant();
            let items: Vec<_> = messages.iter().map(|message| to_item(message, tenant)).collect();
            let outcomes = intake::submit(&config, &self.gateway.ledger, tenant, items).await?;
            // A rejection is counted when it is archived, and a deferred message will come again.
            for outcome in outcomes.iter().filter(|outcome| outcome.seq().is_some()) {
                self.gateway.metrics.count_submission(tenant, outcome);
            }
            Ok(outcomes.into_iter().map(to_source_outcome).collect())
        })
    }

    fn archive<'a>(
        &'a self,
        rejected: &'a [(&'a SourceMessage, &'a SourceRejection)],
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        Box::pin(async move {
            let signatures: Vec<_> =
                rejected.iter().map(|(message, _)| storable_signature(message)).collect();
            let remains: Vec<_> = rejected
                .iter()
                .map(|(SourceMessage { body, .. }, _)| {
                    self.may_be_sensitive(body).then(|| intake::without_content(body))
                })
                .collect();
            let mut poison = Vec::with_capacity(rejected.len());
            for (((message, rejection), signature), remains) in
                rejected.iter().zip(&signatures).zip(&remains)
            {
                let whole = to_poison(message, rejection, signature);
                poison.push(match remains {
                    // The error may quote the content, and the signature is a hash of it.
                    Some(raw) => PoisonMessage {
                        raw,
                        error: describe_without_quoting(rejection),
                        signature: &[None, None, None],
                        ..whole
                    },
                    None => whole,
                });
            }
            for entry in self.gateway.ledger.archive(self.name(), self.tenant(), &poison).await? {
                self.gateway.metrics.count_archived(&entry);
                let source = self.name().as_str();
                let reason = <&str>::from(entry.reason);
                let fix = format!("`didsend archive show {}` has the cause", entry.number);
                tracing::warn!(source, reason, "a message was archived; {fix}");
            }
            Ok(())
        })
    }

    fn record_failed_acks<'a>(
        &'a self,
        failed: &'a [(Seq, &'a SourceReceipt)],
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        let changes = failed
            .iter()
            .map(|(seq, receipt)| Change::new(*seq, Input::AckFailed(storable_receipt(receipt))));
        let request = WorkRequest { changes: changes.collect(), claim: None };
        Box::pin(async move { self.gateway.ledger.work(request).await.map(drop) })
    }
}

fn to_item(message: &SourceMessage, tenant: &Tenant) -> IntakeItem {
    IntakeItem {
        parsed: parse(message, tenant),
        rejection_unless_duplicate: message.rejection_unless_duplicate.as_ref().map(to_rejection),
        receipt: Some(storable_receipt(&message.receipt)),
    }
}

/// Parses the body, and compares it with what the source says about the message. A message for
/// another tenant is rejected for that reason, whatever else is wrong with it.
fn parse(message: &SourceMessage, tenant: &Tenant) -> Result<Notification, Rejection> {
    let parsed = match &message.rejection {
        Some(rejection) => Err(to_rejection(rejection)),
        None => intake::parse(&message.body),
    };
    let mut claimed_tenant = message.claimed_tenant.clone();
    // `tenant` is not a field of a notification, so only a rejected body can name one.
    if claimed_tenant.is_none() && parsed.is_err() {
        claimed_tenant = intake::partial_metadata(&message.body).claimed_tenant;
    }
    if claimed_tenant.is_some_and(|claimed| claimed != tenant.as_str()) {
        let text = format!("it is another tenant's; this source takes only those of `{tenant}`");
        return Err(Rejection::new(ArchiveReason::WrongTenant, text));
    }
    let mut notification = parsed?;
    traces::adopt_header(&mut notification, message.trace_parent.as_deref());
    if let Some(declared) = &message.declared_id
        && declared.id != notification.id.as_str()
    {
        return Err(Rejection::invalid("id", declared.mismatch_error));
    }
    Ok(notification)
}

fn to_rejection(from_source: &SourceRejection) -> Rejection {
    let mut rejection = Rejection::new(from_source.reason, from_source.text.as_str());
    rejection.id = from_source.id.clone();
    rejection
}

fn to_source_outcome(outcome: IntakeOutcome) -> SourceOutcome {
    match outcome {
        IntakeOutcome::New(record) => SourceOutcome::Stored(record.seq),
        IntakeOutcome::Duplicate(_, seq) => SourceOutcome::Stored(seq),
        IntakeOutcome::Deferred(_, backpressure) => SourceOutcome::Deferred(backpressure),
        IntakeOutcome::Rejected(rejection) => SourceOutcome::Rejected(SourceRejection {
            reason: rejection.reason,
            text: rejection.to_string(),
            field: rejection.field,
            id: rejection.id,
        }),
    }
}

fn to_poison<'a>(
    message: &'a SourceMessage,
    rejection: &SourceRejection,
    signature: &'a [Option<String>; 3],
) -> PoisonMessage<'a> {
    let declared_id = message.declared_id.as_ref().map(|declared| declared.id.as_str());
    let mut metadata = intake::partial_metadata(&message.body);
    if let Some(tenant) = &message.claimed_tenant {
        metadata.claimed_tenant = Some(storable_text(tenant, TENANT_LIMIT));
    }
    if metadata.event_id.is_none() {
        metadata.event_id = declared_id.map(str::to_owned);
    }
    PoisonMessage {
        raw: &message.body,
        outbox_id: declared_id,
        reason: rejection.reason,
        error: storable_text(&rejection.text, ERROR_LIMIT),
        metadata,
        signature,
    }
}

fn describe_without_quoting(rejection: &SourceRejection) -> String {
    let what = match &rejection.field {
        Some(field) => format!("`{}`", storable_text(field, MESSAGE_ID_LIMIT)),
        None => "the message".into(),
    };
    format!(
        "{what} was refused. It may be for a sensitive route, so the details and the content are not kept"
    )
}

fn storable_receipt(receipt: &SourceReceipt) -> SourceReceipt {
    SourceReceipt {
        source: receipt.source.clone(),
        message_id: receipt.message_id.as_ref().map(|id| storable_text(id, MESSAGE_ID_LIMIT)),
        ..*receipt
    }
}

fn storable_signature(message: &SourceMessage) -> [Option<String>; 3] {
    message.signature.each_ref().map(|value| Some(storable_text(value.as_ref()?, SIGNATURE_LIMIT)))
}
