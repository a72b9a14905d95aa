//! `didsend erase` and the retention periods remove personal data, and keep what is needed to
//! prevent duplicates. `retention` checks that no trace of the data is left.

use crate::rig::*;

const PERSONAL_DATA_TABLES: [&str; 6] =
    ["contents", "other_addresses", "attachments", "labels", "requests", "replies"];

fn with_secret_content(id: &str, to: &str) -> Value {
    json!({ "id": id, "to": to, "body": "secret ".repeat(2000), "labels": { "name": "secret" } })
}

#[tokio::test]
async fn erase_stops_open_notifications_and_does_not_wait_for_a_doubt_that_no_lookup_can_resolve() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("ada@shop.example", [Act::deliver(), lose_reply()]);
    let gateway = rig.add_operators().serve().await;
    for id in ["sent", "unknown"] {
        gateway.accept(with_secret_content(id, "ada@shop.example")).await;
        gateway.wait_until_idle(id).await;
    }
    rig.run("vendor pause acme").await.expect_exit(0);
    gateway.accept(with_secret_content("pending", "Ada <ADA@shop.example>")).await;
    gateway.accept(notification("nada@shop.example")).await;
    let erase = "erase --to ada@shop.example --note request-7";
    assert_contains(
        gateway.run_as("ada", erase).await.expect_exit(1).stderr,
        &["This would erase the personal data in 3 notifications", "nothing was erased"],
    );

    let erased = gateway.run_json_as("ada", &format!("{erase} --yes")).await;

    assert_eq!(pick(&erased, ["erased", "stopped", "waiting"]), json!([3, 2, []]));
    assert_eq!(
        pick(&gateway.fetch_record("unknown").await, ["state", "to"]),
        json!(["UNKNOWN", null])
    );
    assert_eq!(
        pick(&gateway.fetch_record("pending").await, ["reason", "to", "labels"]),
        json!(["erased", null, {}])
    );
    rig.run("replay unknown --note x --accept-duplicate-risk").await.expect_exit(1);
    rig.run("resolve unknown --as sent --note seen").await.expect_exit(0);
    rig.run("resolve unknown --as unknown --note unsure").await.expect_exit(1);
    let mut ledger = rig.open_ledger().await;
    for table in PERSONAL_DATA_TABLES {
        assert_eq!(ledger.count(table).await, usize::from(table == "contents"), "{table}");
    }
    assert_eq!(
        pick_each(&rig.run_json("log --action erase").await, ["id", "note"]),
        json!([["a***@shop.example", "request-7"]])
    );
    assert_eq!(gateway.submit(with_secret_content("sent", "ada@shop.example")).await.0, 200);
    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for("nada@shop.example", "SENT").await;
    assert_eq!(rig.mock.record().calls, 3);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn an_erased_doubt_loses_its_content_at_once_and_its_recipient_when_the_lookup_has_answered()
{
    let rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(answering(status_reply(500)));
    rig.mock.script(TO, [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.accept(json!({ "id": "n", "to": TO, "body": "Your diagnosis" })).await;
    gateway.wait_for("n", "UNKNOWN").await;

    assert_eq!(rig.run_json(&format!("erase --to {TO} --yes")).await["waiting"], json!(["n"]));

    wait_until_stored_nowhere(&rig, &["diagnosis".into()]).await;
    rig.mock.set_lookup(Lookup::Working);
    assert_eq!(
        pick(&gateway.wait_for("n", "SENT").await, ["erasure", "to"]),
        json!(["done", null])
    );
}

#[tokio::test]
async fn nothing_of_an_erased_recipient_stays_in_a_sqlite_file() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    for id in ids(50) {
        gateway
            .submit_batch([
                with_secret_content(&format!("p{id}"), "secret@shop.example"),
                notification(&id),
            ])
            .await;
    }
    gateway.wait_for_count("SENT", 100).await;
    let is_on_disk = || {
        ["didsend.db", "didsend.db-wal"].iter().any(|name| {
            String::from_utf8_lossy(&std::fs::read(rig.path(name)).unwrap()).contains("secret")
        })
    };
    assert!(is_on_disk());

    rig.run("erase --to secret@shop.example --yes").await.expect_exit(0);

    assert!(!is_on_disk());
}

#[tokio::test]
async fn a_reply_that_comes_after_the_erasure_is_not_kept() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    rig.wait_for_calls(1).await;
    assert_eq!(rig.run_json(&format!("erase --to {TO} --yes")).await["waiting"], json!(["n"]));

    rig.mock.release();

    assert_eq!(gateway.wait_for("n", "SENT").await["erasure"], "done");
    assert_eq!(rig.open_ledger().await.count("replies").await, 0);
}

