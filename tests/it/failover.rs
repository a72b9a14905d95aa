//! Failover along a route. A notification moves to a backup vendor only when that cannot make a
//! duplicate, or when someone has accepted the risk.

use crate::rig::*;

const RESEND_ON_DOUBT: &str = "routes.codes.on_doubt = 'resend'";

#[tokio::test]
async fn a_504_after_delivery_is_unknown_and_no_further_call_goes_to_either_vendor() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    let gateway = rig.serve_with_unknown([Act::deliver().saying(status_reply(504))]).await;

    rig.run("vendor pause acme").await.expect_exit(0);
    gateway.send("later", "later").await;
    gateway.wait_for("later", "SENT").await;

    assert_eq!(
        pick(&gateway.fetch_record("n").await, ["state", "vendor", "next_action"]),
        json!(["UNKNOWN", "acme", null])
    );
    assert_eq!(
        (rig.calls_and_deliveries(TO), recipients_of(&backup)),
        ((1, 1), vec!["later".into()])
    );
}

#[tokio::test]
async fn a_vendor_that_refuses_connections_is_skipped_at_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (_socket, address) = dead_address();
    let backup = rig.add_backup().await;
    rig.set(&format!("[vendors.acme]\nsend.url = 'http://{address}/send'\nretry.delays = ['1h']"));
    let gateway = rig.serve().await;

    gateway.send("n", TO).await;

    let record = gateway.wait_for("n", "SENT").await;
    assert_eq!(pick(&record, ["route", "vendor", "attempts"]), json!(["codes", "backup", 2]));
    assert_eq!(recipients_of(&backup), [TO]);
    assert_contains(
        gateway.metrics().await,
        &[r#"{vendor="backup",state="SENT"} 1"#, r#"{vendor="acme",state="PENDING"} 0"#],
    );
}

#[tokio::test]
async fn a_refusal_about_us_fails_over_and_one_about_the_recipient_is_final() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    let gateway = rig.serve().await;

    for (code, expected) in
        [(401, ["SENT", "backup"]), (429, ["SENT", "backup"]), (422, ["FAILED", "acme"])]
    {
        let id = code.to_string();
        rig.mock.script(&id, [Act::answer(json_reply(code, json!({ "error": "opted_out" })))]);
        gateway.send(&id, &id).await;
        assert_eq!(pick(&gateway.wait_until_idle(&id).await, ["state", "vendor"]), json!(expected));
    }
    assert_eq!(
        (backup.record().calls, recipients_of(&backup)),
        (2, vec!["401".into(), "429".into()])
    );
}

#[tokio::test]
async fn a_resend_that_gets_a_422_leaves_the_first_call_in_doubt() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    backup.script(TO, [Act::answer(status_reply(422))]);

    let record = rig
        .set(RESEND_ON_DOUBT)
        .serve_with_unknown([lose_reply()])
        .await
        .wait_until_idle("n")
        .await;

    assert_eq!(pick(&record, ["state", "vendor", "attempts"]), json!(["UNKNOWN", "acme", 2]));
    assert_eq!(history_entries(&record, "risk_accepted").len(), 1);
    assert_eq!((rig.calls_and_deliveries(TO), backup.record().calls), ((1, 1), 1));
}

#[tokio::test]
async fn on_doubt_resend_sends_once_more_and_never_a_third_time() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    let gateway = rig.set(RESEND_ON_DOUBT).serve().await;
    backup.script("twice", [Act::lose_request()]);

    for (id, state) in [("once", "SENT"), ("twice", "UNKNOWN")] {
        rig.mock.script(id, [Act::lose_request()]);
        gateway.send(id, id).await;
        assert_eq!(
            pick(&gateway.wait_until_idle(id).await, ["state", "attempts"]),
            json!([state, 2])
        );
    }
    assert_eq!(
        (rig.mock.record().calls, backup.record().calls, recipients_of(&backup)),
        (2, 2, vec!["once".into()])
    );
}

