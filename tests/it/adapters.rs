//! The tests that every kind of vendor must pass. Each runs against all the entries in the rig's
//! `ADAPTERS` table that it applies to, and is judged by what the mock delivered.

use mock_provider::Post;

use crate::rig::*;

/// Reads the kinds from the help of `didsend init`. clap lists an option's values on one line, or
/// as `- value: description` lines if any value has a description.
fn kinds_in_help(help: &str) -> Vec<&str> {
    let (_, option) = help.split_once("--vendor <KIND>").unwrap();
    let option = option.lines().take_while(|line| !line.trim_start().starts_with("--"));
    let mut kinds = Vec::new();
    for line in option {
        if let Some((_, rest)) = line.split_once("[possible values: ") {
            kinds.extend(rest.split_once(']').unwrap().0.split(", "));
        } else if let Some(item) = line.trim_start().strip_prefix("- ") {
            kinds.push(item.split(':').next().unwrap().trim());
        }
    }
    kinds
}

#[tokio::test]
async fn every_kind_that_init_offers_has_an_entry_in_the_table_of_adapters() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let help = rig.run("init --help").await.expect_exit(0).stdout;

    let mut offered = kinds_in_help(&help);
    let mut tested: Vec<_> = ADAPTERS.iter().map(|adapter| adapter.kind).collect();

    offered.sort_unstable();
    tested.sort_unstable();
    assert_eq!(offered, tested, "each kind needs one entry in tests/it/rig/adapter.rs");
}

#[tokio::test]
async fn a_success_is_sent_once_under_the_vendors_own_id() {
    for adapter in all_adapters() {
        let rig = adapter.rig().await;
        let record = adapter.serve_and_submit(&rig, []).await.wait_until_idle("n").await;

        let [delivered] = &*rig.mock.record().delivered else { panic!("not one message") };
        let id = if adapter.returns_message_id() { Some(&delivered.id) } else { None };
        assert_eq!(
            pick(&record, ["reason", "to", "idempotency_key", "vendor_message_id"]),
            json!(["accepted", delivered.to, delivered.reference, id])
        );
    }
}

#[tokio::test]
async fn a_refusal_of_the_message_is_final_and_keeps_the_vendors_code() {
    for adapter in all_adapters() {
        let rig = adapter.rig().await;
        let refusal = Act::answer(adapter.dialect.refusal(Refusal::Invalid));
        let record = adapter.serve_and_submit(&rig, [refusal]).await.wait_until_idle("n").await;

        assert_eq!(
            pick(&record, ["reason", "vendor_code"]),
            json!(["refused", adapter.invalid_message_code])
        );
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 0));
    }
}

#[tokio::test]
async fn throttling_and_wrong_credentials_are_retried_and_spend_no_attempt() {
    for adapter in all_adapters() {
        let mut rig = adapter.rig().await;
        rig.set("vendors.acme.retry.attempts = 1");
        let refusals = [Refusal::Throttled, Refusal::Credentials]
            .map(|why| Act::answer(adapter.dialect.refusal(why)));
        let record = adapter.serve_and_submit(&rig, refusals).await.wait_until_idle("n").await;

        let reasons: Value = history_entries(&record, "call_ended")
            .iter()
            .map(|entry| entry["reason"].clone())
            .collect();
        assert_eq!(reasons, json!(["throttled", "access_refused", "accepted"]));
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (3, 1));
    }
}

#[tokio::test]
async fn a_lost_reply_or_a_5xx_after_delivery_is_resolved_if_possible_and_never_sent_twice() {
    for adapter in all_adapters() {
        for act in [lose_reply(), Act::deliver().saying(status_reply(500))] {
            let rig = adapter.rig().await;
            let gateway = adapter.serve_and_submit(&rig, [act]).await;
            let record = wait_for_reconciler(&gateway, adapter).await;

            let (state, calls) = if adapter.has(Capability::Lookup) {
                ("SENT", 1)
            } else if adapter.has(Capability::IdempotencyKey) {
                ("SENT", 2)
            } else {
                ("UNKNOWN", 1)
            };
            assert_eq!(record["state"], state);
            assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (calls, 1));
        }
    }
}

