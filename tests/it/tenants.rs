//! A key opens one tenant's notifications, and no other's.

use crate::rig::*;

#[tokio::test]
async fn a_key_shows_a_tenant_its_own_notifications_and_no_others() {
    let mut rig = Rig::new(Offers::Both).await;
    let gateway = rig
        .set("tenants = { a.api_keys = ['old-a', 'new-a'], b.api_keys = ['key-b'] }")
        .serve()
        .await;
    let ask = async |request: reqwest::RequestBuilder, key| {
        Gateway::answer(request.bearer_auth(key)).await
    };
    for (key, id) in [("old-a", "shared"), ("new-a", "only-a"), ("key-b", "shared")] {
        assert_eq!(
            ask(gateway.post("/v1/notifications").json(&note_with(id, json!({ "to": TO }))), key)
                .await
                .0,
            202
        );
    }

    for path in ["/v1/stats", "/v1/notifications", "/v1/notifications/shared", "/metrics"] {
        assert_eq!(
            (Gateway::answer(gateway.get(path)).await.0, ask(gateway.get(path), "key").await.0),
            (401, 401)
        );
    }
    assert_eq!(ask(gateway.get("/v1/notifications/only-a"), "key-b").await.0, 404);
    assert_eq!(ask(gateway.post("/v1/notifications/only-a/cancel"), "key-b").await.0, 404);
    assert_eq!(
        ask(gateway.get("/v1/notifications"), "key-b").await.1["items"].as_array().unwrap().len(),
        1
    );
    let counts = ask(gateway.get("/v1/stats"), "new-a").await.1["states"].clone();
    assert_eq!(counts.as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), 2);
    assert_eq!(
        Gateway::answer(gateway.get("/readyz").header("host", "notify.shop.example")).await.0,
        200
    );
    rig.until_calls(3).await;
    assert_eq!(rig.calls_and_deliveries(TO), (3, 3), "one ID in two tenants must have two keys");
    assert_has(rig.run("show shared").await.expect(1).stderr, &["--tenant"]);
    assert_eq!(rig.json("show shared --tenant b").await["tenant"], "b");
}

const TENANTS: &str = "tenants = { a.api_keys = ['a-old', 'a-new'], b.api_keys = ['b-key'] }";

#[tokio::test]
async fn any_of_a_tenants_keys_decides_its_half_messages_and_no_other_key_does() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.set(TENANTS).serve().await;
    let half = note_with("n", json!({ "prepare": true }));
    Gateway::answer(gateway.post("/v1/notifications").bearer_auth("a-old").json(&half)).await;
    let act = async |action: &str, key| {
        Gateway::answer(gateway.post(&format!("/v1/notifications/n/{action}")).bearer_auth(key))
            .await
            .0
    };

    for action in ["commit", "rollback", "cancel"] {
        assert_eq!([act(action, "b-key").await, act(action, "none").await], [404, 401]);
    }

    assert_eq!(act("commit", "a-new").await, 200);
    rig.until_calls(1).await;
}

#[tokio::test]
async fn one_tenants_order_is_nothing_to_anothers() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.set(TENANTS).serve().await;

    for (key, version) in [("a-new", 2), ("b-key", 1)] {
        let order = json!({ "id": "7", "version": version, "cancelled": true });
        let note = note_with(key, json!({ "order": order, "effect": "sms" }));
        Gateway::answer(gateway.post("/v1/notifications").bearer_auth(key).json(&note)).await;
    }

    rig.until_calls(2).await;
    assert_eq!(rig.recipients(), ["a-new", "b-key"]);
}

#[tokio::test]
async fn a_tenant_can_use_only_its_own_routes() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_vendor("bulk", "MOCK").set(TENANTS);
    let gateway = rig.set("default_route = 'acme'\ntenants.b.routes = ['bulk']").serve().await;
    let submit = async |note: Value| {
        Gateway::answer(gateway.post("/v1/notifications").bearer_auth("b-key").json(&note)).await
    };

    let (status, problem) = submit(note_with("refused", json!({ "route": "acme" }))).await;
    let (_, record) = submit(note("allowed")).await;

    assert_eq!(
        (status, &problem["detail"]),
        (422, &json!("`route` is not known; use one of bulk"))
    );
    assert_eq!(record["vendor"], "bulk");
    rig.until_calls(1).await;
    assert_eq!(rig.recipients(), ["allowed"]);
}

#[tokio::test]
async fn the_metrics_that_a_key_shows_count_only_its_tenant() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.mock.script("n", [lose_reply()]);
    let gateway = rig.set(TENANTS).serve().await;
    let metrics = async |key| {
        gateway.get("/metrics").bearer_auth(key).send().await.unwrap().text().await.unwrap()
    };

    Gateway::answer(gateway.post("/v1/notifications").bearer_auth("a-new").json(&note("n"))).await;

    let aged = "didsend_unknown_oldest_age_seconds{vendor=\"acme\"}";
    until("it ages", async || metrics("a-new").await.contains(&format!("{aged} 1")).then_some(()))
        .await;
    assert_has(metrics("a-new").await, &["didsend_unknown{vendor=\"acme\"} 1", "accepted_total 1"]);
    let others = metrics("b-key").await;
    assert_has(&others, &[aged]);
    assert!(others.lines().all(|line| line.starts_with('#') || line.ends_with(" 0")), "{others}");
}
