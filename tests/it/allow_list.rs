//! `allow_recipients` stops a staging system from messaging real customers.

use crate::rig::*;

#[tokio::test]
async fn a_recipient_who_is_not_allowed_is_refused_at_intake() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("allow_recipients = ['*@shop.example', '+1555*']").serve().await;

    let (status, problem) = gateway.submit(notification("ada@real.example")).await;
    assert_eq!((status, &problem["field"]), (422, &json!("to")));
    assert_contains(
        rig.run("send --to +447700900123 --body Hi").await.expect_exit(1).stderr,
        &["allow_recipients"],
    );
    assert_eq!(gateway.submit_batch(["ada@shop.example", TO].map(notification)).await, [202, 202]);

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), [TO, "ada@shop.example"]);
}

#[tokio::test]
async fn notifications_copied_from_production_are_not_sent_to_anyone_who_is_not_allowed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.run("send --id n --to +447700900123 --body Hi").await.expect_exit(0);

    let gateway = rig.set("allow_recipients = []").serve().await;

    assert_contains(
        gateway.wait_for("n", "not_allowed").await["why"].to_string(),
        &["allow_recipients"],
    );
    assert_eq!(rig.mock.record().calls, 0);
}

#[tokio::test]
async fn an_option_or_header_that_adds_a_recipient_who_is_not_allowed_is_refused_at_intake() {
    let forbidden = [
        ("cc", json!("eve@real.example")),
        ("BCC", json!(["ada@shop.example", "eve@real.example"])),
        ("h:Cc", json!("ada@shop.example; eve@real.example")),
        ("ccRecipients", json!([{ "emailAddress": { "address": "eve@real.example" } }])),
        ("extra_phone", json!(447_700_900_123_u64)),
        ("recipient_list_id", json!("all-customers")),
        ("also", json!({ "eve@real.example": "Eve" })),
        ("forward", json!("Eve <eve@real.example>")),
        ("fallback", json!({ "via": "+44 7700 900123" })),
        ("x-smtpapi", json!(r#"{"to": ["eve@real.example"]}"#)),
    ];
    let harmless = json!({
        "cc": [{ "email": "ada@shop.example", "name": "Ada", "type": "cc" }], "bcc": null,
        "reply_to": "help@real.example", "sender_phone": "+447700900123",
        "time_to_live": 1_700_000_000, "campaign": "1234567890", "tags": ["spring"],
    });
    for adapter in adapters_with(&[Capability::FreeFormOptions]) {
        let mut rig = adapter.rig().await;
        if adapter.kind == "http" {
            rig.set("vendors.acme.send.json.headers = '{{ headers }}'");
        }
        let gateway = rig.set("allow_recipients = ['*@shop.example', '+1555*']").serve().await;
        let submit = async |fields| {
            let (status, problem) = gateway.submit(adapter.notification_with("n", fields)).await;
            json!([status, problem["field"]])
        };

        for (name, value) in &forbidden {
            let answer = submit(json!({ "options": { "acme": { *name: value } } })).await;
            assert_eq!(answer, json!([422, format!("options.acme.{name}")]));
        }
        let header = json!({ "headers": { "Cc": "eve@real.example" } });
        assert_eq!(submit(header).await, json!([422, "headers.Cc"]));
        assert_eq!(submit(json!({ "options": { "acme": harmless } })).await, json!([202, null]));

        gateway.wait_for("n", "SENT").await;
        assert_eq!(rig.mock.record().calls, 1);
    }
}

#[tokio::test]
async fn a_built_in_vendor_refuses_a_recipient_in_its_options_but_allows_any_address_in_metadata() {
    let has_known_options = |adapter: &Adapter| {
        !adapter.has(Capability::FreeFormOptions) && !adapter.has(Capability::NoOptions)
    };
    for adapter in all_adapters().filter(has_known_options) {
        let mut rig = adapter.rig().await;
        let gateway =
            rig.set(&format!("allow_recipients = ['{}']", adapter.recipient(1))).serve().await;
        let with_options =
            |options| adapter.notification_with("n", json!({ "options": { "acme": options } }));

        for name in ["cc", "To ", "PhoneNumbers"] {
            assert_eq!(
                gateway.submit(with_options(json!({ name: "+447700900123" }))).await.0,
                422,
                "{name}"
            );
        }
        gateway
            .accept(with_options(json!({ "Metadata": { "customer": "eve@real.example" } })))
            .await;
    }
}

#[tokio::test]
async fn a_stored_notification_whose_options_add_someone_who_is_not_allowed_is_not_sent() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let options = json!({ "to": TO, "options": { "acme": { "cc": "+447700900123" } } });
    rig.write("rows.jsonl", notification_with("n", options).to_string());
    rig.run("send --file rows.jsonl").await.expect_exit(0);

    let gateway = rig.set("allow_recipients = ['+1555*']").serve().await;

    gateway.wait_for("n", "not_allowed").await;
    assert_eq!(rig.mock.record().calls, 0);
}
