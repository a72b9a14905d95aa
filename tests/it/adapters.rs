//! One suite for every adapter, judged by what its mock delivered.

use crate::rig::{adapter::*, *};

#[tokio::test]
async fn a_success_is_sent_once_under_the_vendors_own_id() {
    for adapter in adapters(&[]) {
        let rig = adapter.rig().await;
        let record = adapter.send(&rig, []).await.until_at_rest("n").await;

        let [delivered] = &*rig.mock.record().delivered else { panic!("not one message") };
        let id = (adapter.dialect != Dialect::Webhook).then_some(&delivered.id);
        assert_eq!(
            pick(&record, ["reason", "to", "idempotency_key", "vendor_message_id"]),
            json!(["accepted", delivered.to, delivered.reference, id])
        );
    }
}

#[tokio::test]
async fn a_refusal_of_the_message_is_final_and_keeps_the_vendors_code() {
    for adapter in adapters(&[]) {
        let rig = adapter.rig().await;
        let refusal = Act::answer(adapter.dialect.refusal(Refusal::Invalid));
        let record = adapter.send(&rig, [refusal]).await.until_at_rest("n").await;

        assert_eq!(pick(&record, ["reason", "vendor_code"]), json!(["refused", adapter.code]));
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 0));
    }
}

#[tokio::test]
async fn throttling_and_wrong_credentials_are_retried_and_spend_no_attempt() {
    for adapter in adapters(&[]) {
        let mut rig = adapter.rig().await;
        rig.set("vendors.acme.retry.attempts = 1");
        let refusals = [Refusal::Throttled, Refusal::Credentials]
            .map(|why| Act::answer(adapter.dialect.refusal(why)));
        let record = adapter.send(&rig, refusals).await.until_at_rest("n").await;

        let reasons: Value =
            entries(&record, "call_ended").iter().map(|it| it["reason"].clone()).collect();
        assert_eq!(reasons, json!(["throttled", "access_refused", "accepted"]));
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (3, 1));
    }
}

#[tokio::test]
async fn a_lost_reply_or_a_5xx_after_delivery_is_settled_if_the_vendor_allows_and_never_sent_twice()
{
    for adapter in adapters(&[]) {
        for act in [lose_reply(), Act::deliver().saying(status(500))] {
            let rig = adapter.rig().await;
            let record = adapter.send(&rig, [act]).await.until_outcome(adapter).await;

            let (state, calls) = match () {
                () if adapter.has(Has::Lookup) => ("SENT", 1),
                () if adapter.has(Has::Key) => ("SENT", 2),
                () => ("UNKNOWN", 1),
            };
            assert_eq!(record["state"], state);
            assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (calls, 1));
        }
    }
}

#[tokio::test]
async fn a_lost_request_is_sent_again_only_if_the_vendor_can_make_that_safe() {
    for adapter in adapters(&[]) {
        let mut rig = adapter.rig().await;
        rig.impatient();
        let record = adapter.send(&rig, [Act::lose_request()]).await.until_outcome(adapter).await;

        let is_safe = adapter.has(Has::Lookup) || adapter.has(Has::Key);
        assert_eq!(record["state"], if is_safe { "SENT" } else { "UNKNOWN" });
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), if is_safe { (2, 1) } else { (1, 0) });
    }
}

