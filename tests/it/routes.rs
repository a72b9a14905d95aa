//! A notification moves to a backup only where that cannot make a duplicate.

use crate::rig::*;

const RESEND: &str = "routes.codes.on_doubt = 'resend'";

#[tokio::test]
async fn a_504_after_delivery_is_unknown_and_no_further_call_goes_to_either_vendor() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    let gateway = rig.in_doubt([Act::deliver().saying(status(504))]).await;

    rig.run("vendor pause acme").await.expect(0);
    gateway.send("later", "later").await;
    gateway.until("later", "SENT").await;

    assert_eq!(
        pick(&gateway.record("n").await, ["state", "vendor", "next_action"]),
        json!(["UNKNOWN", "acme", null])
    );
    assert_eq!((rig.calls_and_deliveries(TO), delivered(&backup)), ((1, 1), vec!["later".into()]));
}

#[tokio::test]
async fn a_vendor_that_refuses_connections_is_passed_over_at_once() {
    let (mut rig, (_socket, address)) = (Rig::new(Offers::Neither).await, dead_address());
    let backup = rig.add_backup().await;
    rig.set(&format!("[vendors.acme]\nsend.url = 'http://{address}/send'\nretry.delays = ['1h']"));
    let gateway = rig.serve().await;

    gateway.send("n", TO).await;

    let record = gateway.until("n", "SENT").await;
    assert_eq!(pick(&record, ["route", "vendor", "attempts"]), json!(["codes", "backup", 2]));
    assert_eq!(delivered(&backup), [TO]);
    assert_has(
        gateway.metrics().await,
        &[r#"{vendor="backup",state="SENT"} 1"#, r#"{vendor="acme",state="PENDING"} 0"#],
    );
}

#[tokio::test]
async fn a_refusal_about_us_fails_over_and_one_about_the_recipient_is_final() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    let gateway = rig.serve().await;

    for (code, expected) in
        [(401, ["SENT", "backup"]), (429, ["SENT", "backup"]), (422, ["FAILED", "acme"])]
    {
        let id = code.to_string();
        rig.mock.script(&id, [Act::answer(reply(code, json!({ "error": "opted_out" })))]);
        gateway.send(&id, &id).await;
        assert_eq!(pick(&gateway.until_at_rest(&id).await, ["state", "vendor"]), json!(expected));
    }
    assert_eq!((backup.record().calls, delivered(&backup)), (2, vec!["401".into(), "429".into()]));
}

#[tokio::test]
async fn a_resend_that_gets_a_422_leaves_the_first_doubt_standing() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    backup.script(TO, [Act::answer(status(422))]);

    let record = rig.set(RESEND).in_doubt([lose_reply()]).await.until_at_rest("n").await;

    assert_eq!(pick(&record, ["state", "vendor", "attempts"]), json!(["UNKNOWN", "acme", 2]));
    assert_eq!(entries(&record, "risk_accepted").len(), 1);
    assert_eq!((rig.calls_and_deliveries(TO), backup.record().calls), ((1, 1), 1));
}

#[tokio::test]
async fn on_doubt_resend_sends_once_more_and_never_a_third_time() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    let gateway = rig.set(RESEND).serve().await;
    backup.script("twice", [Act::lose_request()]);

    for (id, state) in [("once", "SENT"), ("twice", "UNKNOWN")] {
        rig.mock.script(id, [Act::lose_request()]);
        gateway.send(id, id).await;
        assert_eq!(
            pick(&gateway.until_at_rest(id).await, ["state", "attempts"]),
            json!([state, 2])
        );
    }
    assert_eq!(
        (rig.mock.record().calls, backup.record().calls, delivered(&backup)),
        (2, 2, vec!["once".into()])
    );
}

#[tokio::test]
async fn a_crash_mid_call_is_resent_but_a_doubt_from_before_the_setting_is_not() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    rig.impatient().in_doubt([lose_reply()]).await.stop().await;
    let gateway = rig.set(RESEND).serve().await;
    rig.mock.script("crashed", [Act::deliver().over(Wire::Held)]);
    gateway.send("crashed", "crashed").await;
    rig.until_calls(2).await;

    gateway.kill();

    rig.serve().await.until("crashed", "SENT").await;
    assert_eq!(delivered(&backup), ["crashed"]);
}

#[tokio::test]
async fn a_route_takes_only_what_all_of_its_vendors_can_carry_and_each_gets_its_own_options() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    let gateway = rig.set("vendors.acme.send.json.subject = '{{ subject }}'").serve().await;
    let (status_code, problem) = gateway.submit(note_with("a", json!({ "subject": "Hi" }))).await;
    assert_eq!(status_code, 422);
    assert_has(problem["detail"].to_string(), &["`subject` cannot be carried by `backup`"]);
    rig.mock.script("b", [Act::answer(status(401))]);

    gateway
        .accept(note_with("b", json!({ "options": { "acme": { "x": 1 }, "backup": { "y": 2 } } })))
        .await;

    gateway.until("b", "SENT").await;
    let options =
        [&rig.mock, &backup].map(|it| pick(&it.received()[0].body.parse().unwrap(), ["x", "y"]));
    assert_eq!(options, [json!([1, null]), json!([null, 2])]);
}

#[tokio::test]
async fn a_forced_resend_goes_to_the_vendor_that_is_taking_calls_as_its_preview_says() {
    // Whether or not the first vendor has failed often enough to open its breaker.
    for failures in [1, 8] {
        let mut rig = Rig::new(Offers::Neither).await;
        let backup = rig.add_backup().await;
        rig.set(&format!(
            "vendors.acme.breaker = {{ failures = {failures}, first_probe = '1ms' }}"
        ));
        rig.mock.set_faults(Faults { unavailable: 1.0, ..Faults::NONE });
        let gateway = rig.in_doubt([]).await;
        let resend = "replay n --accept-duplicate-risk --note urgent";

        assert_has(rig.run(&format!("{resend} --dry-run")).await.expect(0).stdout, &["`backup`"]);
        rig.run(resend).await.expect(0);

        assert_eq!(gateway.until("n", "SENT").await["vendor"], "backup");
        assert_eq!((rig.mock.record().calls, delivered(&backup)), (1, vec![TO.into()]));
    }
}

#[tokio::test]
async fn a_forced_resend_stays_with_its_vendor_once_that_works_again() {
    let mut rig = Rig::new(Offers::Neither).await;
    let backup = rig.add_backup().await;
    let gateway = rig.in_doubt([Act::lose_request()]).await;
    gateway.accept(note("later")).await;
    gateway.until("later", "SENT").await;

    rig.run("replay n --accept-duplicate-risk --note urgent").await.expect(0);

    assert_eq!(gateway.until("n", "SENT").await["vendor"], "acme");
    assert_eq!((rig.calls_and_deliveries(TO), backup.record().calls), ((2, 1), 0));
}
