//! A bulk cancel against a running dispatcher.

use crate::rig::*;

const CAMPAIGN: usize = 9300;
const CONCURRENCY: usize = 4;
const FENCES: &str = "gates WHERE kind = 'fence'";

/// Stores notifications with the label `campaign=wrong`.
async fn enqueue_campaign(rig: &Rig, count: usize) {
    let labels = json!({ "labels": { "campaign": "wrong" } });
    let lines = ids(count).into_iter().map(|id| format!("{}\n", note_with(&id, labels.clone())));
    rig.write("campaign.jsonl", lines.collect::<String>());
    rig.run("send --file campaign.jsonl").await.expect(0);
}

/// Two gateways that have begun to send the campaign. The rate only keeps them from finishing.
async fn draining(rig: &mut Rig) -> [Gateway; 2] {
    rig.add_staff()
        .set(&format!("vendors.acme = {{ concurrency = {CONCURRENCY}, rate = '200/s' }}"));
    enqueue_campaign(rig, CAMPAIGN).await;
    let gateways = [rig.serve().await, rig.serve().await];
    rig.until_calls(20).await;
    gateways
}

/// Checks that the cancel won, and returns how many rows it stopped.
async fn stopped_by_cancel(rig: &Rig, gateway: &Gateway) -> usize {
    let mut ledger = rig.ledger().await;
    let late_calls = "history WHERE event LIKE '%call_started%'
                      AND at > (SELECT min(at) FROM actions WHERE action = 'cancel')";
    assert_eq!(ledger.count(late_calls).await, 0, "calls began during the cancel");
    gateway.until_count("SENDING", 0).await;
    let stopped = gateway.count("SKIPPED").await;
    assert_eq!((gateway.count("PENDING").await, stopped + rig.recipients().len()), (0, CAMPAIGN));
    assert_eq!(ledger.count(FENCES).await, 0);
    stopped
}

