//! Within a priority, tenants take turns by weight, and no tenant can rise above its priority.

use crate::rig::*;

/// Stores notifications for the tenant, each sent to `TENANT-NUMBER`.
async fn enqueue_for(rig: &Rig, tenant: &str, count: usize, fields: Value) {
    let line = |id| format!("{}\n", notification_with(&format!("{tenant}-{id}"), fields.clone()));
    rig.write("backlog.jsonl", ids(count).into_iter().map(line).collect::<String>());
    rig.run(&format!("send --file backlog.jsonl --tenant {tenant}")).await.expect_exit(0);
}

/// How many of the first `calls` messages that the vendor got were this tenant's.
fn share_of(tenant: &str, calls: usize, mock: &MockProvider) -> usize {
    recipients_of(mock)[..calls].iter().filter(|to| to.starts_with(tenant)).count()
}

async fn rig_with_tenants(heavy_weight: u32) -> Rig {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(&format!(
        "tenants.heavy = {{ api_keys = ['heavy-key'], weight = {heavy_weight} }}
         tenants.light.api_keys = ['light-key']"
    ));
    rig
}

async fn wait_for_deliveries(mock: &MockProvider, count: usize) {
    wait_until("enough are delivered", async || mock.record().delivered.len() >= count).await;
}

#[tokio::test]
async fn a_receipt_does_not_wait_behind_another_tenants_campaign() {
    let mut rig = rig_with_tenants(1).await;
    enqueue_for(rig.set("vendors.acme.rate = '20/s'"), "heavy", 3000, json!({})).await;
    let gateway = rig.serve().await;
    rig.wait_for_calls(1).await;

    let receipt = gateway.post("/v1/notifications").bearer_auth("light-key");
    assert_eq!(status_and_json(receipt.json(&notification("receipt"))).await.0, 202);
    let claimed = rig.open_ledger().await.count("notifications WHERE state <> 'PENDING'").await;

    let position = async || rig.mock.received().iter().position(|call| call.to == "receipt");
    let position = wait_for_some("the receipt is sent", position).await;
    assert!(position <= claimed + 3, "it was call {position}, and {claimed} had been claimed");
}

#[tokio::test]
async fn tenants_share_a_rate_by_weight_across_gateways() {
    let mut rig = rig_with_tenants(3).await;
    rig.set("vendors.acme.rate = '200/s'");
    enqueue_for(&rig, "light", 600, json!({})).await;
    enqueue_for(&rig, "heavy", 600, json!({})).await;

    let _gateways = [rig.serve().await, rig.serve().await, rig.serve().await];

    wait_for_deliveries(&rig.mock, 400).await;
    let heavy = share_of("heavy", 400, &rig.mock);
    assert!((280..=320).contains(&heavy), "{heavy} of 400");
}

#[tokio::test]
async fn one_claim_is_shared_by_weight_and_takes_up_what_a_tenant_leaves_unused() {
    for (light_backlog, light_share) in [(100, 10), (3, 3)] {
        let mut rig = rig_with_tenants(3).await;
        rig.set("vendors.acme.concurrency = 40");
        enqueue_for(&rig, "heavy", 100, json!({})).await;
        enqueue_for(&rig, "light", light_backlog, json!({})).await;
        for id in ids(100) {
            for tenant in ["heavy", "light"] {
                rig.mock.script(&format!("{tenant}-{id}"), [Act::deliver().over(Wire::Held)]);
            }
        }

        let _gateway = rig.serve().await;

        wait_for_deliveries(&rig.mock, 40).await;
        assert_eq!(share_of("light", 40, &rig.mock), light_share);
    }
}

#[tokio::test]
async fn a_higher_priority_goes_first_whatever_the_weights() {
    let mut rig = rig_with_tenants(1000).await;
    rig.set("vendors.acme.concurrency = 1");
    enqueue_for(&rig, "heavy", 10, json!({ "priority": "low" })).await;
    enqueue_for(&rig, "light", 10, json!({})).await;

    let _gateway = rig.serve().await;

    wait_for_deliveries(&rig.mock, 20).await;
    assert_eq!(share_of("light", 10, &rig.mock), 10);
}

#[tokio::test]
async fn tenants_take_turns_at_a_backup_too() {
    let mut rig = rig_with_tenants(1).await;
    let backup = rig.add_backup().await;
    rig.set("vendors.backup.concurrency = 1");
    enqueue_for(&rig, "heavy", 50, json!({})).await;
    enqueue_for(&rig, "light", 50, json!({})).await;
    rig.run("vendor pause acme").await.expect_exit(0);

    let _gateway = rig.serve().await;

    wait_for_deliveries(&backup, 20).await;
    assert_eq!(share_of("light", 20, &backup), 10);
}

#[tokio::test]
async fn a_priority_above_the_tenants_maximum_is_lowered_and_the_history_says_so() {
    let mut rig = rig_with_tenants(1).await;
    rig.set("tenants.heavy.max_priority = 'low'\nvendors.acme.concurrency = 1");
    enqueue_for(&rig, "heavy", 5, json!({ "priority": "high" })).await;
    enqueue_for(&rig, "light", 5, json!({})).await;

    let _gateway = rig.serve().await;

    wait_for_deliveries(&rig.mock, 10).await;
    assert_eq!(share_of("light", 5, &rig.mock), 5);
    let record = rig.run_json("show heavy-n00000").await;
    let lowered = history_entries(&record, "priority_lowered")[0];
    assert_eq!(record["priority"], "low");
    assert_contains(lowered["text"].as_str().unwrap(), &["from high to low", "max_priority"]);
    assert!(
        history_entries(&rig.run_json("show light-n00000").await, "priority_lowered").is_empty()
    );
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_lowered_notification_is_not_exempt_from_the_backlog_limit() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        rig.set("tenants.default = { max_priority = 'normal', max_backlog = 1 }").serve().await;
    rig.run("vendor pause acme").await.expect_exit(0);

    let urgent = ["a", "b"].map(|id| notification_with(id, json!({ "priority": "high" })));

    assert_eq!(gateway.submit_batch(urgent).await, [202, 429]);
}

#[tokio::test]
async fn a_wrong_weight_or_priority_in_the_config_is_named() {
    let cases = [
        ("weight = 0", ["tenants.shop.weight", "from 1 to 1000"]),
        ("weight = 1001", ["tenants.shop.weight", "from 1 to 1000"]),
        ("max_priority = 'urgent'", ["tenants.shop.max_priority", "normal"]),
    ];
    for (setting, expected) in cases {
        let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;

        let output = rig.set(&format!("tenants.shop.{setting}")).run("config check").await;

        assert_contains(output.expect_exit(1).stderr, &expected);
    }
}