#[tokio::test]
async fn a_lost_request_is_sent_again_only_if_the_vendor_can_make_that_safe() {
    for adapter in all_adapters() {
        let mut rig = adapter.rig().await;
        rig.use_short_timeout();
        let gateway = adapter.serve_and_submit(&rig, [Act::lose_request()]).await;
        let record = wait_for_reconciler(&gateway, adapter).await;

        let is_safe = adapter.can_resolve_doubt();
        assert_eq!(record["state"], if is_safe { "SENT" } else { "UNKNOWN" });
        assert_eq!(
            rig.calls_and_deliveries(&adapter.recipient(1)),
            if is_safe { (2, 1) } else { (1, 0) }
        );
    }
}

#[tokio::test]
async fn a_lookup_that_lags_past_every_settle_time_causes_no_second_call() {
    for adapter in adapters_with(&[Capability::Lookup]) {
        let mut rig = adapter.rig().await;
        rig.use_short_timeout().mock.set_lookup(Lookup::Stalled);
        let gateway = adapter.serve_and_submit(&rig, [lose_reply()]).await;
        gateway.accept(adapter.notification("canary", 2)).await;

        gateway.wait_for_why("n", "the lookup is behind").await;
        rig.wait_for_more_lookups().await;
        rig.mock.set_lookup(Lookup::Working);

        gateway.wait_for("n", "found_by_lookup").await;
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn an_error_or_an_empty_object_from_a_lookup_is_never_taken_as_absence() {
    for adapter in adapters_with(&[Capability::Lookup]) {
        let mut rig = adapter.rig().await;
        rig.use_short_timeout().mock.set_lookup(answering(status_reply(503)));
        let gateway = adapter.serve_and_submit(&rig, [lose_reply()]).await;
        gateway.wait_for("n", "UNKNOWN").await;

        let refusal = |why| adapter.dialect.refusal(why);
        let page = status_reply(200).set_body_string("<html>");
        for answer in [
            refusal(Refusal::Credentials),
            refusal(Refusal::Throttled),
            status_reply(404),
            json_reply(200, json!({})),
            json_reply(200, json!({ "Code": "OK" })),
            page,
        ] {
            rig.mock.set_lookup(answering(answer));
            let result = rig.run_json("reconcile n").await["result"].to_string();
            assert!(
                result.contains("returned an error") || result.contains("not a complete list"),
                "{result}"
            );
        }
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_match_on_a_later_page_is_found_and_no_other_senders_content_is_kept() {
    for adapter in adapters_with(&[Capability::PagedLookup]) {
        let mut rig = adapter.rig().await;
        rig.use_short_timeout().mock.set_lookup(answering(status_reply(503)));
        let gateway = adapter.serve_and_submit(&rig, [lose_reply()]).await;
        gateway.wait_for("n", "UNKNOWN").await;
        for _ in 0..120 {
            rig.mock.add_stranger(&adapter.recipient(1), "Your code is 4711");
        }
        rig.mock.set_lookup(Lookup::Working);

        let record = gateway.wait_for("n", "found_by_lookup").await;

        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
        assert_eq!(history_entries(&record, "looked").last().unwrap()["reply"], Value::Null);
    }
}

#[tokio::test]
async fn a_lost_reply_whose_lookup_says_bounced_is_sent_and_undelivered() {
    for adapter in adapters_with(&[Capability::Lookup]) {
        let rig = adapter.rig().await;
        rig.mock.bounce(&adapter.recipient(1));
        let record =
            adapter.serve_and_submit(&rig, [lose_reply()]).await.wait_until_idle("n").await;

        assert_eq!(pick(&record, ["state", "delivery"]), json!(["SENT", "undelivered"]));
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn reconcile_refreshes_the_delivery_of_a_sent_notification_and_sends_nothing() {
    for adapter in all_adapters() {
        let rig = adapter.rig().await;
        let gateway = adapter.serve_and_submit(&rig, []).await;
        assert_eq!(gateway.wait_for("n", "SENT").await["delivery"], Value::Null);
        let expected = |delivery| {
            let delivery =
                if adapter.has(Capability::StatusRefresh) { Some(delivery) } else { None };
            json!(["SENT", delivery, null])
        };
        let refreshed = async || {
            pick(&rig.run_json("reconcile n").await, ["state", "delivery", "contradiction"])
        };

        assert_eq!(refreshed().await, expected("delivered"));
        rig.mock.bounce(&adapter.recipient(1));
        assert_eq!(refreshed().await, expected("undelivered"));
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_good_callback_resolves_a_doubt_and_a_forged_one_proves_nothing() {
    for adapter in adapters_with(&[Capability::Callbacks]) {
        let mut rig = adapter.rig().await;
        rig.set("reconcile.delays = ['1h']");
        let gateway = adapter.serve_and_submit(&rig, [lose_reply()]).await;
        let before = gateway.wait_for("n", "UNKNOWN").await;
        let good = rig.mock.callback(&adapter.recipient(1), Stage::Delivered, |_| {}).unwrap();

        let mut forgeries = Vec::from(adapter.forge(&good));
        if adapter.has(Capability::SignedCallbacks) {
            forgeries
                .push(Post { body: good.body.replace("delivered", "bounced"), ..good.clone() });
        }
        for forged in forgeries {
            assert_eq!(gateway.call_back(&forged).await, 401);
        }
        assert_eq!(gateway.fetch_record("n").await["history"], before["history"]);

        assert_eq!(gateway.call_back(&good).await, 200);
        assert_eq!(
            pick(&gateway.fetch_record("n").await, ["reason", "delivery", "vendor_message_id"]),
            json!(["found_by_callback", "delivered", rig.mock.record().delivered[0].id])
        );
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn no_credential_recipient_or_content_reaches_the_log_or_the_metrics() {
    for adapter in all_adapters() {
        let rig = adapter.rig().await;
        let settings = adapter.dialect.settings().iter();
        let mut private: Vec<_> = settings.map(|(_, value)| value.to_string()).collect();
        private.extend([adapter.recipient(1), "Hello".into()]);
        let echo = Act::answer(json_reply(401, json!(private)));
        let gateway = adapter.serve_and_submit(&rig, [echo, lose_reply()]).await;
        wait_for_reconciler(&gateway, adapter).await;
        if let Some(post) = rig.mock.callback(&adapter.recipient(1), Stage::Delivered, |_| {}) {
            assert_eq!(gateway.call_back(&post).await, 200);
        }

        let published = gateway.metrics().await + &gateway.stop().await.stderr;

        assert_eq!(private.iter().find(|secret| published.contains(*secret)), None);
    }
}

#[tokio::test]
async fn the_demo_passes_against_every_vendor() {
    for adapter in all_adapters() {
        let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
        let report = rig.run_json(&format!("demo --count 60 --vendor {}", adapter.kind)).await;

        assert_eq!(
            pick(&report["didsend"], ["duplicates", "missing", "false_verdicts"]),
            json!([0, 0, 0])
        );
        // On a busy machine more calls time out, and at some vendors those stay UNKNOWN and unsent.
        assert!(report["didsend"]["delivered"].as_u64() > Some(30), "{report}");
    }
}

/// Waits until the reconciler has done all that it can for `n`: either `n` needs no further step,
/// or nothing can resolve the doubt.
async fn wait_for_reconciler(gateway: &Gateway, adapter: Adapter) -> Value {
    if adapter.can_resolve_doubt() {
        gateway.wait_until_idle("n").await
    } else if adapter.kind == "twilio" {
        // Twilio is asked for messages that resemble ours, although none of them is proof.
        gateway.wait_for_why("n", "When the vendor was last asked").await
    } else {
        gateway.wait_for("n", "UNKNOWN").await;
        gateway.wait_until_idle("n").await
    }
}
