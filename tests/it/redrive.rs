//! The archive of messages that could not be accepted: correcting them, redriving them with
//! `didsend archive replay`, and acknowledging them.

use crate::rig::*;

/// Redrives the archive entry with this number, with a corrected payload.
async fn redrive(rig: &Rig, number: u32, correction: &Value) -> CommandOutput {
    rig.write("fixed.json", format!("{correction}\n"));
    rig.run(&format!("archive replay {number} --note fixed --file fixed.json")).await
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn poison_is_redriven_only_once_it_is_corrected_and_then_only_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let poison = json!({ "id": "p", "to": "p", "text": "Hello" });
    let (gateway, _queue) = rig.serve_with_archived(std::slice::from_ref(&poison)).await;

    assert_contains(
        rig.run("archive replay 1 --note x").await.expect_exit(1).stderr,
        &["the message is unchanged"],
    );
    assert_contains(
        redrive(&rig, 1, &poison).await.expect_exit(1).stderr,
        &["the message is unchanged"],
    );
    assert_contains(
        redrive(&rig, 1, &json!({ "id": "p" })).await.expect_exit(1).stderr,
        &["`to` is required"],
    );
    redrive(&rig, 1, &notification("p")).await.expect_exit(0);
    assert_contains(
        redrive(&rig, 1, &notification("q")).await.expect_exit(1).stderr,
        &["replayed already"],
    );

    let correction = &gateway.wait_for("p", "SENT").await["correction"];
    let entry = rig.run_json("archive show 1").await;
    assert_eq!(
        pick(correction, ["archive_entry", "original_id", "original_sha256"]),
        json!([1, "p", entry["sha256"]])
    );
    assert_ne!(correction["sha256"], entry["sha256"]);
    assert_eq!(pick(&entry, ["state", "replayed_as"]), json!(["replayed", "p"]));
    assert_eq!(rig.recipients(), ["p"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_same_bytes_are_redriven_once_the_config_that_refused_them_has_changed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, queue) =
        rig.serve_with_archived(&[notification_with("routed", json!({ "route": "new" }))]).await;
    gateway.stop().await;
    rig.set(&format!(
        "tenants.default.signing_secrets = ['{SECRET}']\nsources.orders.require_signature = true"
    ));
    let gateway = rig.serve().await;
    queue.publish_raw([signed_message(notification("signed"), OTHER_SECRET)]).await;
    queue.publish([notification("forged")]).await;
    rig.wait_for_archived(3).await;
    gateway.stop().await;
    assert_eq!(rig.run_json("archive replay --all --note x --yes").await["done"], 0);

    rig.add_vendor("new", "MOCK").set(&format!(
        "default_route = 'acme'\ntenants.default.signing_secrets = ['{OTHER_SECRET}']"
    ));
    assert_eq!(
        pick(&rig.run_json("archive replay --all --note x --yes").await, ["done", "skipped"]),
        json!([2, 1])
    );

    rig.serve().await.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["routed", "signed"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_conflict_needs_a_new_id_and_a_resubmitted_or_foreign_message_cannot_be_redriven() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.run("send --id taken --to first --body x").await.expect_exit(0);
    let poisons = [
        notification("taken"),
        json!({ "id": "resent" }),
        notification_with("theirs", json!({ "tenant": "other" })),
    ];
    let (gateway, _queue) = rig.serve_with_archived(&poisons).await;
    gateway.accept(notification("resent")).await;

    let same_id = notification_with("taken", json!({ "body": "Changed" }));
    assert_contains(
        redrive(&rig, 1, &same_id).await.expect_exit(1).stderr,
        &["give this message a new ID"],
    );
    redrive(&rig, 1, &notification("new")).await.expect_exit(0);
    assert_contains(
        redrive(&rig, 2, &notification("again")).await.expect_exit(1).stderr,
        &["the ledger has \"resent\" already"],
    );
    assert_contains(
        redrive(&rig, 3, &notification("theirs")).await.expect_exit(1).stderr,
        &["another tenant"],
    );

    gateway.wait_for_count("SENT", 3).await;
    assert_eq!(rig.recipients(), ["first", "new", "resent"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_corrections_at_once_make_one_notification() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_operators().set("replay = { approval = false, rate = '100000/s' }");
    let (gateway, _queue) = rig.serve_with_archived(&[json!("junk")]).await;

    let replays = ids(8).into_iter().map(|id| {
        let body = json!({ "note": "x", "payload": notification(&id).to_string() });
        status_and_json(gateway.post("/v1/archive/1/replay").bearer_auth("ada").json(&body))
    });
    let answers = futures_util::future::join_all(replays).await;

    assert_eq!(answers.iter().filter(|(status, _)| *status == 200).count(), 1);
    gateway.wait_for_count("SENT", 1).await;
    assert_eq!(rig.run_json("list").await["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_correction_is_approved_by_someone_who_can_see_it_and_is_hidden_from_a_viewer() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, _queue) = rig
        .add_operators()
        .serve_with_archived(&[notification_with("p", json!({ "send_at": "Hello" }))])
        .await;
    redrive(&rig, 1, &notification("p")).await.expect_exit(0);

    for command in ["archive list", "archive show 1", "approval list", "approval show 1"] {
        let seen = gateway.run_json_as("vic", command).await;
        assert!(!seen.to_string().contains("Hello") && seen["raw_base64"].is_null(), "{seen}");
    }
    assert_contains(
        gateway.run_as("bob", "approval show 1").await.expect_exit(0).stdout,
        &["\"body\":\"Hello\""],
    );
    gateway.run_as("bob", "approval approve 1").await.expect_exit(0);

    gateway.wait_for("p", "SENT").await;
    assert_eq!(rig.recipients(), ["p"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn poison_alerts_until_it_is_acknowledged_and_again_if_it_comes_back() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let (_gateway, queue) = rig.serve_with_archived(&[json!("junk")]).await;
    webhook.wait_for_posts(1).await;
    rig.run("check").await.expect_exit(0);
    rig.run("check --all").await.expect_exit(2);

    rig.run("archive assign 1 --assignee ada").await.expect_exit(0);
    rig.run("archive note 1 --note asked").await.expect_exit(0);
    assert_contains(
        rig.run("archive ack 1 --note x --if-revision 1").await.expect_exit(1).stderr,
        &["has changed"],
    );
    rig.run("archive ack --assigned-to ada --note unwanted --yes").await.expect_exit(0);
    webhook.wait_for_posts(2).await;
    assert_contains(
        rig.run("archive show 1").await.stdout,
        &["assigned to ada", "asked", "unwanted"],
    );
    queue.publish([json!("junk")]).await;

    assert_eq!(
        webhook.wait_for_summaries(3).await,
        ["firing", "resolved", "firing"].map(|status| format!("orders poison_archived {status}"))
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn erasure_and_retention_reach_the_archive_and_the_corrections_that_wait() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let poisons =
        [json!({ "id": "a", "to": "+1 555 0100" }), json!({ "id": "b", "to": "+155501009" })];
    let (gateway, _queue) = rig.add_operators().serve_with_archived(&poisons).await;
    redrive(&rig, 2, &json!({ "id": "b", "to": TO, "body": "x" })).await.expect_exit(0);

    let erased = rig.run_json(&format!("erase --to {TO} --yes")).await;

    assert_eq!(pick(&erased, ["archive_entries", "approvals"]), json!([[1], [1]]));
    assert_contains(erased["out_of_reach"].to_string(), &["broker's queue", "Backups"]);
    assert_eq!(
        pick_each(&rig.run_json("archive list").await, ["number", "erased"]),
        json!([[2, false], [1, true]])
    );
    assert_contains(redrive(&rig, 1, &notification("a")).await.expect_exit(1).stderr, &["erased"]);
    gateway.stop().await;
    let gateway = rig.set("retention.personal_data = '1ms'").serve().await;
    rig.open_ledger().await.wait_for_count("archive WHERE raw IS NULL", 2).await;
    gateway.stop().await;
    let _gateway = rig.set("retention.records = '1ms'").serve().await;
    rig.open_ledger().await.wait_for_count("archive", 0).await;
}
