//! A bulk cancel stops notifications even while a dispatcher is sending them.

use crate::rig::*;

const CAMPAIGN: usize = 9300;
const CONCURRENCY: usize = 4;
/// While a bulk cancel runs, its fence stops gateways from claiming the notifications it matches.
const FENCES: &str = "gates WHERE kind = 'fence'";

/// Stores notifications with the label `campaign=wrong`.
async fn enqueue_campaign(rig: &Rig, count: usize) {
    let labels = json!({ "labels": { "campaign": "wrong" } });
    let lines =
        ids(count).into_iter().map(|id| format!("{}\n", notification_with(&id, labels.clone())));
    rig.write("campaign.jsonl", lines.collect::<String>());
    rig.run("send --file campaign.jsonl").await.expect_exit(0);
}

/// Starts two gateways, and waits until they are sending the campaign. The rate limit is there only
/// to keep them from finishing before the cancel.
async fn two_sending_gateways(rig: &mut Rig) -> [Gateway; 2] {
    rig.add_operators()
        .set(&format!("vendors.acme = {{ concurrency = {CONCURRENCY}, rate = '200/s' }}"));
    enqueue_campaign(rig, CAMPAIGN).await;
    let gateways = [rig.serve().await, rig.serve().await];
    rig.wait_for_calls(20).await;
    gateways
}

/// Checks that no call began after the cancel did, and returns how many notifications it stopped.
async fn check_cancel_won(rig: &Rig, gateway: &Gateway) -> usize {
    let mut ledger = rig.open_ledger().await;
    let began = "SELECT min(at) FROM actions WHERE action = 'cancel'";
    assert_eq!(ledger.count_first_calls_after(began).await, 0, "calls began during the cancel");
    gateway.wait_for_count("SENDING", 0).await;
    let stopped = gateway.count("SKIPPED").await;
    assert_eq!((gateway.count("PENDING").await, stopped + rig.recipients().len()), (0, CAMPAIGN));
    assert_eq!(ledger.count(FENCES).await, 0);
    stopped
}

#[tokio::test]
async fn a_cancel_from_the_command_line_stops_every_notification_that_no_gateway_has_claimed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let [gateway, _other] = two_sending_gateways(&mut rig).await;

    let report = rig.run("cancel --state pending --yes --json").await;

    let stopped = check_cancel_won(&rig, &gateway).await;
    assert_eq!(pick(&report.expect_exit(0).json(), ["stopped", "refused"]), json!([stopped, 0]));
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_cancel_through_the_api_stops_sending_and_counts_the_notifications_already_sent() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let [gateway, _other] = two_sending_gateways(&mut rig).await;

    let report = gateway.run_as("ada", "cancel --label campaign=wrong --yes --json").await;

    let stopped = check_cancel_won(&rig, &gateway).await;
    let counts = pick(&report.expect_exit(0).json(), ["stopped", "too_late"]);
    assert_eq!(counts, json!([stopped, rig.recipients().len()]));
}

#[tokio::test]
async fn a_cancel_in_the_console_stops_sending() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let [gateway, _other] = two_sending_gateways(&mut rig).await;
    let no_redirects = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let sign_in = no_redirects.no_proxy().build().unwrap();
    let sign_in = sign_in.post(format!("{}/console/sign-in", gateway.url)).body("token=ada");
    let signed_in = sign_in.send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let page = async |request: reqwest::RequestBuilder| {
        request.header("cookie", cookie).send().await.unwrap().text().await.unwrap()
    };
    let filter = "state=PENDING&label=campaign%3Dwrong";
    assert_contains(
        page(gateway.get("/console/search?q=campaign%3Dwrong")).await,
        &["Cancel by filter"],
    );
    let confirmation = page(gateway.get(&format!("/console/cancel?{filter}"))).await;
    assert_contains(
        &confirmation,
        &[" through acme", "It would become SKIPPED", "Cancel them all"],
    );
    let csrf_token =
        confirmation.split(r#"name="proof" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let confirm = |form: String| gateway.post("/console/cancel").body(form);
    assert_eq!(confirm(filter.into()).header("cookie", cookie).send().await.unwrap().status(), 403);
    assert_contains(page(confirm(format!("proof={csrf_token}"))).await, &["give a filter"]);
    assert_eq!(gateway.count("SKIPPED").await, 0);

    let result_page = page(confirm(format!("proof={csrf_token}&{filter}"))).await;

    assert_contains(
        result_page,
        &[&format!("Stopped {}.", check_cancel_won(&rig, &gateway).await)],
    );
}

