//! Tests what the config claims of a vendor, on the vendor itself. Its message is in no ledger.

use std::time::Duration;

use futures_util::future::OptionFuture;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::{
    engine::Line,
    ledger::Ledger,
    model::{
        CallReport, Conclusion, Facts, Listed, Listing, Message, Namespace, NotificationId,
        Priority, Purpose, Record, Seq, Tenant, Time, Verdict, spell_duration,
    },
    ops::notifications::explain,
    providers::Question,
};

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    #[strum(to_string = "A send is accepted")]
    Send,
    #[strum(to_string = "An unknown reference reads as absent")]
    Absence,
    #[strum(to_string = "A repeated key sends nothing more")]
    Key,
    #[strum(to_string = "The lookup finds a send")]
    Lookup,
    #[strum(to_string = "A callback arrives")]
    Callback,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Holds,
    Unclear,
    Fails,
}

#[derive(Serialize)]
pub struct Tested {
    pub claim: Claim,
    pub result: Outcome,
    pub detail: String,
    /// Since the send's reply.
    pub after_ms: Option<u128>,
}

impl Claim {
    fn is(self, result: Outcome, detail: impl Into<String>) -> Tested {
        Tested { claim: self, result, detail: detail.into(), after_ms: None }
    }

    fn after(self, result: Outcome, delay: Duration, detail: &str) -> Tested {
        let detail = format!("after {}{detail}", spell_duration(delay));
        Tested { after_ms: Some(delay.as_millis()), ..self.is(result, detail) }
    }
}

pub struct Probe<'a> {
    pub line: Line,
    pub message: Message,
    /// Where a running gateway keeps the callback, which matches no notification.
    pub ledger: Option<&'a Ledger>,
    /// How long the lookup and the callback may take.
    pub patience: Duration,
}

/// A message that the vendor has accepted.
struct Sent {
    record: Record,
    began: Time,
    replied: Instant,
    message_id: Option<String>,
}

