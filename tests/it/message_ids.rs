//! Matching callbacks to notifications: which vendor may report on a notification, and when two
//! vendor message IDs mean the same message.

use crate::rig::*;

/// Configures callbacks for this vendor, in the format of the mock's own API.
fn enable_callbacks(rig: &mut Rig, vendor: &str) {
    rig.set(&format!(
        "[vendors.{vendor}.callback]
        bearer_token = 'token-of-{vendor}'
        records = '$'
        status = '$.status'
        message_id = '$.id'
        reference = '$.reference'
        sent = ['delivered']
        delivered = ['delivered']"
    ));
}

async fn call_back(gateway: &Gateway, vendor: &str, body: Value) {
    let request = gateway.post(&format!("/v1/callbacks/{vendor}")).json(&body);
    let answer = request.bearer_auth(format!("token-of-{vendor}")).send().await.unwrap();
    assert_eq!(answer.status(), 200);
}

#[tokio::test]
async fn a_callback_from_a_vendor_that_is_not_on_the_route_changes_nothing() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let _backup = rig.add_backup().await;
    let url = rig.mock.url();
    rig.add_vendor("other", &url)
        .set("vendors.other.send.json.reference = '{{ idempotency_key }}'");
    enable_callbacks(&mut rig, "other");
    enable_callbacks(&mut rig, "acme");
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    let before = gateway.wait_until_idle("n").await;
    let callback =
        json!({ "reference": before["idempotency_key"], "id": "m1", "status": "delivered" });

    call_back(&gateway, "other", callback.clone()).await;
    assert_eq!(gateway.fetch_record("n").await, before);

    call_back(&gateway, "acme", callback).await;
    assert_eq!(
        pick(&gateway.fetch_record("n").await, ["state", "vendor"]),
        json!(["SENT", "acme"])
    );
}

#[tokio::test]
async fn a_message_id_with_and_without_angle_brackets_is_one_message() {
    let bare = "a.1@mg.shop.example";
    let bracketed = "<a.1@mg.shop.example>";
    let cases = [
        (bracketed, bare, true),
        (bracketed, bare, false),
        (bare, bracketed, true),
        (bare, bracketed, false),
    ];
    for (in_reply, in_callback, has_key) in cases {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        enable_callbacks(&mut rig, "acme");
        rig.mock.script(TO, [Act::deliver().saying(json_reply(200, json!({ "id": in_reply })))]);
        let gateway = rig.serve().await;
        gateway.send("n", TO).await;
        let key = gateway.wait_for("n", "SENT").await["idempotency_key"].take();

        let reference = if has_key { key } else { Value::Null };
        let callback = json!({ "reference": reference, "id": in_callback, "status": "delivered" });
        call_back(&gateway, "acme", callback).await;

        let fields = pick(
            &gateway.fetch_record("n").await,
            ["delivery", "contradiction", "vendor_message_id"],
        );
        assert_eq!(fields, json!(["delivered", null, in_reply]));
        let found = rig.run_json(&format!("list --vendor-message-id {in_callback}")).await;
        assert_eq!(pick_each(&found, ["id"]), json!([["n"]]));
    }
}

#[tokio::test]
async fn a_callback_that_comes_before_the_reply_is_matched_with_or_without_angle_brackets() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    enable_callbacks(&mut rig, "acme");
    rig.mock.script(
        TO,
        [Act::deliver().saying(json_reply(200, json!({ "id": "<a.1@shop.example>" })))],
    );
    let gateway = rig.serve().await;

    call_back(&gateway, "acme", json!({ "id": "a.1@shop.example", "status": "delivered" })).await;
    gateway.send("n", TO).await;

    assert_eq!(gateway.wait_for("n", "SENT").await["delivery"], "delivered");
}

#[tokio::test]
async fn thousands_of_message_ids_for_one_notification_raise_the_alert_and_leave_a_short_record() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    enable_callbacks(&mut rig, "acme");
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    let key = gateway.fetch_record("n").await["idempotency_key"].take();

    let item =
        |number| json!({ "reference": key, "id": format!("m{number}"), "status": "delivered" });
    call_back(&gateway, "acme", (0..16_000).map(item).collect()).await;

    let record = gateway.fetch_record("n").await;
    assert_eq!(pick(&record, ["state", "contradiction"]), json!(["SENT", "second_message"]));
    assert_eq!(history_entries(&record, "called_back").len(), 10);
}