#[tokio::test]
async fn a_cancel_of_listed_ids_holds_them_all_back_from_the_moment_it_starts() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_operators().set("vendors.acme.rate = '50/s'").enqueue(1000).await;
    let gateway = rig.serve().await;
    rig.wait_for_calls(1).await;
    let items: Vec<_> = ids(1000).iter().rev().map(|id| json!({ "id": id })).collect();

    let request = gateway.post("/v1/bulk/notifications/cancel").bearer_auth("ada");
    let (status, _) = status_and_json(request.json(&json!({ "items": items }))).await;

    let late_calls =
        rig.open_ledger().await.count_first_calls_after("SELECT min(at) FROM actions").await;
    assert_eq!((status, late_calls), (200, 0));
    gateway.wait_for_count("SENDING", 0).await;
    assert_eq!(gateway.count("SKIPPED").await + rig.recipients().len(), 1000);
}

#[tokio::test]
async fn a_new_notification_is_sent_while_a_cancel_is_still_working_through_older_ones() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    enqueue_campaign(rig.add_operators(), 20_000).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let gateway = rig.serve().await;
    let mut ledger = rig.open_ledger().await;
    let cancel = rig.spawn(&["cancel", "--state", "pending", "--yes", "--json"], b"");
    ledger.wait_for_count(FENCES, 1).await;

    status_and_json(gateway.post("/v1/vendors/acme/resume").bearer_auth("ada")).await;
    gateway.accept(notification("code")).await;

    let report = cancel.finish().await.expect_exit(0).json();
    gateway.wait_for("code", "SENT").await;
    assert_eq!(rig.recipients(), ["code"]);
    assert_eq!(pick(&report, ["stopped", "too_late", "unlisted"]), json!([20_000, 0, 10_000]));
    let last_cancelled = "SELECT max(at) - 1 FROM actions WHERE action = 'cancel'";
    assert_eq!(ledger.count_first_calls_after(last_cancelled).await, 0);
}

#[tokio::test]
async fn a_killed_cancel_stops_holding_notifications_back_and_its_filter_is_removed() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    enqueue_campaign(&rig, CAMPAIGN).await;
    let mut ledger = rig.open_ledger().await;
    let cancel = rig.spawn(&["cancel", "--label", "campaign=wrong", "--yes"], b"");
    ledger.wait_for_count(FENCES, 1).await;

    drop(cancel);

    let _gateway = rig.serve().await;
    rig.wait_for_calls(1).await;
    ledger.wait_for_count("gates WHERE gate LIKE '%wrong%'", 0).await;
}

#[tokio::test]
async fn a_call_in_flight_is_reported_as_too_late_and_is_not_retried() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("flying", [Act::answer(status_reply(429)).over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(notification("flying")).await;
    rig.wait_for_calls(1).await;
    gateway.accept(notification_with("later", json!({ "send_at": "2099-01-01T00:00:00Z" }))).await;

    let stdout = rig.run("cancel --state pending --yes").await.expect_exit(0).stdout;
    rig.mock.release();

    assert_contains(stdout, &["flying is SENDING", "Stopped 1. It was too late to stop 1"]);
    gateway.wait_for("flying", "SKIPPED").await;
    assert_eq!(rig.calls_and_deliveries("flying"), (1, 0));
}

#[tokio::test]
async fn a_cancel_names_a_row_that_it_cannot_read_and_stops_the_rest() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.enqueue(5).await;
    let mut ledger = rig.open_ledger().await;
    ledger.update_notifications("delivery_state = '[' WHERE id = 'n00002'").await;

    let stdout = rig.run("cancel --state pending --yes").await.expect_exit(1).stdout;

    assert_contains(stdout, &["n00002; its stored state cannot be read", "4 done, 1 refused"]);
    assert_eq!(ledger.count("notifications WHERE state = 'SKIPPED'").await, 4);
}

#[tokio::test]
async fn a_cancel_of_every_match_keeps_to_its_filter_and_needs_one() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_operators().enqueue(3).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let gateway = rig.serve().await;
    let cancel = async |who: &str, body: Value| {
        let request = gateway.post("/v1/bulk/notifications/cancel/all").bearer_auth(who);
        status_and_json(request.json(&body)).await
    };

    assert_eq!(cancel("ada", json!({ "note": "x", "reveal": true })).await.0, 400);
    assert_eq!(cancel("vic", json!({ "all": true })).await.0, 403);
    let (_, report) = cancel("ada", json!({ "to": "n00001" })).await;

    assert_eq!(pick_each(&report, ["id", "state"]), json!([["n00001", "SKIPPED"]]));
    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["n00000", "n00002"]);
}