impl Probe<'_> {
    pub async fn run(&self) -> anyhow::Result<Vec<Tested>> {
        let policy = &self.line.vendor.policy;
        let (record, began) = (self.record()?, now());
        let (report, reply) = self.call(&record).await;
        if report.verdict != Verdict::Sent {
            return Ok(vec![Claim::Send.is(Outcome::Fails, spell_call(&report, reply))]);
        }
        let named =
            report.message_id.as_ref().map_or("with no message ID".into(), |id| format!("as {id}"));
        let mut tested =
            vec![Claim::Send.is(Outcome::Holds, format!("{named}, under our key {}", record.key))];
        let sent = Sent { record, began, replied: Instant::now(), message_id: report.message_id };
        if policy.terms.key_window().is_some() {
            tested.push(self.repeat(&sent).await);
        }
        let lookup = OptionFuture::from(policy.lookup.as_ref().map(|_| self.find(&sent)));
        let callback = OptionFuture::from(policy.calls_back.then(|| self.await_callback(&sent)));
        let (lookup, callback) = tokio::join!(lookup, callback);
        tested.extend(lookup);
        // Last, so that a lookup which ignores its filter has something to list wrongly.
        if policy.lookup.is_some() {
            tested.push(self.absence(began).await?);
        }
        tested.extend(callback);
        Ok(tested)
    }

    async fn repeat(&self, sent: &Sent) -> Tested {
        let (report, reply) = self.call(&sent.record).await;
        match (&sent.message_id, &report.message_id) {
            _ if report.verdict != Verdict::Sent => {
                let why = "; unless a repeat gets the first answer again, it settles nothing";
                Claim::Key.is(Outcome::Unclear, spell_call(&report, reply) + why)
            }
            (Some(first), Some(second)) if first == second => {
                Claim::Key.is(Outcome::Holds, "the repeat got the same message ID")
            }
            (Some(_), Some(second)) => Claim::Key.is(
                Outcome::Fails,
                format!(
                    "the repeat became a second message, {second}; remove `idempotency` from the \
                     config"
                ),
            ),
            _ => Claim::Key.is(
                Outcome::Unclear,
                "the replies name no message; check that the recipient got only one",
            ),
        }
    }

    async fn find(&self, sent: &Sent) -> Tested {
        let policy = &self.line.vendor.policy;
        let mut last = String::new();
        let found = self.poll(sent, async || {
            let (listing, reply) = self.list(&sent.record, sent.began).await;
            last = spell_listing(&listing, reply);
            listing.is_ok_and(|listed| listed.iter().any(Listed::is_accepted)).then_some(())
        });
        let limit = policy.lookup.as_ref().map_or(policy.settle, |it| it.settle_unwitnessed);
        match found.await {
            // A slow poll is not the vendor's fault, so only a look that missed it counts.
            Some((_, delay, missed)) if missed > limit => Claim::Lookup.after(
                Outcome::Fails,
                delay,
                ", which is longer than `settle_unwitnessed`; raise that",
            ),
            Some((_, delay, _)) => Claim::Lookup.after(Outcome::Holds, delay, ""),
            None if last == NOT_LISTED && self.patience < limit => Claim::Lookup.is(
                Outcome::Unclear,
                format!(
                    "not within {}; the config allows {}, so try a longer --wait",
                    spell_duration(self.patience),
                    spell_duration(limit)
                ),
            ),
            None => Claim::Lookup.is(
                Outcome::Fails,
                format!("not within {}: {last}", spell_duration(self.patience)),
            ),
        }
    }

    async fn absence(&self, began: Time) -> anyhow::Result<Tested> {
        let (listing, reply) = self.list(&self.record()?, began).await;
        Ok(match &listing {
            Ok(listed) if listed.is_empty() => Claim::Absence.is(Outcome::Holds, NOT_LISTED),
            _ => Claim::Absence.is(Outcome::Fails, spell_listing(&listing, reply)),
        })
    }

    async fn await_callback(&self, sent: &Sent) -> Tested {
        let Some(ledger) = self.ledger else {
            return Claim::Callback.is(
                Outcome::Unclear,
                "there is no ledger to find it in; run `didsend serve`, and probe again",
            );
        };
        let (vendor, id) = (&sent.record.vendor, sent.message_id.as_deref());
        match self
            .poll(sent, async || ledger.kept_callback(vendor, sent.record.key, id).await.ok()?)
            .await
        {
            Some((callback, delay, _)) if callback.key.is_some() => Claim::Callback.after(
                Outcome::Holds,
                delay,
                &format!(", with the status {}", callback.status),
            ),
            Some((_, delay, _)) if self.line.vendor.callback_has_key => Claim::Callback.after(
                Outcome::Fails,
                delay,
                ", but without our key; check `callback.reference`",
            ),
            Some((_, delay, _)) => Claim::Callback.after(
                Outcome::Holds,
                delay,
                ", but without our key, so it cannot settle a lost reply",
            ),
            None => Claim::Callback.is(
                Outcome::Fails,
                format!(
                    "none within {}; check that `didsend serve` is running, that its log shows no \
                     refused callback, and that the vendor has the URL in `didsend vendor list`",
                    spell_duration(self.patience)
                ),
            ),
        }
    }

    /// Returns what was found and when, and when the last try that missed it began.
    async fn poll<T>(
        &self,
        sent: &Sent,
        mut check: impl AsyncFnMut() -> Option<T>,
    ) -> Option<(T, Duration, Duration)> {
        let mut missed = Duration::ZERO;
        loop {
            let began = sent.replied.elapsed();
            match check().await {
                Some(found) => return Some((found, sent.replied.elapsed(), missed)),
                None if began >= self.patience => return None,
                None => missed = began,
            }
            let gap = (began / 4).clamp(Duration::from_millis(250), Duration::from_secs(10));
            sleep(gap.min(self.patience.saturating_sub(began))).await;
        }
    }

    async fn call(&self, record: &Record) -> (CallReport, Option<String>) {
        let vendor = &self.line.vendor;
        let fixed = vendor.adapter.compose(record, &self.message);
        self.line.send(record, &self.message, fixed, Instant::now() + vendor.policy.timeout).await
    }

    async fn list(&self, record: &Record, began: Time) -> (Listing, Option<String>) {
        let (key, message, now) = (record.key, &self.message, now());
        let (look, reply) = self
            .line
            .list(
                &Question {
                    key,
                    message,
                    message_id: None,
                    period: (began, now),
                    now,
                    counts_all: false,
                },
                None,
            )
            .await;
        (look.listing, reply)
    }

    /// With a key that no one has used.
    fn record(&self) -> anyhow::Result<Record> {
        let name = format!("probe-{}", uuid::Uuid::new_v4());
        let id: NotificationId = name.parse().map_err(anyhow::Error::msg)?;
        Ok(Record {
            seq: Seq(0),
            key: Namespace::named("probe").key(&Tenant::default(), &id),
            tenant: Tenant::default(),
            id,
            vendor: self.line.vendor.name.clone(),
            route: None,
            created_at: now(),
            send_at: None,
            expires_at: None,
            priority: Priority::default(),
            purpose: Purpose::default(),
            facts: Facts::default(),
        })
    }
}

const NOT_LISTED: &str = "nothing is listed";

fn now() -> Time {
    std::time::SystemTime::now().into()
}

fn spell_call(report: &CallReport, reply: Option<String>) -> String {
    let status = report.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
    format!("the call {}{status}{}", explain::fate(report.verdict), quote(reply))
}

fn spell_listing(listing: &Listing, reply: Option<String>) -> String {
    match listing {
        Ok(listed) if listed.is_empty() => NOT_LISTED.into(),
        Ok(_) => format!("the lookup lists a record{}", quote(reply)),
        Err(fault) => format!("{}{}", explain::answer(Conclusion::Failed(*fault)), quote(reply)),
    }
}

fn quote(reply: Option<String>) -> String {
    reply.map(|reply| format!(": {}", crate::providers::storable(&reply, 300))).unwrap_or_default()
}
