//! `didsend vendor probe`, `didsend vendor list`, and the vendor configs that `didsend init`
//! writes.

use crate::rig::*;

/// An object with each claim's result, and the details of all claims as one string.
fn results(output: &CommandOutput) -> (Value, String) {
    let mut results = json!({});
    let mut details = String::new();
    for claim in output.json()["claims"].as_array().unwrap() {
        results[claim["claim"].as_str().unwrap()] = claim["result"].clone();
        details += &claim["detail"].to_string();
    }
    (results, details)
}

async fn probe(rig: &Rig, wait: &str) -> CommandOutput {
    rig.run(&format!("vendor probe acme --to {TO} --yes --json --wait {wait}")).await
}

#[tokio::test]
async fn every_claim_of_every_adapter_holds_against_its_mock_with_one_message() {
    for adapter in all_adapters() {
        let rig = adapter.rig().await;
        let gateway = rig.serve().await;
        rig.mock.call_back_to(&format!("{}/v1/callbacks/acme", gateway.url)).unwrap();
        let mut command = format!("vendor probe acme --to {} --yes --json", adapter.recipient(1));
        if let Some(template) = adapter.notification("n", 1)["vendor_template"].as_str() {
            command += &format!(" --vendor-template {template}");
        }
        // Without a message ID in the replies, only the recipient can tell whether the key worked.
        let key_is_unclear =
            adapter.has(Capability::IdempotencyKey) && !adapter.returns_message_id();

        let output = rig.run(&command).await.expect_exit(if key_is_unclear { 3 } else { 0 });

        let claims = [
            ("key", Capability::IdempotencyKey, if key_is_unclear { "unclear" } else { "holds" }),
            ("lookup", Capability::Lookup, "holds"),
            ("absence", Capability::Lookup, "holds"),
            ("callback", Capability::Callbacks, "holds"),
        ];
        let mut expected = json!({ "send": "holds" });
        for (claim, capability, result) in claims {
            if adapter.has(capability) {
                expected[claim] = json!(result);
            }
        }
        assert_eq!(results(&output).0, expected);
        assert_eq!(rig.recipients(), [adapter.recipient(1)]);
    }
}

#[tokio::test]
async fn a_probe_says_how_many_messages_it_will_send_and_sends_none_without_a_yes() {
    let rig = Rig::new(VendorOffers::Key).await;
    let probe_answering = async |answer: &str| {
        rig.spawn(&["vendor", "probe", "acme", "--to", TO], answer.as_bytes()).finish().await
    };

    for answer in ["", "\n", "no\n"] {
        let stderr = probe_answering(answer).await.expect_exit(1).stderr;
        assert_contains(
            stderr,
            &["1 real message", "a second one if the vendor ignores", "nothing was sent"],
        );
    }
    assert_eq!(rig.mock.record().calls, 0);
    probe_answering("y\n").await.expect_exit(0);
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_probe_exposes_a_key_that_does_not_dedupe() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("vendors.acme.idempotency = { header = 'Idempotency-Key', window = '24h' }");

    let (results, details) = results(&probe(&rig, "1s").await.expect_exit(2));

    assert_eq!(results, json!({ "send": "holds", "key": "fails" }));
    assert_contains(details, &["remove `idempotency`"]);
}

#[tokio::test]
async fn a_probe_exposes_a_lookup_that_finds_nothing_is_broken_or_ignores_its_filter() {
    let listing = json!({ "messages": [{ "id": "m", "status": "delivered" }] });
    let cases = [
        (Lookup::Stalled, ["fails", "holds"]),
        (answering(status_reply(404)), ["fails", "fails"]),
        (answering(json_reply(200, listing)), ["holds", "fails"]),
    ];
    for (lookup, expected) in cases {
        let rig = Rig::new(VendorOffers::Lookup).await;
        rig.mock.set_lookup(lookup);
        let (results, _) = results(&probe(&rig, "400ms").await.expect_exit(2));
        assert_eq!(pick(&results, ["lookup", "absence"]), json!(expected));
    }
}

#[tokio::test]
async fn a_probe_times_a_lookup_that_lags_beyond_what_the_config_allows() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.set("vendors.acme.lookup.settle_unwitnessed = '100ms'").mock.set_lookup(Lookup::Stalled);
    let probing = rig.spawn(&["vendor", "probe", "acme", "--to", TO, "--yes", "--json"], b"");
    wait_until("two lookups are made", async || rig.mock.record().lookups >= 2).await;
    rig.mock.set_lookup(Lookup::Working);

    let output = probing.finish().await.expect_exit(2);

    assert_contains(results(&output).1, &["raise `lookup.settle_unwitnessed`"]);
    assert!(output.json()["claims"][1]["after_ms"].as_u64() >= Some(500));
}

#[tokio::test]
async fn a_probe_exposes_a_callback_that_never_comes_and_respects_the_allow_list() {
    let mut rig = Adapter::of_kind("twilio").rig().await;
    let _gateway = rig.serve().await;
    assert_eq!(results(&probe(&rig, "200ms").await.expect_exit(2)).0["callback"], "fails");

    rig.set("allow_recipients = ['+44*']");
    assert_contains(probe(&rig, "200ms").await.expect_exit(1).stderr, &["allow_recipients"]);
    assert_eq!(rig.mock.record().calls, 1);
}

#[tokio::test]
async fn init_writes_a_config_for_each_vendor_and_list_says_what_it_does_about_a_lost_reply() {
    for adapter in all_adapters() {
        let Some(lost_reply_text) = adapter.lost_reply_text else { continue };
        let kind = adapter.kind;
        let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
        let variables = adapter.dialect.settings().iter().chain(adapter.extra_variables);
        rig.env.extend(variables.map(|&(name, value)| (name, value.into())));
        rig.env.push(("PUBLIC_URL", "https://shop.example".into()));
        rig.run(&format!("init --vendor {kind} --config new.toml")).await.expect_exit(0);

        assert_eq!(rig.run_json("config check --config new.toml").await["warnings"], json!([]));
        assert_contains(
            rig.run("vendor list --config new.toml").await.expect_exit(0).stdout,
            &[kind, lost_reply_text],
        );
    }
}

#[tokio::test]
async fn an_operator_can_probe_a_vendor_and_preview_a_template_through_the_api() {
    let mut rig = Rig::new(VendorOffers::KeyAndLookup).await;
    rig.write("templates/welcome/body.txt", "Hello, {{ name }}");
    let gateway = rig.add_operators().set("templates = 'templates'").serve().await;
    let probe = format!("vendor probe acme --to {TO}");
    assert_contains(
        gateway.run_as("ada", &probe).await.expect_exit(1).stderr,
        &["This sends 1 real message"],
    );
    gateway.run_as("vic", &format!("{probe} --yes")).await.expect_exit(1);
    assert_eq!(rig.mock.record().calls, 0);

    let report = gateway.run_json_as("ada", &format!("{probe} --yes")).await;
    let preview =
        gateway.run_json_as("vic", r#"template preview welcome --data {"name":"Ada"}"#).await;

    assert_eq!((&report["ok"], rig.recipients()), (&json!(true), vec![TO.into()]));
    assert_eq!(pick_each(&rig.run_json("log").await, ["by", "action"]), json!([["ada", "probe"]]));
    assert_eq!(preview["body"], "Hello, Ada");
}
