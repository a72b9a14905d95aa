//! Which vendor's word counts, and which of its IDs name the same message.

use crate::rig::*;

/// Lets this vendor call back, in the mock's plain form.
fn let_call_back(rig: &mut Rig, vendor: &str) {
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
    let mut rig = Rig::new(Offers::Neither).await;
    let _backup = rig.add_backup().await;
    let url = rig.mock.url();
    rig.add_vendor("other", &url)
        .set("vendors.other.send.json.reference = '{{ idempotency_key }}'");
    let_call_back(&mut rig, "other");
    let_call_back(&mut rig, "acme");
    let gateway = rig.in_doubt([lose_reply()]).await;
    let before = gateway.until_at_rest("n").await;
    let callback =
        json!({ "reference": before["idempotency_key"], "id": "m1", "status": "delivered" });

    call_back(&gateway, "other", callback.clone()).await;
    assert_eq!(gateway.record("n").await, before);

    call_back(&gateway, "acme", callback).await;
    assert_eq!(pick(&gateway.record("n").await, ["state", "vendor"]), json!(["SENT", "acme"]));
}

#[tokio::test]
async fn a_message_id_with_and_without_angle_brackets_is_one_message() {
    let (bare, bracketed) = ("a.1@mg.shop.example", "<a.1@mg.shop.example>");
    let cases = [(bracketed, bare), (bare, bracketed)].into_iter();
    for ((in_reply, in_callback), has_key) in cases.flat_map(|ids| [(ids, true), (ids, false)]) {
        let mut rig = Rig::new(Offers::Neither).await;
        let_call_back(&mut rig, "acme");
        rig.mock.script(TO, [Act::deliver().saying(reply(200, json!({ "id": in_reply })))]);
        let gateway = rig.serve().await;
        gateway.send("n", TO).await;
        let key = gateway.until("n", "SENT").await["idempotency_key"].take();

        let reference = if has_key { key } else { Value::Null };
        let callback = json!({ "reference": reference, "id": in_callback, "status": "delivered" });
        call_back(&gateway, "acme", callback).await;

        let outcome =
            pick(&gateway.record("n").await, ["delivery", "contradiction", "vendor_message_id"]);
        assert_eq!(outcome, json!(["delivered", null, in_reply]));
        let found = rig.json(&format!("list --vendor-message-id {in_callback}")).await;
        assert_eq!(each(&found, ["id"]), json!([["n"]]));
    }
}

#[tokio::test]
async fn a_callback_that_comes_before_the_reply_is_matched_with_or_without_angle_brackets() {
    let mut rig = Rig::new(Offers::Neither).await;
    let_call_back(&mut rig, "acme");
    rig.mock.script(TO, [Act::deliver().saying(reply(200, json!({ "id": "<a.1@shop.example>" })))]);
    let gateway = rig.serve().await;

    call_back(&gateway, "acme", json!({ "id": "a.1@shop.example", "status": "delivered" })).await;
    gateway.send("n", TO).await;

    assert_eq!(gateway.until("n", "SENT").await["delivery"], "delivered");
}

#[tokio::test]
async fn thousands_of_message_ids_for_one_row_raise_the_alert_and_leave_a_short_record() {
    let mut rig = Rig::new(Offers::Neither).await;
    let_call_back(&mut rig, "acme");
    let gateway = rig.in_doubt([lose_reply()]).await;
    let key = gateway.record("n").await["idempotency_key"].take();

    let item =
        |number| json!({ "reference": key, "id": format!("m{number}"), "status": "delivered" });
    call_back(&gateway, "acme", (0..16_000).map(item).collect()).await;

    let record = gateway.record("n").await;
    assert_eq!(pick(&record, ["state", "contradiction"]), json!(["SENT", "second_message"]));
    assert_eq!(entries(&record, "called_back").len(), 10);
}
