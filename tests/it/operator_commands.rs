//! The commands for an operator on call: `show`, `list`, `reconcile`, `resolve`, `cancel`, `check`
//! and `send --wait`.

use crate::rig::*;

#[tokio::test]
async fn show_explains_each_call_what_it_proved_and_what_happens_next() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let bad_gateway =
        Act::deliver().saying(status_reply(502).set_body_string("upstream\n  is \x1b[31mdown"));
    let _gateway = rig
        .set("reconcile.delays = ['1h']")
        .serve_with_unknown([Act::answer(status_reply(429)), bad_gateway])
        .await;

    let explanation = rig.run("show n").await.expect_exit(0).stdout;

    assert_contains(
        explanation,
        &[
            "n is UNKNOWN (ambiguous_reply)",
            "Call 1 was throttled (status 429). It sent nothing.",
            "Call 2 got a reply that does not show whether the message was sent (status 502). \
             It may or may not have been sent.",
            "> upstream is \\u{1b}[31mdown",
            "Next:  The vendor will be asked in 59m",
        ],
    );
}

#[tokio::test]
async fn a_record_has_every_field_of_the_contract() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let _gateway = rig.serve().await;

    let record = rig.run_json("send --id n --to +1 --body Hello --wait").await;

    let expected = json!({
        "id": "n", "tenant": "default", "to": "+1", "state": "SENT", "reason": "accepted", "delivery": null,
        "vendor": "acme", "vendor_message_id": "msg-1", "attempts": 1, "next_action_at": null,
        "idempotency_key": rig.mock.record().delivered[0].reference,
        "created_at": record["history"][0]["at"], "sent_at": record["history"][2]["at"],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(record.get(field), Some(value), "{field}");
    }
    assert!(timestamp(&record["created_at"]) <= timestamp(&record["sent_at"]));
}

#[tokio::test]
async fn list_prints_a_table_for_people_and_every_row_for_scripts() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let rows: String = (1..=1200).map(|number| format!("id-{number},+{number},x\n")).collect();
    rig.spawn(&["send"], format!("id,to,body\n{rows}\x1b[2J,+0,x\n").as_bytes())
        .finish()
        .await
        .expect_exit(0);

    let table = rig.run("list").await.expect_exit(0);

    assert_eq!(table.stdout.lines().count(), 51);
    assert_contains(&table.stdout, &["\\u{1b}[2J", "id-1200", "PENDING  queued"]);
    assert_contains(&table.stderr, &["There are more"]);
    let all = rig.run_json("list --state pending").await;
    assert_eq!((all["items"].as_array().unwrap().len(), &all["next"]), (1201, &Value::Null));
    let next = rig.run_json("list --limit 1200").await["next"].as_str().unwrap().to_owned();
    assert_eq!(rig.run_json(&format!("list --cursor {next}")).await["items"][0]["id"], "id-1");
    assert_eq!(rig.run_json("list --to +7").await["items"][0]["id"], "id-7");
}