#[tokio::test]
async fn a_crash_mid_call_is_resent_but_a_doubt_from_before_the_setting_is_not() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    rig.use_short_timeout().serve_with_unknown([lose_reply()]).await.stop().await;
    let gateway = rig.set(RESEND_ON_DOUBT).serve().await;
    rig.mock.script("crashed", [Act::deliver().over(Wire::Held)]);
    gateway.send("crashed", "crashed").await;
    rig.wait_for_calls(2).await;

    gateway.kill();

    rig.serve().await.wait_for("crashed", "SENT").await;
    assert_eq!(recipients_of(&backup), ["crashed"]);
}

#[tokio::test]
async fn a_route_accepts_only_what_all_of_its_vendors_can_carry_and_each_gets_its_own_options() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    let gateway = rig.set("vendors.acme.send.json.subject = '{{ subject }}'").serve().await;
    let (status_code, problem) =
        gateway.submit(notification_with("a", json!({ "subject": "Hi" }))).await;
    assert_eq!(status_code, 422);
    assert_contains(problem["detail"].to_string(), &["`subject` cannot be carried by `backup`"]);
    rig.mock.script("b", [Act::answer(status_reply(401))]);

    gateway
        .accept(notification_with(
            "b",
            json!({ "options": { "acme": { "x": 1 }, "backup": { "y": 2 } } }),
        ))
        .await;

    gateway.wait_for("b", "SENT").await;
    let options = [&rig.mock, &backup]
        .map(|vendor| pick(&vendor.received()[0].body.parse().unwrap(), ["x", "y"]));
    assert_eq!(options, [json!([1, null]), json!([null, 2])]);
}

#[tokio::test]
async fn a_forced_resend_goes_to_the_vendor_that_is_taking_calls_as_its_preview_says() {
    // The first vendor's breaker opens with a threshold of 1, and stays closed with 8.
    for failures in [1, 8] {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        let backup = rig.add_backup().await;
        rig.set(&format!(
            "vendors.acme.breaker = {{ failures = {failures}, first_probe = '1ms' }}"
        ));
        rig.mock.set_faults(Faults { unavailable: 1.0, ..Faults::NONE });
        let gateway = rig.serve_with_unknown([]).await;
        let resend = "replay n --accept-duplicate-risk --note urgent";

        assert_contains(
            rig.run(&format!("{resend} --dry-run")).await.expect_exit(0).stdout,
            &["`backup`"],
        );
        rig.run(resend).await.expect_exit(0);

        assert_eq!(gateway.wait_for("n", "SENT").await["vendor"], "backup");
        assert_eq!((rig.mock.record().calls, recipients_of(&backup)), (1, vec![TO.into()]));
    }
}

#[tokio::test]
async fn a_forced_resend_stays_with_its_vendor_once_that_works_again() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    let gateway = rig.serve_with_unknown([Act::lose_request()]).await;
    gateway.accept(notification("later")).await;
    gateway.wait_for("later", "SENT").await;

    rig.run("replay n --accept-duplicate-risk --note urgent").await.expect_exit(0);

    assert_eq!(gateway.wait_for("n", "SENT").await["vendor"], "acme");
    assert_eq!((rig.calls_and_deliveries(TO), backup.record().calls), ((2, 1), 0));
}

#[tokio::test]
async fn a_route_gives_its_priority_and_expiry_only_to_a_notification_that_names_none() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("routes.codes = { vendors = ['acme'], priority = 'high', expires_after = '1s' }");
    let gateway = rig.set("default_route = 'codes'").serve().await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let later = "2099-01-01T00:00:00.000Z";

    gateway.send("code", "+1").await;
    gateway.accept(json!({ "id": "scheduled", "to": "+2", "body": "x", "send_at": later })).await;
    gateway.accept(json!({ "id": "own", "to": "+3", "body": "x", "priority": "normal", "expires_at": later })).await;

    assert_eq!(gateway.wait_for("code", "expired").await["priority"], "high");
    assert_eq!(gateway.fetch_record("scheduled").await["expires_at"], "2099-01-01T00:00:01.000Z");
    rig.run("vendor resume acme").await.expect_exit(0);
    let own = gateway.wait_for("own", "SENT").await;
    assert_eq!(pick(&own, ["priority", "expires_at"]), json!(["normal", later]));
    assert_eq!(rig.recipients(), ["+3"]);
}