#[tokio::test]
async fn a_cancel_from_the_command_line_stops_every_row_that_no_gateway_has_claimed() {
    let mut rig = Rig::new(Offers::Neither).await;
    let [gateway, _other] = draining(&mut rig).await;

    let report = rig.run("cancel --state pending --yes --json").await;

    let stopped = stopped_by_cancel(&rig, &gateway).await;
    assert_eq!(pick(&report.expect(0).json(), ["stopped", "refused"]), json!([stopped, 0]));
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn a_cancel_through_the_api_wins_too_and_counts_the_rows_that_were_too_late() {
    let mut rig = Rig::new(Offers::Neither).await;
    let [gateway, _other] = draining(&mut rig).await;

    let report = gateway.run_as("ada", "cancel --label campaign=wrong --yes --json").await;

    let stopped = stopped_by_cancel(&rig, &gateway).await;
    let counts = pick(&report.expect(0).json(), ["stopped", "too_late"]);
    assert_eq!(counts, json!([stopped, rig.recipients().len()]));
}

#[tokio::test]
async fn a_cancel_in_the_console_wins_too() {
    let mut rig = Rig::new(Offers::Neither).await;
    let [gateway, _other] = draining(&mut rig).await;
    let no_redirects = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let sign_in = no_redirects.no_proxy().build().unwrap();
    let sign_in = sign_in.post(format!("{}/console/sign-in", gateway.url)).body("token=ada");
    let signed_in = sign_in.send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let page = async |request: reqwest::RequestBuilder| {
        request.header("cookie", cookie).send().await.unwrap().text().await.unwrap()
    };
    let filter = "state=PENDING&label=campaign%3Dwrong";
    assert_has(page(gateway.get("/console/search?q=campaign%3Dwrong")).await, &["Stop a campaign"]);
    let asked = page(gateway.get(&format!("/console/cancel?{filter}"))).await;
    assert_has(&asked, &["more than 100", "It would become SKIPPED", "Cancel them all"]);
    let proof = asked.split(r#"name="proof" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let confirm = |form: String| gateway.post("/console/cancel").body(form);
    assert_eq!(confirm(filter.into()).header("cookie", cookie).send().await.unwrap().status(), 403);
    assert_has(page(confirm(format!("proof={proof}"))).await, &["give a filter"]);
    assert_eq!(gateway.count("SKIPPED").await, 0);

    let told = page(confirm(format!("proof={proof}&{filter}"))).await;

    assert_has(told, &[&format!("Stopped {}.", stopped_by_cancel(&rig, &gateway).await)]);
}

#[tokio::test]
async fn a_cancel_of_listed_rows_holds_them_all_back_from_its_start() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_staff().set("vendors.acme.rate = '50/s'").enqueue(1000).await;
    let gateway = rig.serve().await;
    rig.until_calls(1).await;
    let items: Vec<_> = ids(1000).iter().rev().map(|id| json!({ "id": id })).collect();

    let request = gateway.post("/v1/bulk/notifications/cancel").bearer_auth("ada");
    let (status, _) = Gateway::answer(request.json(&json!({ "items": items }))).await;

    let late_calls =
        "history WHERE event LIKE '%call_started%' AND at > (SELECT min(at) FROM actions)";
    assert_eq!((status, rig.ledger().await.count(late_calls).await), (200, 0));
    gateway.until_count("SENDING", 0).await;
    assert_eq!(gateway.count("SKIPPED").await + rig.recipients().len(), 1000);
}

#[tokio::test]
async fn a_new_notification_passes_the_rows_that_a_cancel_has_yet_to_reach() {
    let mut rig = Rig::new(Offers::Neither).await;
    enqueue_campaign(rig.add_staff(), 20_000).await;
    rig.run("vendor pause acme").await.expect(0);
    let (gateway, mut ledger) = (rig.serve().await, rig.ledger().await);
    let cancel = rig.spawn(&["cancel", "--state", "pending", "--yes", "--json"], b"");
    ledger.until_count(FENCES, 1).await;

    Gateway::answer(gateway.post("/v1/vendors/acme/resume").bearer_auth("ada")).await;
    gateway.accept(note("code")).await;

    let report = cancel.finish().await.expect(0).json();
    gateway.until("code", "SENT").await;
    assert_eq!(rig.recipients(), ["code"]);
    assert_eq!(pick(&report, ["stopped", "too_late", "unlisted"]), json!([20_000, 0, 10_000]));
    let cancelled_later = "actions WHERE action = 'cancel'
                           AND at > (SELECT at FROM history WHERE event LIKE '%call_started%')";
    assert!(ledger.count(cancelled_later).await > 0);
}

#[tokio::test]
async fn a_killed_cancel_holds_nothing_and_leaves_no_label_behind() {
    let rig = Rig::new(Offers::Neither).await;
    enqueue_campaign(&rig, CAMPAIGN).await;
    let mut ledger = rig.ledger().await;
    let cancel = rig.spawn(&["cancel", "--label", "campaign=wrong", "--yes"], b"");
    ledger.until_count(FENCES, 1).await;

    drop(cancel);

    let _gateway = rig.serve().await;
    rig.until_calls(1).await;
    ledger.until_count("gates WHERE gate LIKE '%wrong%'", 0).await;
}

#[tokio::test]
async fn a_call_in_flight_is_reported_as_too_late_and_is_not_retried() {
    let rig = Rig::new(Offers::Neither).await;
    rig.mock.script("flying", [Act::answer(status(429)).over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(note("flying")).await;
    rig.until_calls(1).await;
    gateway.accept(note_with("later", json!({ "send_at": "2099-01-01T00:00:00Z" }))).await;

    let said = rig.run("cancel --state pending --yes").await.expect(0).stdout;
    rig.mock.release();

    assert_has(said, &["flying is SENDING", "Stopped 1. It was too late for 1"]);
    gateway.until("flying", "SKIPPED").await;
    assert_eq!(rig.calls_and_deliveries("flying"), (1, 0));
}

#[tokio::test]
async fn a_cancel_names_a_row_that_it_cannot_read_and_stops_the_rest() {
    let rig = Rig::new(Offers::Neither).await;
    rig.enqueue(5).await;
    let mut ledger = rig.ledger().await;
    ledger.run("UPDATE notifications SET facts = '[' WHERE id = 'n00002'").await;

    let said = rig.run("cancel --state pending --yes").await.expect(1).stdout;

    assert_has(said, &["n00002; its stored state cannot be read", "4 done, 1 refused"]);
    assert_eq!(ledger.count("notifications WHERE state = 'SKIPPED'").await, 4);
}

#[tokio::test]
async fn a_cancel_of_every_match_keeps_to_its_filter_and_needs_one() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_staff().enqueue(3).await;
    rig.run("vendor pause acme").await.expect(0);
    let gateway = rig.serve().await;
    let cancel = async |who: &str, body: Value| {
        let request = gateway.post("/v1/bulk/notifications/cancel/all").bearer_auth(who);
        Gateway::answer(request.json(&body)).await
    };

    assert_eq!(cancel("ada", json!({ "note": "x", "reveal": true })).await.0, 400);
    assert_eq!(cancel("vic", json!({ "all": true })).await.0, 403);
    let (_, report) = cancel("ada", json!({ "to": "n00001" })).await;

    assert_eq!(each(&report, ["id", "state"]), json!([["n00001", "SKIPPED"]]));
    rig.run("vendor resume acme").await.expect(0);
    gateway.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["n00000", "n00002"]);
}
