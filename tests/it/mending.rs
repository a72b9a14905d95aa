//! Seeing to the failure archive.

use crate::{alerts::Hook, broker::signed, rig::*};

/// A gateway, and these messages as the archive's entries 1, 2 and so on.
pub async fn archived(rig: &mut Rig, messages: &[Value]) -> (Gateway, Queue) {
    let queue = Queue::new();
    let gateway = rig.set(&queue.source()).serve().await;
    gateway.until_source("up").await;
    for (before, message) in messages.iter().enumerate() {
        queue.publish([message.clone()]).await;
        rig.until_archived(before + 1).await;
    }
    (gateway, queue)
}

async fn replay(rig: &Rig, number: u32, correction: &Value) -> Outcome {
    rig.write("fixed.json", format!("{correction}\n"));
    rig.run(&format!("archive replay {number} --note fixed --file fixed.json")).await
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn poison_is_replayed_only_once_it_is_corrected_and_then_only_once() {
    let mut rig = Rig::new(Offers::Neither).await;
    let poison = json!({ "id": "p", "to": "p", "text": "Hello" });
    let (gateway, _queue) = archived(&mut rig, std::slice::from_ref(&poison)).await;

    assert_has(
        rig.run("archive replay 1 --note x").await.expect(1).stderr,
        &["the bytes are the same"],
    );
    assert_has(replay(&rig, 1, &poison).await.expect(1).stderr, &["the bytes are the same"]);
    assert_has(
        replay(&rig, 1, &json!({ "id": "p" })).await.expect(1).stderr,
        &["`to` is required"],
    );
    replay(&rig, 1, &note("p")).await.expect(0);
    assert_has(replay(&rig, 1, &note("q")).await.expect(1).stderr, &["replayed already"]);

    let (correction, entry) =
        (&gateway.until("p", "SENT").await["correction"], rig.json("archive show 1").await);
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
async fn the_same_bytes_are_replayed_once_the_config_that_refused_them_has_changed() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (gateway, queue) =
        archived(&mut rig, &[note_with("routed", json!({ "route": "new" }))]).await;
    gateway.stop().await;
    rig.set(&format!(
        "tenants.default.signing_secrets = ['{SECRET}']\nsources.orders.require_signature = true"
    ));
    let gateway = rig.serve().await;
    queue.publish_raw([signed(note("signed"), OTHER_SECRET)]).await;
    queue.publish([note("forged")]).await;
    rig.until_archived(3).await;
    gateway.stop().await;
    assert_eq!(rig.json("archive replay --all --note x --yes").await["done"], 0);

    rig.add_vendor("new", "MOCK").set(&format!(
        "default_route = 'acme'\ntenants.default.signing_secrets = ['{OTHER_SECRET}']"
    ));
    assert_eq!(
        pick(&rig.json("archive replay --all --note x --yes").await, ["done", "skipped"]),
        json!([2, 1])
    );

    rig.serve().await.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["routed", "signed"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_conflict_needs_a_new_id_and_what_its_producer_resent_or_another_tenant_owns_stays_put() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.run("send --id taken --to first --body x").await.expect(0);
    let poisons = [
        note("taken"),
        json!({ "id": "resent" }),
        note_with("theirs", json!({ "tenant": "other" })),
    ];
    let (gateway, _queue) = archived(&mut rig, &poisons).await;
    gateway.accept(note("resent")).await;

    let same_id = note_with("taken", json!({ "body": "Changed" }));
    assert_has(replay(&rig, 1, &same_id).await.expect(1).stderr, &["a conflict needs a new ID"]);
    replay(&rig, 1, &note("new")).await.expect(0);
    assert_has(
        replay(&rig, 2, &note("again")).await.expect(1).stderr,
        &["the ledger has \"resent\" already"],
    );
    assert_has(replay(&rig, 3, &note("theirs")).await.expect(1).stderr, &["another tenant's"]);

    gateway.until_count("SENT", 3).await;
    assert_eq!(rig.recipients(), ["first", "new", "resent"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn two_corrections_at_once_make_one_notification() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_staff().set("replay = { approval = false, rate = '100000/s' }");
    let (gateway, _queue) = archived(&mut rig, &[json!("junk")]).await;

    let replays = ids(8).into_iter().map(|id| {
        let body = json!({ "note": "x", "payload": note(&id).to_string() });
        Gateway::answer(gateway.post("/v1/archive/1/replay").bearer_auth("ada").json(&body))
    });
    let answers = futures_util::future::join_all(replays).await;

    assert_eq!(answers.iter().filter(|(status, _)| *status == 200).count(), 1);
    gateway.until_count("SENT", 1).await;
    assert_eq!(rig.json("list").await["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_correction_is_approved_by_someone_who_can_see_it_and_is_hidden_from_a_viewer() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (gateway, _queue) =
        archived(rig.add_staff(), &[note_with("p", json!({ "send_at": "Hello" }))]).await;
    replay(&rig, 1, &note("p")).await.expect(0);

    for words in ["archive list", "archive show 1", "approval list", "approval show 1"] {
        let seen = gateway.json_as("vic", words).await;
        assert!(!seen.to_string().contains("Hello") && seen["raw_base64"].is_null(), "{seen}");
    }
    assert_has(
        gateway.run_as("bob", "approval show 1").await.expect(0).stdout,
        &["\"body\":\"Hello\""],
    );
    gateway.run_as("bob", "approval approve 1").await.expect(0);

    gateway.until("p", "SENT").await;
    assert_eq!(rig.recipients(), ["p"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn poison_alerts_until_someone_has_seen_to_it_and_again_if_it_comes_back() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let (_gateway, queue) = archived(&mut rig, &[json!("junk")]).await;
    hook.until_posts(1).await;
    rig.run("check").await.expect(0);
    rig.run("check --all").await.expect(2);

    rig.run("archive assign 1 --assignee ada").await.expect(0);
    rig.run("archive note 1 --note asked").await.expect(0);
    assert_has(
        rig.run("archive ack 1 --note x --if-revision 1").await.expect(1).stderr,
        &["has changed"],
    );
    rig.run("archive ack --assigned-to ada --note unwanted --yes").await.expect(0);
    hook.until_posts(2).await;
    assert_has(rig.run("archive show 1").await.stdout, &["assigned to ada", "asked", "unwanted"]);
    queue.publish([json!("junk")]).await;

    assert_eq!(
        hook.story(3).await,
        ["firing", "resolved", "firing"].map(|it| format!("orders poison_archived {it}"))
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn erasure_and_retention_reach_the_archive_and_the_corrections_that_wait() {
    let mut rig = Rig::new(Offers::Neither).await;
    let poisons =
        [json!({ "id": "a", "to": "+1 555 0100" }), json!({ "id": "b", "to": "+155501009" })];
    let (gateway, _queue) = archived(rig.add_staff(), &poisons).await;
    replay(&rig, 2, &json!({ "id": "b", "to": TO, "body": "x" })).await.expect(0);

    let erased = rig.json(&format!("erase --to {TO} --yes")).await;

    assert_eq!(pick(&erased, ["archive_entries", "approvals"]), json!([[1], [1]]));
    assert_has(erased["out_of_reach"].to_string(), &["broker's queue", "Backups"]);
    assert_eq!(
        each(&rig.json("archive list").await, ["number", "erased"]),
        json!([[2, false], [1, true]])
    );
    assert_has(replay(&rig, 1, &note("a")).await.expect(1).stderr, &["erased"]);
    gateway.stop().await;
    let gateway = rig.set("retention.personal_data = '1ms'").serve().await;
    rig.ledger().await.until_count("archive WHERE raw IS NULL", 2).await;
    gateway.stop().await;
    let _gateway = rig.set("retention.records = '1ms'").serve().await;
    rig.ledger().await.until_count("archive", 0).await;
}
