//! Routes for login codes: a code is never shown, and is stored only while a call may need it.

use crate::rig::*;

const CODE: &str = "Code 908172";

fn code(id: &str) -> Value {
    json!({ "id": id, "to": id, "body": CODE, "route": "codes" })
}

async fn rig_with_codes(offers: VendorOffers, expires_after: &str) -> Rig {
    let mut rig = Rig::new(offers).await;
    rig.set("default_route = 'acme'\nroutes.codes = { vendors = ['acme'], sensitive = true }");
    rig.set(&format!("routes.codes.expires_after = '{expires_after}'")).add_operators();
    rig
}

async fn check_no_trace(rig: &Rig, gateway: &Gateway, id: &str) {
    wait_until_stored_nowhere(rig, &[CODE.into()]).await;
    check_not_shown(gateway, id).await;
    assert_eq!(rig.open_ledger().await.count("contents WHERE payload_hash IS NOT NULL").await, 0);
    rig.run("ledger verify").await.expect_exit(0);
}

async fn check_not_shown(gateway: &Gateway, id: &str) {
    for command in [&format!("show {id} --json"), "list --format jsonl", "log --json"] {
        let shown = gateway.run_as("ada", command).await.expect_exit(0).stdout;
        assert!(!shown.contains(CODE), "{shown}");
    }
    assert!(!gateway.process.stderr().contains(CODE));
}

