//! An approval and its replay are one commit.

use crate::{mending::archived, rig::*};

async fn waiting(rig: &Rig) -> Value {
    each(&rig.json("approval list").await, ["number"])
}

/// The archive's entry 1, and request 1 to replay it as this correction.
async fn with_correction(rig: &mut Rig, correction: Value) -> (Gateway, Queue) {
    let running = archived(rig.add_staff(), &[json!({ "id": "p", "to": TO })]).await;
    rig.write("fixed.json", correction.to_string());
    rig.run("archive replay 1 --note fixed --file fixed.json").await.expect(0);
    running
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_approval_that_meets_max_backlog_keeps_its_request_and_its_correction() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (gateway, _queue) =
        with_correction(rig.set("tenants.default.max_backlog = 1"), note("p")).await;
    rig.run("vendor pause acme").await.expect(0);
    rig.run("send --id full --to full --body x").await.expect(0);

    let refusal = gateway.run_as("bob", "approval approve 1").await.expect(1).stderr;

    assert_eq!(waiting(&rig).await, json!([[1]]));
    assert_has(refusal, &["request 1 still waits", "max_backlog"]);
    assert_eq!(rig.json("log --action approve").await["items"], json!([]));
    rig.run("vendor resume acme").await.expect(0);
    rig.until_calls(1).await;
    gateway.run_as("bob", "approval approve 1").await.expect(0);
    until("both are sent", async || (rig.recipients() == ["full", "p"]).then_some(())).await;
    assert_eq!(waiting(&rig).await, json!([]));
}

#[tokio::test]
async fn an_approval_whose_commit_fails_keeps_its_request() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().with_failed([note("n")]).await;
    gateway.run_as("ada", "replay n --note fixed").await.expect(0);
    let mut ledger = rig.ledger().await;
    ledger.refuse_writes().await;

    gateway.run_as("bob", "approval approve 1").await.expect(1);

    ledger.allow_writes().await;
    assert_eq!(waiting(&rig).await, json!([[1]]));
    gateway.run_as("bob", "approval approve 1").await.expect(0);
    gateway.until_count("SENT", 1).await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_correction_that_one_config_refuses_waits_for_a_config_that_takes_it() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_vendor("new", "MOCK").set("default_route = 'acme'");
    let (gateway, _queue) =
        with_correction(&mut rig, note_with("p", json!({ "route": "new" }))).await;

    rig.unset("vendors.new").run("approval approve 1 --token bob").await.expect(1);

    assert_eq!(waiting(&rig).await, json!([[1]]));
    gateway.run_as("bob", "approval approve 1").await.expect(0);
    gateway.until("p", "SENT").await;
    assert_eq!(rig.recipients(), ["p"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn acknowledging_an_archive_entry_drops_the_request_that_would_send_it() {
    let mut rig = Rig::new(Offers::Neither).await;
    let (gateway, _queue) = with_correction(&mut rig, note("p")).await;

    let said = rig.run("archive ack 1 --note unwanted").await.expect(0).stdout;

    gateway.run_as("bob", "approval approve 1").await.expect(1);
    assert_has(said, &["Request 1 for its replay is dropped"]);
    let actions = each(&rig.json("log").await, ["action"]);
    assert_eq!(actions, json!([["ack"], ["drop"], ["request"]]));
    assert_eq!((rig.json("list").await["items"].clone(), rig.mock.record().calls), (json!([]), 0));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn erasing_an_archive_entry_drops_its_request_whoever_the_correction_names() {
    let mut rig = Rig::new(Offers::Neither).await;
    let _running = with_correction(&mut rig, note("p")).await;
    let erase = format!("erase --to {TO} --yes");

    assert_eq!(rig.json(&format!("{erase} --dry-run")).await["approvals"], json!([1]));
    assert_eq!(rig.json(&erase).await["approvals"], json!([1]));

    assert_eq!(waiting(&rig).await, json!([]));
}

#[tokio::test]
async fn a_finding_that_it_failed_drops_the_request_to_resend_it() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().impatient().in_doubt([Act::lose_request()]).await;
    gateway.run_as("ada", "replay n --note asked --accept-duplicate-risk").await.expect(0);

    rig.once_allowed("resolve n --as failed --note over").await;

    gateway.run_as("bob", "approval approve 1").await.expect(1);
    assert_eq!(each(&rig.json("list").await, ["id", "state"]), json!([["n", "FAILED"]]));
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_request_that_is_approved_and_rejected_at_once_is_only_one_of_the_two() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_staff().set("replay.rate = '100000/s'");
    let one = rig.with_failed(ids(12).iter().map(|id| note(id))).await;
    let other = rig.serve().await;
    one.run_as("ada", "replay --all --note x --yes").await.expect(0);
    let mut approved = Vec::new();

    for request in rig.json("approval list").await["items"].as_array().unwrap() {
        let number = request["number"].as_u64().unwrap();
        let decide = async |gateway: &Gateway, verb: &str, delay: u64| {
            // Each rejection comes at another point of its approval.
            tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
            let request = gateway.post(&format!("/v1/approvals/{number}/{verb}"));
            Gateway::answer(request.bearer_auth("bob").json(&json!({ "note": "x" }))).await.0
        };
        let (approval, rejection) =
            tokio::join!(decide(&one, "approve", 0), decide(&other, "reject", number * 2));
        assert_ne!(approval == 200, rejection == 200, "{approval} and {rejection}");
        if approval == 200 {
            approved.push(request["id"].as_str().unwrap().to_owned());
        }
    }

    one.until_count("SENT", approved.len()).await;
    approved.sort();
    assert_eq!(rig.recipients(), approved);
    assert_eq!(rig.ledger().await.count("notifications").await, 12 + approved.len());
}
