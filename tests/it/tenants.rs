//! An API key gives access to one tenant's notifications, and to no other tenant's.

use crate::rig::*;

#[tokio::test]
async fn a_key_shows_a_tenant_its_own_notifications_and_no_others() {
    let mut rig = Rig::new(VendorOffers::KeyAndLookup).await;
    let gateway = rig
        .set("tenants = { a.api_keys = ['old-a', 'new-a'], b.api_keys = ['key-b'] }")
        .serve()
        .await;
    let ask = async |request: reqwest::RequestBuilder, key| {
        status_and_json(request.bearer_auth(key)).await
    };
    for (key, id) in [("old-a", "shared"), ("new-a", "only-a"), ("key-b", "shared")] {
        assert_eq!(
            ask(
                gateway.post("/v1/notifications").json(&notification_with(id, json!({ "to": TO }))),
                key
            )
            .await
            .0,
            202
        );
    }

    for path in ["/v1/stats", "/v1/notifications", "/v1/notifications/shared", "/metrics"] {
        assert_eq!(
            (status_and_json(gateway.get(path)).await.0, ask(gateway.get(path), "key").await.0),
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
        status_and_json(gateway.get("/readyz").header("host", "notify.shop.example")).await.0,
        200
    );
    rig.wait_for_calls(3).await;
    assert_eq!(rig.calls_and_deliveries(TO), (3, 3), "one ID in two tenants must have two keys");
    assert_contains(rig.run("show shared").await.expect_exit(1).stderr, &["--tenant"]);
    assert_eq!(rig.run_json("show shared --tenant b").await["tenant"], "b");
}

const TENANTS: &str = "tenants = { a.api_keys = ['a-old', 'a-new'], b.api_keys = ['b-key'] }";

#[tokio::test]
async fn any_of_a_tenants_keys_can_commit_its_prepared_messages_and_no_other_key_can() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set(TENANTS).serve().await;
    let prepared = notification_with("n", json!({ "prepare": true }));
    status_and_json(gateway.post("/v1/notifications").bearer_auth("a-old").json(&prepared)).await;
    let act = async |action: &str, key| {
        status_and_json(gateway.post(&format!("/v1/notifications/n/{action}")).bearer_auth(key))
            .await
            .0
    };

    for action in ["commit", "rollback", "cancel"] {
        assert_eq!([act(action, "b-key").await, act(action, "none").await], [404, 401]);
    }

    assert_eq!(act("commit", "a-new").await, 200);
    rig.wait_for_calls(1).await;
}

#[tokio::test]
async fn one_tenants_order_does_not_affect_another_tenants() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set(TENANTS).serve().await;

    for (key, version) in [("a-new", 2), ("b-key", 1)] {
        let order = json!({ "id": "7", "version": version, "cancelled": true });
        let notification = notification_with(key, json!({ "order": order, "effect": "sms" }));
        status_and_json(gateway.post("/v1/notifications").bearer_auth(key).json(&notification))
            .await;
    }

    rig.wait_for_calls(2).await;
    assert_eq!(rig.recipients(), ["a-new", "b-key"]);
}

#[tokio::test]
async fn a_tenant_can_use_only_its_own_routes() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_vendor("bulk", "MOCK").set(TENANTS);
    let gateway = rig.set("default_route = 'acme'\ntenants.b.routes = ['bulk']").serve().await;
    let submit = async |notification: Value| {
        status_and_json(gateway.post("/v1/notifications").bearer_auth("b-key").json(&notification))
            .await
    };

    let (status, problem) = submit(notification_with("refused", json!({ "route": "acme" }))).await;
    let (_, record) = submit(notification("allowed")).await;

    assert_eq!(
        (status, &problem["detail"]),
        (422, &json!("`route` is not known; use one of bulk"))
    );
    assert_eq!(record["vendor"], "bulk");
    rig.wait_for_calls(1).await;
    assert_eq!(rig.recipients(), ["allowed"]);
}

#[tokio::test]
async fn the_metrics_that_a_key_shows_count_only_its_tenant() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("n", [lose_reply()]);
    let gateway = rig.set(TENANTS).serve().await;
    let metrics = async |key| {
        gateway.get("/metrics").bearer_auth(key).send().await.unwrap().text().await.unwrap()
    };

    status_and_json(
        gateway.post("/v1/notifications").bearer_auth("a-new").json(&notification("n")),
    )
    .await;

    let aged = "didsend_unknown_oldest_age_seconds{vendor=\"acme\"}";
    wait_until("the notification ages", async || {
        metrics("a-new").await.contains(&format!("{aged} 1"))
    })
    .await;
    assert_contains(
        metrics("a-new").await,
        &["didsend_unknown{vendor=\"acme\"} 1", "accepted_total 1"],
    );
    let others = metrics("b-key").await;
    assert_contains(&others, &[aged]);
    assert!(others.lines().all(|line| line.starts_with('#') || line.ends_with(" 0")), "{others}");
}