#[tokio::test]
async fn a_lookup_that_lags_past_every_settle_time_causes_no_second_call() {
    for adapter in adapters(&[Has::Lookup]) {
        let mut rig = adapter.rig().await;
        rig.impatient().mock.set_lookup(Lookup::Stalled);
        let gateway = adapter.send(&rig, [lose_reply()]).await;
        gateway.accept(adapter.note("witness", 2)).await;

        gateway.until_why("n", "the lookup is behind").await;
        rig.until_more_lookups().await;
        rig.mock.set_lookup(Lookup::Working);

        gateway.until("n", "found_by_lookup").await;
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn no_error_and_no_empty_object_from_a_lookup_reads_as_absent() {
    for adapter in adapters(&[Has::Lookup]) {
        let mut rig = adapter.rig().await;
        rig.impatient().mock.set_lookup(answering(status(503)));
        let gateway = adapter.send(&rig, [lose_reply()]).await;
        gateway.until("n", "UNKNOWN").await;

        let refusal = |why| adapter.dialect.refusal(why);
        let page = status(200).set_body_string("<html>");
        for answer in [
            refusal(Refusal::Credentials),
            refusal(Refusal::Throttled),
            status(404),
            reply(200, json!({})),
            reply(200, json!({ "Code": "OK" })),
            page,
        ] {
            rig.mock.set_lookup(answering(answer));
            let result = rig.json("reconcile n").await["result"].to_string();
            assert!(
                result.contains("not absence") || result.contains("not a whole list"),
                "{result}"
            );
        }
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_match_on_a_later_page_is_found_and_no_strangers_content_is_kept() {
    for adapter in adapters(&[Has::Pages]) {
        let mut rig = adapter.rig().await;
        rig.impatient().mock.set_lookup(answering(status(503)));
        let gateway = adapter.send(&rig, [lose_reply()]).await;
        gateway.until("n", "UNKNOWN").await;
        for _ in 0..120 {
            rig.mock.add_stranger(&adapter.to(1), "Your code is 4711");
        }
        rig.mock.set_lookup(Lookup::Working);

        let record = gateway.until("n", "found_by_lookup").await;

        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
        assert_eq!(entries(&record, "looked").last().unwrap()["reply"], Value::Null);
    }
}

#[tokio::test]
async fn a_lost_reply_whose_lookup_says_bounced_is_sent_and_undelivered() {
    for adapter in adapters(&[Has::Lookup]) {
        let rig = adapter.rig().await;
        rig.mock.bounce(&adapter.to(1));
        let record = adapter.send(&rig, [lose_reply()]).await.until_at_rest("n").await;

        assert_eq!(pick(&record, ["state", "delivery"]), json!(["SENT", "undelivered"]));
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn reconcile_refreshes_the_delivery_of_a_sent_notification_and_sends_nothing() {
    for adapter in adapters(&[]) {
        let rig = adapter.rig().await;
        let gateway = adapter.send(&rig, []).await;
        assert_eq!(gateway.until("n", "SENT").await["delivery"], Value::Null);
        let known = |word| json!(["SENT", adapter.has(Has::Refresh).then_some(word), null]);
        let refreshed =
            async || pick(&rig.json("reconcile n").await, ["state", "delivery", "contradiction"]);

        assert_eq!(refreshed().await, known("delivered"));
        rig.mock.bounce(&adapter.to(1));
        assert_eq!(refreshed().await, known("undelivered"));
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_good_callback_settles_a_doubt_and_a_forged_one_proves_nothing() {
    for adapter in adapters(&[Has::Callbacks]) {
        let mut rig = adapter.rig().await;
        rig.set("reconcile.delays = ['1h']");
        let gateway = adapter.send(&rig, [lose_reply()]).await;
        let before = gateway.until("n", "UNKNOWN").await;
        let good = rig.mock.callback(&adapter.to(1), Stage::Delivered, |_| {}).unwrap();

        let (mut bare, mut wrong, mut altered) = (good.clone(), good.clone(), good.clone());
        bare.headers.truncate(1);
        let secret = &mut wrong.headers.last_mut().unwrap().1;
        let middle = secret.len() / 2;
        secret.replace_range(
            middle..=middle,
            if &secret[middle..=middle] == "A" { "B" } else { "A" },
        );
        altered.body = altered.body.replace("delivered", "bounced");
        let signs_its_body = matches!(adapter.dialect, Dialect::Twilio | Dialect::Resend);
        for forged in [bare, wrong].into_iter().chain(signs_its_body.then_some(altered)) {
            assert_eq!(gateway.call_back(&forged).await, 401);
        }
        assert_eq!(gateway.record("n").await["history"], before["history"]);

        assert_eq!(gateway.call_back(&good).await, 200);
        assert_eq!(
            pick(&gateway.record("n").await, ["reason", "delivery", "vendor_message_id"]),
            json!(["found_by_callback", "delivered", rig.mock.record().delivered[0].id])
        );
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn no_credential_recipient_or_content_reaches_the_log_or_the_metrics() {
    for adapter in adapters(&[]) {
        let rig = adapter.rig().await;
        let settings = adapter.dialect.settings().iter();
        let mut private: Vec<_> = settings.map(|(_, value)| value.to_string()).collect();
        private.extend([adapter.to(1), "Hello".into()]);
        let echo = Act::answer(reply(401, json!(private)));
        let gateway = adapter.send(&rig, [echo, lose_reply()]).await;
        gateway.until_outcome(adapter).await;
        if let Some(post) = rig.mock.callback(&adapter.to(1), Stage::Delivered, |_| {}) {
            assert_eq!(gateway.call_back(&post).await, 200);
        }

        let told = gateway.metrics().await + &gateway.stop().await.stderr;

        assert_eq!(private.iter().find(|it| told.contains(*it)), None);
    }
}

#[tokio::test]
async fn the_demo_passes_against_every_vendor() {
    for adapter in adapters(&[]) {
        let rig = Rig::on_sqlite(Offers::Neither).await;
        let report = rig.json(&format!("demo --count 60 --vendor {}", adapter.kind)).await;

        assert_eq!(
            pick(&report["didsend"], ["duplicates", "missing", "false_verdicts"]),
            json!([0, 0, 0])
        );
        assert!(report["didsend"]["delivered"].as_u64() > Some(45), "{report}");
    }
}

impl Gateway {
    /// Of `n`: SENT, or as far as its vendor lets it get.
    async fn until_outcome(&self, adapter: Adapter) -> Value {
        match adapter.has(Has::Lookup) || adapter.has(Has::Key) {
            true => self.until_at_rest("n").await,
            false => self.until_why("n", "When the vendor was last asked").await,
        }
    }
}