#[tokio::test]
async fn a_code_is_hidden_while_it_waits_and_gone_once_it_is_sent_although_the_vendor_echoes_it() {
    let rig = rig_with_codes(VendorOffers::Key, "1h").await;
    let echo = Act::answer(json_reply(429, json!({ "echo": CODE })));
    rig.mock.script("n", [echo, Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(code("n")).await;
    rig.wait_for_calls(2).await;
    assert!(stored_text(&rig).await.contains(CODE));
    check_not_shown(&gateway, "n").await;
    assert_eq!(gateway.submit(with_fields(code("n"), json!({ "body": "Other" }))).await.0, 409);

    rig.mock.release();

    let sent = gateway.wait_for("n", "SENT").await;
    assert_eq!(pick(&sent, ["to", "sensitive"]), json!(["n", true]));
    check_no_trace(&rig, &gateway, "n").await;
    assert_eq!(gateway.submit(code("n")).await.0, 200);
    assert_eq!(rig.calls_and_deliveries("n"), (2, 1));
    assert_contains(&rig.mock.received()[1].body, &[CODE]);
}

#[tokio::test]
async fn none_of_many_codes_stays_in_a_sqlite_file_among_other_messages() {
    let mut rig = Rig::on_sqlite(VendorOffers::Key).await;
    rig.set("default_route = 'acme'\nroutes.codes = { vendors = ['acme'], sensitive = true }");
    let gateway = rig.serve().await;

    for (batch, ids) in ids(1500).chunks(100).enumerate() {
        let one = |(index, id): (usize, &String)| match (batch + index) % 3 {
            0 => notification(id),
            _ => with_fields(code(id), json!({ "body": CODE.repeat(1 + index * 7 % 40) })),
        };
        gateway.submit_batch(ids.iter().enumerate().map(one)).await;
    }

    gateway.wait_for_count("SENT", 1500).await;
    wait_until_stored_nowhere(&rig, &[CODE.into()]).await;
}

#[tokio::test]
async fn a_code_that_expires_in_doubt_stays_unknown_loses_its_content_and_wakes_no_one() {
    let mut rig = rig_with_codes(VendorOffers::Nothing, "2s").await;
    rig.set("alerts.unknown_older_than = '1ms'").mock.script("n", [lose_reply()]);
    let gateway = rig.serve().await;

    gateway.accept(code("n")).await;

    let is_removed = |record: &Value| !history_entries(record, "content_removed").is_empty();
    assert_eq!(
        gateway.wait_for_record("n", "loses its content", is_removed).await["state"],
        "UNKNOWN"
    );
    check_no_trace(&rig, &gateway, "n").await;
    rig.run("check").await.expect_exit(0);
    let replay = rig.run("replay n --note x --accept-duplicate-risk").await.expect_exit(1);
    assert_contains(replay.stdout + &replay.stderr, &["its content has been removed"]);
    assert_eq!(rig.mock.record().calls, 1);
}

#[tokio::test]
async fn a_burst_of_lost_replies_to_codes_shows_as_a_failing_vendor() {
    let mut rig = rig_with_codes(VendorOffers::Nothing, "1h").await;
    rig.set("vendors.acme.breaker.failures = 3\nalerts.failing_after = '1ms'");
    let alerts = AlertWebhook::attach(&mut rig).await;
    rig.set("alerts.unknown_older_than = '1h'");
    let gateway = rig.serve().await;

    for id in ids(3) {
        rig.mock.script(&id, [lose_reply()]);
        gateway.accept(code(&id)).await;
        gateway.wait_for(&id, "UNKNOWN").await;
    }

    assert_eq!(alerts.wait_for_summaries(1).await, ["acme vendor_failing firing"]);
}

#[tokio::test]
async fn a_lookup_still_resolves_a_code_after_its_content_has_gone_and_nothing_is_sent_again() {
    let mut rig = rig_with_codes(VendorOffers::Lookup, "3s").await;
    rig.use_short_timeout().mock.set_lookup(answering(status_reply(500)));
    rig.mock.script("sent", [lose_reply()]);
    rig.mock.script("lost", [Act::lose_request()]);
    let gateway = rig.serve().await;
    gateway.submit_batch([code("sent"), code("lost")]).await;
    wait_until_stored_nowhere(&rig, &[CODE.into()]).await;

    rig.mock.set_lookup(Lookup::Working);

    gateway.wait_for("sent", "found_by_lookup").await;
    gateway.wait_for("lost", "expired").await;
    assert_eq!((rig.mock.record().calls, rig.recipients()), (2, vec!["sent".into()]));
    check_no_trace(&rig, &gateway, "sent").await;
}

#[tokio::test]
async fn a_code_that_a_lookup_proves_absent_before_it_expires_is_sent_whole() {
    let mut rig = rig_with_codes(VendorOffers::Lookup, "1h").await;
    rig.use_short_timeout().mock.script("n", [Act::lose_request()]);
    let gateway = rig.serve().await;

    gateway.accept(code("n")).await;

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("n"), (2, 1));
    assert_contains(&rig.mock.received()[1].body, &[CODE]);
}

#[tokio::test]
async fn a_code_that_fails_is_cancelled_or_arrives_too_late_is_not_kept() {
    let mut rig = rig_with_codes(VendorOffers::Nothing, "1h").await;
    let gateway = rig.serve_with_failed([code("failed")]).await;
    gateway
        .accept(with_fields(code("late"), json!({ "expires_at": "2020-01-01T00:00:00Z" })))
        .await;
    gateway.accept(with_fields(code("cancelled"), json!({ "prepare": true }))).await;
    // The mark that a notification got at intake outlasts the config.
    gateway.stop().await;
    let gateway = rig.set("routes.codes.sensitive = false").serve().await;

    gateway.cancel("cancelled").await;

    check_no_trace(&rig, &gateway, "failed").await;
    rig.run("replay failed --note x").await.expect_exit(1);
    assert_eq!(rig.mock.record().calls, 1);
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn the_archive_keeps_who_a_refused_code_was_for_but_not_the_code() {
    let mut rig = rig_with_codes(VendorOffers::Nothing, "1h").await;
    let invalid = with_fields(code("n"), json!({ "headers": CODE }));
    let unparsable = json!(code("cut").to_string());

    let misspelled = with_fields(code("typo"), json!({ "route": "Code" }));
    let misnamed = json!({ "id": "case", "to": "a", "body": CODE, "Route": "codes" });
    let unrelated = json!({ "id": "other", "to": "a", "body": "Discount codes", "route": "news" });

    let messages = [invalid, unparsable, misspelled, misnamed, unrelated];
    let (gateway, _queue) = rig.serve_with_archived(&messages).await;

    assert!(!stored_text(&rig).await.contains(CODE));
    let entry = gateway.run_as("ada", "archive show 1").await.expect_exit(0).stdout;
    assert_contains(entry, &["`headers` was refused", "content_removed"]);
    assert!(stored_text(&rig).await.contains("Discount codes"));
    let replay = rig.run("archive replay 1 --note x").await.expect_exit(1);
    assert_contains(replay.stdout + &replay.stderr, &["its content was not kept"]);
}

#[tokio::test]
async fn an_error_code_that_quotes_a_login_code_or_our_api_key_is_not_stored() {
    let mut rig = rig_with_codes(VendorOffers::Nothing, "1h").await;
    const API_KEY: &str = "the-vendors-api-key";
    rig.env.push(("ACME_KEY", API_KEY.into()));
    rig.set(
        "[vendors.acme.send]
         headers.Authorization = 'Bearer ${ACME_KEY}'
         replies = [{ status = 400, path = '$.error', means = 'refused' }]",
    );
    let refuse = |error: &str| [Act::answer(json_reply(400, json!({ "error": error })))];
    rig.mock.script("quoted", refuse("bad:908172"));
    rig.mock.script("plain", refuse("E21211"));
    rig.mock.script("key", refuse(&format!("Bad key {API_KEY}")));
    let gateway = rig.serve().await;

    gateway.submit_batch([code("quoted"), code("plain"), notification("key")]).await;

    gateway.wait_for_count("FAILED", 3).await;
    wait_until_stored_nowhere(&rig, &["908172".into(), API_KEY.into()]).await;
    assert_contains(gateway.fetch_record("plain").await.to_string(), &["E21211"]);
}

#[tokio::test]
async fn a_route_can_accept_duplicates_to_keep_sending_in_a_recovery_while_others_wait() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(
        "default_route = 'acme'\nroutes.codes = { vendors = ['acme'], during_recovery = 'send' }
         routes.secrets = { vendors = ['acme'], sensitive = true }",
    );
    let gateway = rig.serve().await;

    let restored = rig.run("ledger restored --since 1h").await.expect_exit(0).stdout;
    gateway.submit_batch([code("code"), notification("receipt")]).await;

    assert_contains(
        restored,
        &[
            "codes: New messages are sent at once",
            "acme: New messages will not be sent until",
            "set `during_recovery = \"send\"`",
        ],
    );
    let sent = gateway.wait_for("code", "SENT").await;
    assert_eq!(history_entries(&sent, "recovery_risk_accepted").len(), 1);
    assert_eq!(gateway.fetch_record("receipt").await["state"], "UNKNOWN");
    assert_eq!(rig.recipients(), ["code"]);
}

#[tokio::test]
async fn a_route_keeps_its_notifications_for_a_longer_or_a_shorter_time_than_the_rest() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(
        "default_route = 'acme'\nretention.personal_data = '100ms'
         routes.codes = { vendors = ['acme'], retention.records = '100ms' }
         routes.invoices = { vendors = ['acme'], retention.personal_data = '1d' }",
    );
    let gateway = rig.serve().await;
    gateway.accept(notification_with("invoice", json!({ "route": "invoices" }))).await;
    gateway.wait_for("invoice", "SENT").await;

    gateway.submit_batch([code("code"), notification("plain")]).await;

    gateway.wait_for_record("plain", "is erased", |record| record["erasure"] == "done").await;
    rig.open_ledger().await.wait_for_count("notifications", 2).await;
    assert_eq!(
        pick_each(&rig.run_json("list").await, ["id", "erasure"]),
        json!([["plain", "done"], ["invoice", null]])
    );
}
