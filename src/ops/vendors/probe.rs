//! `didsend vendor probe`: sends a real message, to test that the vendor can do what the config
//! says. The message is not recorded in any ledger.

use std::{borrow::Cow, time::Duration};

use futures_util::future::OptionFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    engine::VendorClient,
    ledger::Ledger,
    model::{
        CallReport, DeliveryState, LookupConclusion, LookupResult, Message, Namespace,
        NotificationId, OrderingKey, Priority, Record, Seq, Tenant, Time, VendorRecord, Verdict,
        format_duration,
    },
    ops::notifications::explain,
    providers::{LookupQuery, storable_text},
};

/// Something that the config says the vendor can do.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    #[strum(to_string = "The vendor accepts a message")]
    Send,
    #[strum(to_string = "The lookup finds nothing for an unused key")]
    Absence,
    #[strum(to_string = "A repeated call sends no second message")]
    Key,
    #[strum(to_string = "The lookup finds the message")]
    Lookup,
    #[strum(to_string = "A callback arrives")]
    Callback,
}

/// The variants are in order from best to worst.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckResult {
    Holds,
    Unclear,
    Fails,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CapabilityCheck {
    #[serde(rename = "claim")]
    pub capability: Capability,
    pub result: CheckResult,
    pub detail: String,
    /// How long after the send's reply the lookup or callback showed the message.
    pub after_ms: Option<u128>,
}

impl Capability {
    fn is(self, result: CheckResult, detail: impl Into<String>) -> CapabilityCheck {
        CapabilityCheck { capability: self, result, detail: detail.into(), after_ms: None }
    }

    fn after(self, result: CheckResult, delay: Duration, detail: &str) -> CapabilityCheck {
        let detail = format!("after {}{detail}", format_duration(delay));
        CapabilityCheck { after_ms: Some(delay.as_millis()), ..self.is(result, detail) }
    }
}

pub struct VendorProbe<'a> {
    pub client: VendorClient,
    pub message: Message,
    /// The probe's callback matches no notification, so a running gateway stores it in this ledger.
    pub ledger: Option<&'a Ledger>,
    /// How long the lookup and the callback may take.
    pub max_wait: Duration,
}

/// A message that the vendor has accepted.
struct SentMessage {
    record: Record,
    began: Time,
    replied: Instant,
    message_id: Option<String>,
}