#[tokio::test]
async fn reconcile_asks_now_even_with_the_gateway_down() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig
        .set("reconcile.delays = ['1h']")
        .serve_with_unknown([lose_reply(), Act::lose_request()])
        .await;
    gateway.send("absent", TO).await;
    gateway.wait_for("absent", "UNKNOWN").await;
    gateway.stop().await;

    let report = rig.run("reconcile").await.expect_exit(0).stdout;

    assert_contains(
        report,
        &["n is SENT", "absent is UNKNOWN", "`settle` time has not passed", "1 SENT, 1 UNKNOWN."],
    );
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn reconcile_says_when_the_vendor_cannot_be_asked() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let _gateway = rig.serve_with_unknown([lose_reply()]).await;

    assert_contains(
        rig.run("reconcile n").await.expect_exit(0).stdout,
        &["was not asked", "no lookup", "no idempotency key"],
    );
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_manual_resolution_records_who_and_why_and_can_be_withdrawn() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve_with_unknown([lose_reply()]).await;

    assert_contains(
        rig.run("resolve n --as failed --note guess").await.expect_exit(1).stderr,
        &["could still take effect until"],
    );
    assert_contains(
        rig.run("resolve n --as sent --note=").await.expect_exit(1).stderr,
        &["a note must say"],
    );
    assert_eq!(
        rig.run_json("resolve n --as sent --note dashboard").await["reason"],
        "resolved_sent"
    );
    assert_eq!(
        rig.run_json("resolve n --as unknown --note mistake").await["reason"],
        "connection_lost"
    );

    let record = gateway.fetch_record("n").await;
    let resolution = &record["history"][3];
    assert_eq!(
        json!([resolution["by"], resolution["note"]]),
        json!([whoami::username().unwrap(), "dashboard"])
    );
    assert_eq!(state_history(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT", "UNKNOWN"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn failed_can_be_recorded_once_the_call_can_no_longer_take_effect() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.use_short_timeout().serve_with_unknown([Act::lose_request()]).await;

    wait_until("the resolution is allowed", async || {
        rig.run("resolve n --as failed --note absent").await.exit_code == Some(0)
    })
    .await;

    assert_eq!(gateway.wait_until_idle("n").await["reason"], "resolved_failed");
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_cancelled_message_is_never_sent_and_a_sent_one_cannot_be_cancelled() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.run("send --id n --to cancelled --body x").await.expect_exit(0);

    assert_eq!(rig.run_json("cancel n").await["state"], "SKIPPED");

    let _gateway = rig.serve().await;
    rig.run("send --id after --to kept --body x --wait").await.expect_exit(0);
    assert_eq!(rig.mock.record().calls, 1);
    assert_contains(rig.run("cancel after").await.expect_exit(1).stderr, &["cannot be recalled"]);
    assert_contains(
        rig.run("cancel other").await.expect_exit(1).stderr,
        &["no notification has the ID \"other\""],
    );
}

#[tokio::test]
async fn check_exits_0_if_all_is_well_2_if_an_operator_is_needed_and_3_if_it_cannot_tell() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    assert_contains(rig.run("check").await.expect_exit(3).stderr, &["there is no ledger"]);
    rig.run("check --config missing.toml").await.expect_exit(3);
    rig.run("check --unknown-older-than soon").await.expect_exit(3);
    rig.serve_with_unknown([lose_reply()]).await.stop().await;

    rig.run("check").await.expect_exit(0);
    assert_eq!(
        rig.run("check --unknown-older-than 1ms --json").await.expect_exit(2).json()["alerts"][0]["oldest_id"],
        "n"
    );
    rig.run("ack n --note asked").await.expect_exit(0);
    rig.run("send --to a --body b --send-at 2099-01-01T00:00:00Z").await.expect_exit(0);
    rig.run("check --unknown-older-than 1ms").await.expect_exit(0);
    rig.run("send --to a --body b").await.expect_exit(0);
    assert_contains(
        rig.run("check --unknown-older-than 1ms").await.expect_exit(2).stdout,
        &["overdue"],
    );
}

#[tokio::test]
async fn send_wait_fails_unless_the_message_is_sent() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    assert_contains(
        rig.run("send --to queued --body x --wait --timeout 100ms").await.expect_exit(1).stdout,
        &["is PENDING"],
    );
    rig.mock.script("refused", [Act::answer(status_reply(422))]);
    rig.mock.script("lost", [lose_reply()]);
    let _gateway = rig.serve().await;

    for (to, state) in [("refused", "is FAILED"), ("lost", "is UNKNOWN")] {
        assert_contains(
            rig.run(&format!("send --to {to} --body x --wait")).await.expect_exit(1).stdout,
            &[state],
        );
    }
    rig.spawn(&["send", "--to", "piped", "--wait"], b"two\nlines\n").finish().await.expect_exit(0);
    assert_eq!(rig.mock.record().delivered.last().unwrap().body, "two\nlines");
}
