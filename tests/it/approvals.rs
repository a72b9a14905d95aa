//! A request for a replay waits for approval, and the approval and its replay are one commit.

use crate::rig::*;

/// The number of each request that is waiting for approval.
async fn waiting_requests(rig: &Rig) -> Value {
    pick_each(&rig.run_json("approval list").await, ["number"])
}

/// Archives an invalid message as entry 1, and makes request 1 to replay it with this correction.
async fn serve_with_correction(rig: &mut Rig, correction: Value) -> (Gateway, Queue) {
    let running = rig.add_operators().serve_with_archived(&[json!({ "id": "p", "to": TO })]).await;
    rig.write("fixed.json", correction.to_string());
    rig.run("archive replay 1 --note fixed --file fixed.json").await.expect_exit(0);
    running
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_approval_refused_by_max_backlog_keeps_its_request_and_its_correction() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, _queue) =
        serve_with_correction(rig.set("tenants.default.max_backlog = 1"), notification("p")).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    rig.run("send --id full --to full --body x").await.expect_exit(0);

    let refusal = gateway.run_as("bob", "approval approve 1").await.expect_exit(1).stderr;

    assert_eq!(waiting_requests(&rig).await, json!([[1]]));
    assert_contains(refusal, &["request 1 still waits", "max_backlog"]);
    assert_eq!(rig.run_json("log --action approve").await["items"], json!([]));
    rig.run("vendor resume acme").await.expect_exit(0);
    rig.wait_for_calls(1).await;
    gateway.run_as("bob", "approval approve 1").await.expect_exit(0);
    wait_until("both are sent", async || rig.recipients() == ["full", "p"]).await;
    assert_eq!(waiting_requests(&rig).await, json!([]));
}

#[tokio::test]
async fn an_approval_whose_commit_fails_keeps_its_request() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed([notification("n")]).await;
    gateway.run_as("ada", "replay n --note fixed").await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;
    ledger.refuse_writes().await;

    gateway.run_as("bob", "approval approve 1").await.expect_exit(1);

    ledger.allow_writes().await;
    assert_eq!(waiting_requests(&rig).await, json!([[1]]));
    gateway.run_as("bob", "approval approve 1").await.expect_exit(0);
    gateway.wait_for_count("SENT", 1).await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_correction_that_one_config_refuses_waits_for_a_config_that_accepts_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_vendor("new", "MOCK").set("default_route = 'acme'");
    let (gateway, _queue) =
        serve_with_correction(&mut rig, notification_with("p", json!({ "route": "new" }))).await;

    rig.unset("vendors.new").run("approval approve 1 --token bob").await.expect_exit(1);

    assert_eq!(waiting_requests(&rig).await, json!([[1]]));
    gateway.run_as("bob", "approval approve 1").await.expect_exit(0);
    gateway.wait_for("p", "SENT").await;
    assert_eq!(rig.recipients(), ["p"]);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn acknowledging_an_archive_entry_drops_the_request_that_would_send_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, _queue) = serve_with_correction(&mut rig, notification("p")).await;

    let stdout = rig.run("archive ack 1 --note unwanted").await.expect_exit(0).stdout;

    gateway.run_as("bob", "approval approve 1").await.expect_exit(1);
    assert_contains(stdout, &["Request 1 to replay it is dropped"]);
    let actions = pick_each(&rig.run_json("log").await, ["action"]);
    assert_eq!(actions, json!([["ack"], ["drop"], ["request"]]));
    assert_eq!(
        (rig.run_json("list").await["items"].clone(), rig.mock.record().calls),
        (json!([]), 0)
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn erasing_an_archive_entry_drops_its_request_whoever_the_correction_names() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let _running = serve_with_correction(&mut rig, notification("p")).await;
    let erase = format!("erase --to {TO} --yes");

    assert_eq!(rig.run_json(&format!("{erase} --dry-run")).await["approvals"], json!([1]));
    assert_eq!(rig.run_json(&erase).await["approvals"], json!([1]));

    assert_eq!(waiting_requests(&rig).await, json!([]));
}

#[tokio::test]
async fn resolving_a_notification_as_failed_drops_the_request_to_resend_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        rig.add_operators().use_short_timeout().serve_with_unknown([Act::lose_request()]).await;
    gateway.run_as("ada", "replay n --note asked --accept-duplicate-risk").await.expect_exit(0);

    rig.run_until_allowed("resolve n --as failed --note over").await;

    gateway.run_as("bob", "approval approve 1").await.expect_exit(1);
    assert_eq!(pick_each(&rig.run_json("list").await, ["id", "state"]), json!([["n", "FAILED"]]));
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_request_that_is_approved_and_rejected_at_once_is_only_one_of_the_two() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_operators().set("replay.rate = '100000/s'");
    let first = rig.serve_with_failed(ids(12).iter().map(|id| notification(id))).await;
    let second = rig.serve().await;
    first.run_as("ada", "replay --all --note x --yes").await.expect_exit(0);
    let mut approved = Vec::new();

    for request in rig.run_json("approval list").await["items"].as_array().unwrap() {
        let number = request["number"].as_u64().unwrap();
        let decide = async |gateway: &Gateway, verb: &str, delay: u64| {
            // The delay varies, so each rejection arrives at a different stage of the approval.
            tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
            let request = gateway.post(&format!("/v1/approvals/{number}/{verb}"));
            status_and_json(request.bearer_auth("bob").json(&json!({ "note": "x" }))).await.0
        };
        let (approval, rejection) =
            tokio::join!(decide(&first, "approve", 0), decide(&second, "reject", number * 2));
        assert_ne!(approval == 200, rejection == 200, "{approval} and {rejection}");
        if approval == 200 {
            approved.push(request["id"].as_str().unwrap().to_owned());
        }
    }

    first.wait_for_count("SENT", approved.len()).await;
    approved.sort();
    assert_eq!(rig.recipients(), approved);
    assert_eq!(rig.open_ledger().await.count("notifications").await, 12 + approved.len());
}