impl VendorProbe<'_> {
    pub async fn run(&self) -> anyhow::Result<Vec<CapabilityCheck>> {
        let policy = &self.client.config.policy;
        let record = self.new_record()?;
        let began = now();
        let (report, reply) = self.call(&record).await;
        if report.verdict != Verdict::Sent {
            return Ok(vec![
                Capability::Send.is(CheckResult::Fails, describe_call(&report, reply)),
            ]);
        }
        let named =
            report.message_id.as_ref().map_or("with no message ID".into(), |id| format!("as {id}"));
        let mut checks =
            vec![Capability::Send.is(
                CheckResult::Holds,
                format!("{named}, with the idempotency key {}", record.key),
            )];
        let sent =
            SentMessage { record, began, replied: Instant::now(), message_id: report.message_id };
        if policy.identity.key_window().is_some() {
            checks.push(self.check_key(&sent).await);
        }
        let lookup = OptionFuture::from(policy.lookup.as_ref().map(|_| self.check_lookup(&sent)));
        let callback = OptionFuture::from(policy.calls_back.then(|| self.check_callback(&sent)));
        let (lookup, callback) = tokio::join!(lookup, callback);
        checks.extend(lookup);
        // Absence is checked after the send is listed. A lookup that ignores its filter then has a
        // message to list wrongly, and is caught.
        if policy.lookup.is_some() {
            checks.push(self.check_absence(began).await?);
        }
        checks.extend(callback);
        Ok(checks)
    }

    async fn check_key(&self, sent: &SentMessage) -> CapabilityCheck {
        let (report, reply) = self.call(&sent.record).await;
        if report.verdict != Verdict::Sent {
            let why = ". An idempotency key can resolve a lost reply only if a repeat gets the \
                       same answer as the first call";
            return Capability::Key.is(CheckResult::Unclear, describe_call(&report, reply) + why);
        }
        match (&sent.message_id, &report.message_id) {
            (Some(first), Some(second)) if first == second => {
                Capability::Key.is(CheckResult::Holds, "the repeat got the same message ID")
            }
            (Some(_), Some(second)) => Capability::Key.is(
                CheckResult::Fails,
                format!(
                    "the repeat became a second message, {second}; remove `idempotency` from the \
                     config"
                ),
            ),
            _ => Capability::Key.is(
                CheckResult::Unclear,
                "the replies have no message ID; check that the recipient got only one message",
            ),
        }
    }

    async fn check_lookup(&self, sent: &SentMessage) -> CapabilityCheck {
        let policy = &self.client.config.policy;
        let last_answer = watch::Sender::new(String::new());
        // One lookup may take two requests.
        let found = self.poll(sent, policy.lookup_interval() * 2, || async {
            let (result, reply) = self.look_up(&sent.record, sent.began).await;
            last_answer.send_replace(describe_lookup(&result, reply));
            result.ok()?.into_iter().find(VendorRecord::is_accepted)
        });
        let limit =
            policy.lookup.as_ref().map_or(policy.settle, |lookup| lookup.settle_without_canary);
        let found = found.await;
        let last_answer = last_answer.borrow().clone();
        match found {
            // A slow poll is not the vendor's fault, so the limit applies to the last lookup that
            // missed the message.
            Some((_, delay, last_miss)) if last_miss > limit => Capability::Lookup.after(
                CheckResult::Fails,
                delay,
                ", which is longer than the config says that the lookup can lag; raise \
                 `lookup.settle_unwitnessed`",
            ),
            Some((_, delay, _)) => Capability::Lookup.after(CheckResult::Holds, delay, ""),
            None if last_answer == NOT_LISTED && self.max_wait < limit => Capability::Lookup.is(
                CheckResult::Unclear,
                format!(
                    "not within {}; the config lets the lookup lag by {}, so try a longer --wait",
                    format_duration(self.max_wait),
                    format_duration(limit)
                ),
            ),
            None => Capability::Lookup.is(
                CheckResult::Fails,
                format!("not within {}: {last_answer}", format_duration(self.max_wait)),
            ),
        }
    }

    async fn check_absence(&self, began: Time) -> anyhow::Result<CapabilityCheck> {
        let (result, reply) = self.look_up(&self.new_record()?, began).await;
        Ok(match &result {
            Ok(records) if records.is_empty() => {
                Capability::Absence.is(CheckResult::Holds, NOT_LISTED)
            }
            _ => Capability::Absence.is(CheckResult::Fails, describe_lookup(&result, reply)),
        })
    }

    async fn check_callback(&self, sent: &SentMessage) -> CapabilityCheck {
        let Some(ledger) = self.ledger else {
            return Capability::Callback.is(
                CheckResult::Unclear,
                "there is no ledger to record the callback in; run `didsend serve`, and probe \
                 again",
            );
        };
        let vendor = &sent.record.vendor;
        let id = sent.message_id.as_deref();
        let find =
            || async { ledger.find_unmatched_callback(vendor, sent.record.key, id).await.ok()? };
        match self.poll(sent, Duration::ZERO, find).await {
            Some((callback, delay, _)) if callback.key.is_some() => Capability::Callback.after(
                CheckResult::Holds,
                delay,
                &format!(", with the status {}", callback.status),
            ),
            Some((_, delay, _)) if self.client.config.callback_has_key => Capability::Callback
                .after(
                    CheckResult::Fails,
                    delay,
                    ", but without the idempotency key; check `callback.reference`",
                ),
            Some((_, delay, _)) => Capability::Callback.after(
                CheckResult::Holds,
                delay,
                ", but without the idempotency key, so it cannot resolve a lost reply",
            ),
            None => Capability::Callback.is(
                CheckResult::Fails,
                format!(
                    "none within {}; check that `didsend serve` is running, that its log shows no \
                     refused callback, and that the vendor has the URL in `didsend vendor list`",
                    format_duration(self.max_wait)
                ),
            ),
        }
    }

    /// Tries until something is found or `max_wait` has passed. Returns what was found, when it was
    /// found, and when the last failed try began. Both times count from the send's reply.
    async fn poll<T, F: Future<Output = Option<T>>>(
        &self,
        sent: &SentMessage,
        least_interval: Duration,
        check: impl Fn() -> F,
    ) -> Option<(T, Duration, Duration)> {
        let mut last_miss = Duration::ZERO;
        loop {
            let began = sent.replied.elapsed();
            match check().await {
                Some(found) => return Some((found, sent.replied.elapsed(), last_miss)),
                None if began >= self.max_wait => return None,
                None => last_miss = began,
            }
            let interval = (began / 4).clamp(Duration::from_millis(250), Duration::from_secs(10));
            sleep(interval.min(self.max_wait.saturating_sub(began)).max(least_interval)).await;
        }
    }

    async fn call(&self, record: &Record) -> (CallReport, Option<String>) {
        let vendor = &self.client.config;
        let request = vendor.adapter.render(record, &self.message);
        self.client
            .send(record, &self.message, request, Instant::now() + vendor.policy.timeout)
            .await
    }

    /// Searches by key, as the reconciler would after a lost reply.
    async fn look_up(&self, record: &Record, began: Time) -> (LookupResult, Option<String>) {
        let now = now();
        let query = LookupQuery {
            key: record.key,
            message: Cow::Borrowed(&self.message),
            message_id: None,
            period: (began, now),
            now,
            seeks_duplicates: false,
        };
        let (lookup, reply) = self.client.read_all_pages(&query, None).await;
        (lookup.result, reply)
    }

    /// A record with a key that has never been used.
    fn new_record(&self) -> anyhow::Result<Record> {
        let name = format!("probe-{}", uuid::Uuid::new_v4());
        let id: NotificationId = name.parse().map_err(anyhow::Error::msg)?;
        Ok(Record {
            seq: Seq(0),
            key: Namespace::named("probe").key(&Tenant::default(), &id),
            tenant: Tenant::default(),
            id,
            vendor: self.client.config.name.clone(),
            route: None,
            created_at: now(),
            send_at: None,
            expires_at: None,
            priority: Priority::default(),
            ordering_key: OrderingKey::default(),
            delivery_state: DeliveryState::default(),
        })
    }
}

const NOT_LISTED: &str = "nothing is listed";

fn now() -> Time {
    std::time::SystemTime::now().into()
}

fn describe_call(report: &CallReport, reply: Option<String>) -> String {
    let status = report.status.map(|status| format!(" (status {status})")).unwrap_or_default();
    format!(
        "the call {}{status}{}. A probe does not retry, so run it again if the fault may be \
         temporary. If the vendor is `didsend mock`, start it without --rough, which fails calls \
         on purpose",
        explain::describe_verdict(report.verdict),
        quote(reply)
    )
}

fn describe_lookup(result: &LookupResult, reply: Option<String>) -> String {
    match result {
        Ok(records) if records.is_empty() => NOT_LISTED.into(),
        Ok(_) => format!("the lookup lists a record{}", quote(reply)),
        Err(fault) => format!(
            "{}{}",
            explain::describe_conclusion(LookupConclusion::Failed(*fault)),
            quote(reply)
        ),
    }
}

fn quote(reply: Option<String>) -> String {
    reply.map(|reply| format!(": {}", storable_text(&reply, 300))).unwrap_or_default()
}
