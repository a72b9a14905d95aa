//! Evidence from vendors counts however they spell it.

use crate::rig::{adapter::*, *};

const BYTE_ORDER_MARK: &str = "\u{feff}";

fn marked(body: &Value) -> ResponseTemplate {
    status(200).set_body_raw(format!("{BYTE_ORDER_MARK}{body}"), "application/json")
}

/// A gateway that asks the vendor only when it is told to, and the key of `n`, which is UNKNOWN.
async fn in_doubt(adapter: Adapter, rig: &mut Rig, to: &str) -> (Gateway, Value) {
    rig.set("reconcile.delays = ['1h']").mock.script(to, [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.accept(adapter.note_with("n", json!({ "to": to }))).await;
    let key = gateway.until("n", "UNKNOWN").await["idempotency_key"].clone();
    (gateway, key)
}

/// The vendor's answer when it has one message under this key.
fn listing(adapter: Adapter, key: &Value, to: &Value) -> Value {
    match adapter.dialect {
        Dialect::Postmark => json!({ "TotalCount": 1, "Messages": [
            { "MessageID": "m", "Metadata": { "didsend": key }, "Recipients": [to], "Status": "Sent" },
        ] }),
        Dialect::GovukNotify => json!({ "notifications": [
            { "id": "m", "reference": key, "phone_number": to, "status": "delivered" },
        ] }),
        Dialect::AliyunSms => json!({ "Code": "OK", "TotalCount": 1, "SmsSendDetailDTOs": {
            "SmsSendDetailDTO": [{ "OutId": key, "PhoneNum": to, "SendStatus": 3 }],
        } }),
        _ => json!({ "next": null, "messages": [
            { "id": "m", "reference": key, "to": to, "status": "delivered" },
        ] }),
    }
}

#[tokio::test]
async fn a_success_reply_that_starts_with_a_byte_order_mark_is_a_success() {
    let success = json!({ "id": "m", "sid": "m", "MessageID": "m", "Code": "OK", "BizId": "m" });
    let units = format!("{BYTE_ORDER_MARK}{success}").encode_utf16().collect::<Vec<_>>();
    let utf16: Vec<_> = units.into_iter().flat_map(u16::to_le_bytes).collect();
    for adapter in adapters(&[Has::Refresh]) {
        let mut rig = adapter.rig().await;
        let gateway = rig.set("reconcile.delays = ['1h']").serve().await;
        for (number, answer) in [(1, marked(&success)), (2, status(200).set_body_bytes(&*utf16))] {
            let id = format!("n{number}");
            rig.mock.script(&adapter.to(number), [Act::deliver().saying(answer)]);

            gateway.accept(adapter.note(&id, number)).await;

            let has_ended = |record: &Value| !entries(record, "call_ended").is_empty();
            let record = gateway.until_record(&id, "is called", has_ended).await;
            assert_eq!(pick(&record, ["state", "vendor_message_id"]), json!(["SENT", "m"]));
        }
    }
}

#[tokio::test]
async fn a_lookup_that_starts_with_a_byte_order_mark_settles_a_doubt() {
    for adapter in adapters(&[Has::Lookup]) {
        let mut rig = adapter.rig().await;
        let (_gateway, key) = in_doubt(adapter, &mut rig, &adapter.to(1)).await;

        rig.mock.set_lookup(answering(marked(&listing(adapter, &key, &json!(adapter.to(1))))));

        assert_eq!(rig.json("reconcile n").await["state"], "SENT");
        assert_eq!(rig.calls_and_deliveries(&adapter.to(1)), (1, 1));
    }
}

#[tokio::test]
async fn a_callback_that_starts_with_a_byte_order_mark_settles_a_doubt() {
    for adapter in ["http", "postmark", "govuk-notify"].map(Adapter::of) {
        let mut rig = adapter.rig().await;
        let (gateway, _) = in_doubt(adapter, &mut rig, &adapter.to(1)).await;
        let mut post = rig.mock.callback(&adapter.to(1), Stage::Delivered, |_| {}).unwrap();

        post.body.insert_str(0, BYTE_ORDER_MARK);

        assert_eq!(gateway.call_back(&post).await, 200);
        assert_eq!(gateway.record("n").await["state"], "SENT");
    }
}

#[tokio::test]
async fn a_check_back_that_starts_with_a_byte_order_mark_decides() {
    for answer in ["\u{feff}{\"decision\": \"COMMIT\"}", "\u{feff}COMMIT"] {
        let mut rig = Rig::new(Offers::Neither).await;
        let producer = Endpoint::start().await;
        producer.answer(move |_| (200, answer));
        rig.set(&format!(
            "[tenants.default]
             signing_secrets = ['{SECRET}']
             check_back = {{ url = '{}', first_after = '50ms', times = 1 }}",
            producer.url
        ));
        let gateway = rig.serve().await;

        gateway.accept(note_with("n", json!({ "prepare": true }))).await;

        let is_asked = |record: &Value| !entries(record, "checked_back").is_empty();
        let record = gateway.until_record("n", "is asked about", is_asked).await;
        assert_ne!(record["state"], "PREPARED", "{answer}");
        gateway.until("n", "SENT").await;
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
    for (kind, to, ours, another) in cases {
        let adapter = Adapter::of(kind);
        let mut rig = adapter.rig().await;
        if kind == "http" {
            rig.set("vendors.acme.lookup.to = '$.to'");
        }
        let (_gateway, key) = in_doubt(adapter, &mut rig, to).await;

        for (named, state) in [(another, "UNKNOWN"), (ours, "SENT")] {
            rig.mock.set_lookup(answering(reply(200, listing(adapter, &key, &named))));
            assert_eq!(rig.json("reconcile n").await["state"], state, "{to} listed as {named}");
        }
        assert_eq!(rig.calls_and_deliveries(to), (1, 1));
    }
}

#[tokio::test]
async fn a_text_whose_punctuation_or_link_twilio_changed_is_a_hint_and_another_text_is_not() {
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
    let twilio = Adapter::of("twilio");
    let mut rig = twilio.rig().await;
    let gateway = rig.set("reconcile.delays = ['1h']").serve().await;
    for (number, (ours, changed, another)) in (1..).zip(cases) {
        let (id, to) = (format!("n{number}"), twilio.to(number));
        rig.mock.script(&to, [Act::lose_request()]);
        let likely = rig.mock.add_stranger(&to, changed);
        rig.mock.add_stranger(&to, another);
        gateway.accept(json!({ "id": id, "to": to, "body": ours })).await;
        gateway.until(&id, "UNKNOWN").await;

        rig.json(&format!("reconcile {id}")).await;

        let record = gateway.record(&id).await;
        let hints = record["hints"].as_array().into_iter().flatten();
        let hinted: Value = hints.map(|hint| hint["message_id"].clone()).collect();
        assert_eq!(json!([record["state"], hinted]), json!(["UNKNOWN", [likely]]), "{ours}");
    }
}