#[tokio::test]
async fn retention_removes_finished_notifications_in_two_steps_and_keeps_open_ones_and_watermarks()
{
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let for_order = |id: &str, order: &str, version: u32| {
        notification_with(
            id,
            json!({ "order": { "id": order, "version": version }, "effect": "status", "labels": { "a": "b" } }),
        )
    };
    let gateway =
        rig.set("retention.personal_data = '100ms'").serve_with_unknown([lose_reply()]).await;
    let cancellation = json!({ "id": "end", "order": { "id": "2", "cancelled": true } });
    gateway
        .submit_batch([
            for_order("v2", "1", 2),
            cancellation,
            notification_with("plain", json!({ "order": { "id": "3" } })),
        ])
        .await;
    let mut ledger = rig.open_ledger().await;

    ledger.wait_for_count("contents", 0).await;
    let sent = gateway.fetch_record("v2").await;
    assert_eq!(
        (pick(&sent, ["state", "to"]), history_entries(&sent, "call_ended").len()),
        (json!(["SENT", null]), 1)
    );
    assert_eq!(gateway.submit(for_order("v2", "1", 2)).await.0, 200);
    gateway.stop().await;

    let gateway = rig.set("retention.records = '100ms'").serve().await;
    ledger.wait_for_count("notifications", 1).await;
    assert_eq!(
        (
            ledger.count("notifications").await,
            ledger.count("orders").await,
            gateway.count("SENT").await
        ),
        (1, 2, 0)
    );
    assert_eq!(pick(&gateway.fetch_record("n").await, ["state", "to"]), json!(["UNKNOWN", null]));
    for (notification, reason) in [
        (for_order("v1", "1", 1), "stale"),
        (for_order("v2", "1", 2), "same_effect"),
        (for_order("late", "2", 9), "order_cancelled"),
    ] {
        assert_eq!(gateway.submit(notification).await.1["reason"], reason);
    }
    gateway.accept(for_order("v3", "1", 3)).await;
    rig.wait_for_calls(4).await;
    assert_eq!(rig.recipients(), [TO, "plain", "v2", "v3"]);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_reply_for_a_notification_that_has_been_removed_harms_no_other() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(TO, [Act::deliver().over(Wire::Held)]);
    let frozen = rig.use_short_timeout().serve().await;
    frozen.send("n", TO).await;
    rig.wait_for_calls(1).await;
    frozen.process.signal("STOP");
    rig.mock.release();
    let other = rig.set("retention.records = '1ms'").serve().await;
    other.wait_for("n", "UNKNOWN").await;
    rig.run("resolve n --as sent --note seen").await.expect_exit(0);
    rig.open_ledger().await.wait_for_count("notifications", 0).await;
    other.stop().await;
    rig.run("send --id next --to next --body x --send-at 2099-01-01T00:00:00Z")
        .await
        .expect_exit(0);

    frozen.process.signal("CONT");

    frozen.accept(notification("last")).await;
    frozen.wait_for("last", "SENT").await;
    assert_eq!(frozen.fetch_record("next").await["revision"], 1);
    frozen.stop().await;
}
