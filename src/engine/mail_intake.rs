//! Connects an SMTP listener to the tenants' keys, to intake and to metrics.

use std::net::IpAddr;

use futures_util::future::BoxFuture;

use super::gateway::Gateway;
use crate::{
    intake::{self, IntakeOutcome, mail::MailError},
    model::{ReceivedMail, SourceName, SourceReceipt, Tenant},
    sources::{MailIntake, MailOutcome},
};

pub struct GatewayMailIntake<'a> {
    pub gateway: &'a Gateway,
    pub source: &'a SourceName,
}

impl MailIntake for GatewayMailIntake<'_> {
    fn anonymous_tenant(&self) -> Option<Tenant> {
        if self.gateway.config().needs_api_key() { None } else { Some(Tenant::default()) }
    }

    fn tenant_with_key(&self, tenant: &str, api_key: &str) -> Option<Tenant> {
        let tenant = tenant.parse().ok()?;
        if self.gateway.config().tenants.get(&tenant)?.has_api_key(api_key) {
            Some(tenant)
        } else {
            None
        }
    }

    fn is_login_limited<'a>(
        &'a self,
        client: IpAddr,
        right_key: Option<&'a str>,
    ) -> BoxFuture<'a, bool> {
        Box::pin(async move { self.gateway.login_limiter.check(client, right_key).await.is_err() })
    }

    fn submit<'a>(&'a self, tenant: &'a Tenant, mail: ReceivedMail) -> BoxFuture<'a, MailOutcome> {
        Box::pin(async move {
            let Gateway { ledger, metrics, .. } = self.gateway;
            let receipt = SourceReceipt {
                source: self.source.clone(),
                message_id: None,
                redelivered: false,
                delivery_count: None,
                received_at: ledger.now(),
            };
            let outcomes = match intake::mail::submit(
                &self.gateway.config(),
                ledger,
                tenant,
                mail,
                receipt,
            )
            .await
            {
                Ok(outcomes) => outcomes,
                Err(MailError::Rejected(rejection)) => {
                    let text = rejection.to_string();
                    tracing::warn!(
                        source = self.source.as_str(),
                        tenant = tenant.as_str(),
                        reason = <&str>::from(rejection.reason),
                        "a mail was refused; the SMTP reply says why"
                    );
                    metrics.count_submission(tenant, &IntakeOutcome::Rejected(rejection));
                    return MailOutcome::Rejected(text);
                }
                // The error may name the database, which is none of the client's business.
                Err(MailError::Ledger(error)) => {
                    tracing::warn!(source = self.source.as_str(), cause = %error, "a mail could not be stored");
                    return MailOutcome::TryLater("The ledger cannot be written".into());
                }
            };
            let mut reply =
                MailOutcome::Duplicate(outcomes.iter().map(|(id, _)| id.clone()).collect());
            for (_, outcome) in &outcomes {
                metrics.count_submission(tenant, outcome);
                reply = match (outcome, reply) {
                    (IntakeOutcome::Deferred(_, limit), _) => {
                        MailOutcome::TryLater(limit.to_string())
                    }
                    (IntakeOutcome::New(_), MailOutcome::Duplicate(ids)) => {
                        MailOutcome::Stored(ids)
                    }
                    (_, reply) => reply,
                };
            }
            reply
        })
    }
}
