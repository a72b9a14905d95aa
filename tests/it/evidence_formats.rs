//! Evidence from a vendor counts whatever its encoding, and however the vendor rewrites a recipient
//! or a message's text.

use crate::rig::*;

const BYTE_ORDER_MARK: &str = "\u{feff}";

fn reply_with_bom(body: &Value) -> ResponseTemplate {
    status_reply(200).set_body_raw(format!("{BYTE_ORDER_MARK}{body}"), "application/json")
}

/// Starts a gateway, and makes `n` UNKNOWN. The gateway makes a lookup only when it is told to.
/// Returns the gateway, and the idempotency key of `n`.
async fn serve_with_unknown_to(adapter: Adapter, rig: &mut Rig, to: &str) -> (Gateway, Value) {
    rig.set("reconcile.delays = ['1h']").mock.script(to, [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.accept(adapter.notification_with("n", json!({ "to": to }))).await;
    let key = gateway.wait_for("n", "UNKNOWN").await["idempotency_key"].clone();
    (gateway, key)
}

/// The body of a lookup's reply that lists one message, with this key and recipient.
fn listing(adapter: Adapter, key: &Value, to: &Value) -> Value {
    let lookup_reply = adapter.lookup_reply.expect("a vendor with a lookup needs `lookup_reply`");
    lookup_reply(key, to)
}

#[tokio::test]
async fn a_success_reply_that_starts_with_a_byte_order_mark_is_a_success() {
    for adapter in all_adapters() {
        let Some(success_reply) = adapter.success_reply else { continue };
        let success = success_reply();
        let text = format!("{BYTE_ORDER_MARK}{success}");
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut rig = adapter.rig().await;
        let gateway = rig.set("reconcile.delays = ['1h']").serve().await;
        for (number, answer) in
            [(1, reply_with_bom(&success)), (2, status_reply(200).set_body_bytes(&*utf16))]
        {
            let id = format!("n{number}");
            rig.mock.script(&adapter.recipient(number), [Act::deliver().saying(answer)]);

            gateway.accept(adapter.notification(&id, number)).await;

            let has_ended = |record: &Value| !history_entries(record, "call_ended").is_empty();
            let record = gateway.wait_for_record(&id, "is called", has_ended).await;
            assert_eq!(pick(&record, ["state", "vendor_message_id"]), json!(["SENT", "m"]));
        }
    }
}

#[tokio::test]
async fn a_lookup_that_starts_with_a_byte_order_mark_resolves_a_doubt() {
    for adapter in adapters_with(&[Capability::Lookup]) {
        let mut rig = adapter.rig().await;
        let (_gateway, key) = serve_with_unknown_to(adapter, &mut rig, &adapter.recipient(1)).await;

        rig.mock.set_lookup(answering(reply_with_bom(&listing(
            adapter,
            &key,
            &json!(adapter.recipient(1)),
        ))));

        assert_eq!(rig.run_json("reconcile n").await["state"], "SENT");
        assert_eq!(rig.calls_and_deliveries(&adapter.recipient(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_callback_that_starts_with_a_byte_order_mark_resolves_a_doubt() {
    for adapter in adapters_with(&[Capability::JsonCallbacks]) {
        // Changing the body would break its signature.
        if adapter.has(Capability::SignedCallbacks) {
            continue;
        }
        let mut rig = adapter.rig().await;
        let (gateway, _) = serve_with_unknown_to(adapter, &mut rig, &adapter.recipient(1)).await;
        let mut post = rig.mock.callback(&adapter.recipient(1), Stage::Delivered, |_| {}).unwrap();

        post.body.insert_str(0, BYTE_ORDER_MARK);

        assert_eq!(gateway.call_back(&post).await, 200);
        assert_eq!(gateway.fetch_record("n").await["state"], "SENT");
    }
}

#[tokio::test]
async fn a_check_back_that_starts_with_a_byte_order_mark_is_understood() {
    for answer in ["\u{feff}{\"decision\": \"COMMIT\"}", "\u{feff}COMMIT"] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let producer = Endpoint::start().await;
        producer.respond_with(move |_| (200, answer));
        rig.set(&format!(
            "[tenants.default]
             signing_secrets = ['{SECRET}']
             check_back = {{ url = '{}', first_after = '50ms', times = 1 }}",
            producer.url
        ));
        let gateway = rig.serve().await;

        gateway.accept(notification_with("n", json!({ "prepare": true }))).await;

        let is_asked = |record: &Value| !history_entries(record, "checked_back").is_empty();
        let record = gateway.wait_for_record("n", "is asked about", is_asked).await;
        assert_ne!(record["state"], "PREPARED", "{answer}");
        gateway.wait_for("n", "SENT").await;
        assert_eq!(rig.recipients(), ["n"]);
    }
}

#[tokio::test]
async fn a_lookup_that_spells_our_recipient_another_way_counts_and_one_for_someone_else_does_not() {
    let cases = [
        ("http", "+447400123456", json!("447400123456"), json!("+17400123456")),
        ("http", "+447400123456", json!(447_400_123_456_u64), json!(447_400_123_457_u64)),
        ("http", "+447400123456", json!(["07400 123456"]), json!(["07400 123457"])),
        ("http", "Ada <ada@shop.example>", json!("ada@shop.example"), json!("eve@shop.example")),
        (
            "postmark",
            "ada@shop.example",
            json!("\"Lovelace, Ada\" <Ada@shop.example>"),
            json!("\"ada@shop.example\" <eve@shop.example>"),
        ),
        ("govuk-notify", "+33 (0)6 12 34 56 78", json!("33612345678"), json!("+34612345678")),
    ];
    for (kind, to, same, another) in cases {
        let adapter = Adapter::of_kind(kind);
        let mut rig = adapter.rig().await;
        if kind == "http" {
            rig.set("vendors.acme.lookup.to = '$.to'");
        }
        let (_gateway, key) = serve_with_unknown_to(adapter, &mut rig, to).await;

        for (listed_as, state) in [(another, "UNKNOWN"), (same, "SENT")] {
            rig.mock.set_lookup(answering(json_reply(200, listing(adapter, &key, &listed_as))));
            assert_eq!(
                rig.run_json("reconcile n").await["state"],
                state,
                "{to} listed as {listed_as}"
            );
        }
        assert_eq!(rig.calls_and_deliveries(to), (1, 1));
    }
}

#[tokio::test]
async fn a_text_whose_punctuation_or_link_twilio_changed_is_a_possible_match_and_another_text_is_not()
 {
    let cases = [
        ("It’s ready", "It's ready", "It's late"),
        (
            "Wait… “１½ kg” – itʼs here",
            "Wait... \"11/2 kg\" - it's here",
            "Wait... \"2 kg\" - it's here",
        ),
        (
            "Order 17: https://shop.example/orders/17?a=b is ready",
            "Order 17: https://sh.example/N6uAirXe is ready",
            "Order 18: https://sh.example/N6uAirXe is ready",
        ),
        ("Код — 4711", "Sent from your Twilio trial account - Код - 4711", "Код - 4712"),
    ];
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    let gateway = rig.set("reconcile.delays = ['1h']").serve().await;
    for (number, (original, changed, another)) in (1..).zip(cases) {
        let id = format!("n{number}");
        let to = twilio.recipient(number);
        rig.mock.script(&to, [Act::lose_request()]);
        let expected_match = rig.mock.add_stranger(&to, changed);
        rig.mock.add_stranger(&to, another);
        gateway.accept(json!({ "id": id, "to": to, "body": original })).await;
        gateway.wait_for(&id, "UNKNOWN").await;

        rig.run_json(&format!("reconcile {id}")).await;

        let record = gateway.fetch_record(&id).await;
        let matches = record["hints"].as_array().into_iter().flatten();
        let matched_ids: Value =
            matches.map(|possible_match| possible_match["message_id"].clone()).collect();
        assert_eq!(
            json!([record["state"], matched_ids]),
            json!(["UNKNOWN", [expected_match]]),
            "{original}"
        );
    }
}
