//! `didsend vendor probe` and `vendor list`, and the configs that `init` writes.

use crate::rig::{adapter::*, *};

/// Each claim's result, and the whole of the details.
fn results(outcome: &Outcome) -> (Value, String) {
    let claims = outcome.json()["claims"].as_array().unwrap().clone();
    let result = |it: &Value| (it["claim"].as_str().unwrap().to_owned(), it["result"].clone());
    (
        claims.iter().map(result).collect(),
        claims.iter().map(|it| it["detail"].to_string()).collect(),
    )
}

async fn probe(rig: &Rig, wait: &str) -> Outcome {
    rig.run(&format!("vendor probe acme --to {TO} --yes --json --wait {wait}")).await
}

#[tokio::test]
async fn every_claim_of_every_adapter_holds_against_its_mock_with_one_message() {
    for adapter in adapters(&[]) {
        let rig = adapter.rig().await;
        let gateway = rig.serve().await;
        rig.mock.call_back_to(&format!("{}/v1/callbacks/acme", gateway.url)).unwrap();
        let template = adapter.note("n", 1)["vendor_template"]
            .as_str()
            .map(|it| format!(" --vendor-template {it}"));

        let words = format!(
            "vendor probe acme --to {} --yes --json{}",
            adapter.to(1),
            template.unwrap_or_default()
        );
        // A webhook's replies name no message, so only its recipient can tell whether it deduped.
        let is_blind = adapter.dialect == Dialect::Webhook;
        let outcome = rig.run(&words).await.expect(if is_blind { 3 } else { 0 });

        let claims = [
            ("key", Has::Key),
            ("lookup", Has::Lookup),
            ("absence", Has::Lookup),
            ("callback", Has::Callbacks),
        ];
        let made = claims.into_iter().filter(|(_, has)| adapter.has(*has)).map(|(claim, _)| claim);
        let made = made.map(|claim| (claim, if is_blind { "unclear" } else { "holds" }));
        assert_eq!(results(&outcome).0, made.chain([("send", "holds")]).collect::<Value>());
        assert_eq!(rig.recipients(), [adapter.to(1)]);
    }
}

#[tokio::test]
async fn a_probe_says_how_many_messages_it_will_send_and_sends_none_without_a_yes() {
    let rig = Rig::new(Offers::Key).await;
    let asked = async |answer: &str| {
        rig.spawn(&["vendor", "probe", "acme", "--to", TO], answer.as_bytes()).finish().await
    };

    for answer in ["", "\n", "no\n"] {
        let told = asked(answer).await.expect(1).stderr;
        assert_has(
            told,
            &["1 real message", "a second if it does not honour its key", "nothing was sent"],
        );
    }
    assert_eq!(rig.mock.record().calls, 0);
    asked("y\n").await.expect(0);
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_probe_exposes_a_key_that_does_not_dedupe() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.set("vendors.acme.idempotency = { header = 'Idempotency-Key', window = '24h' }");

    let (results, details) = results(&probe(&rig, "1s").await.expect(2));

    assert_eq!(results, json!({ "send": "holds", "key": "fails" }));
    assert_has(details, &["remove `idempotency`"]);
}

#[tokio::test]
async fn a_probe_exposes_a_lookup_that_is_blind_broken_or_ignores_its_filter() {
    let listing = json!({ "messages": [{ "id": "m", "status": "delivered" }] });
    let cases = [
        (Lookup::Stalled, ["fails", "holds"]),
        (answering(status(404)), ["fails", "fails"]),
        (answering(reply(200, listing)), ["holds", "fails"]),
    ];
    for (lookup, expected) in cases {
        let rig = Rig::new(Offers::Lookup).await;
        rig.mock.set_lookup(lookup);
        let (results, _) = results(&probe(&rig, "400ms").await.expect(2));
        assert_eq!(pick(&results, ["lookup", "absence"]), json!(expected));
    }
}

#[tokio::test]
async fn a_probe_times_a_lookup_that_lags_beyond_what_the_config_allows() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.set("vendors.acme.lookup.settle_unwitnessed = '100ms'").mock.set_lookup(Lookup::Stalled);
    let probing = rig.spawn(&["vendor", "probe", "acme", "--to", TO, "--yes", "--json"], b"");
    until("it has looked twice", async || (rig.mock.record().lookups >= 2).then_some(())).await;
    rig.mock.set_lookup(Lookup::Working);

    let outcome = probing.finish().await.expect(2);

    assert_has(results(&outcome).1, &["longer than `settle_unwitnessed`"]);
    assert!(outcome.json()["claims"][1]["after_ms"].as_u64() >= Some(500));
}

#[tokio::test]
async fn a_probe_exposes_a_callback_that_never_comes_and_respects_the_allow_list() {
    let mut rig = Adapter::of("twilio").rig().await;
    let _gateway = rig.serve().await;
    assert_eq!(results(&probe(&rig, "200ms").await.expect(2)).0["callback"], "fails");

    rig.set("allow_recipients = ['+44*']");
    assert_has(probe(&rig, "200ms").await.expect(1).stderr, &["allow_recipients"]);
    assert_eq!(rig.mock.record().calls, 1);
}

#[tokio::test]
async fn init_writes_a_config_for_each_vendor_and_list_says_what_it_does_about_a_lost_reply() {
    let fates = [
        ("twilio", "callback settles it, if one comes; otherwise it stays UNKNOWN"),
        ("postmark", "calls again only if the message is proved absent"),
        ("resend", "repeats the call under its key"),
        ("govuk-notify", "asks the vendor"),
        ("aliyun-sms", "asks the vendor"),
        ("webhook", "stays UNKNOWN and alerts"),
    ];
    for (kind, fate) in fates {
        let mut rig = Rig::on_sqlite(Offers::Neither).await;
        let settings = Adapter::of(kind).dialect.settings().iter();
        let urls =
            [("PUBLIC_URL", "https://shop.example"), ("WEBHOOK_URL", "https://shop.example/in")];
        rig.env.extend(settings.chain(&urls).map(|&(name, value)| (name, value.into())));
        rig.run(&format!("init --vendor {kind} --config new.toml")).await.expect(0);

        assert_eq!(rig.json("config check --config new.toml").await["warnings"], json!([]));
        assert_has(rig.run("vendor list --config new.toml").await.expect(0).stdout, &[kind, fate]);
    }
}
