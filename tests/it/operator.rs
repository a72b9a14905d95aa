//! The commands for whoever is on call.

use crate::rig::*;

#[tokio::test]
async fn show_tells_each_call_what_it_proved_why_and_what_comes_next() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let bad_gateway =
        Act::deliver().saying(status(502).set_body_string("upstream\n  is \x1b[31mdown"));
    let _gateway = rig
        .set("reconcile.delays = ['1h']")
        .in_doubt([Act::answer(status(429)), bad_gateway])
        .await;

    let story = rig.run("show n").await.expect(0).stdout;

    assert_has(
        story,
        &[
            "n is UNKNOWN (ambiguous_reply)",
            "Call 1 was throttled (HTTP 429). It had no effect.",
            "Call 2 got a reply that proves nothing (HTTP 502). It may or may not have been sent.",
            "> upstream is \\u{1b}[31mdown",
            "Next:  The vendor will be asked in 59m",
        ],
    );
}

#[tokio::test]
async fn a_record_has_every_field_of_the_contract() {
    let rig = Rig::new(Offers::Neither).await;
    let _gateway = rig.serve().await;

    let record = rig.json("send --id n --to +1 --body Hello --wait").await;

    let expected = json!({
        "id": "n", "tenant": "default", "to": "+1", "state": "SENT", "reason": "accepted", "delivery": null,
        "vendor": "acme", "vendor_message_id": "msg-1", "attempts": 1, "next_action_at": null,
        "idempotency_key": rig.mock.record().delivered[0].reference,
        "created_at": record["history"][0]["at"], "sent_at": record["history"][2]["at"],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(record.get(field), Some(value), "{field}");
    }
    assert!(time(&record["created_at"]) <= time(&record["sent_at"]));
}

#[tokio::test]
async fn list_prints_a_table_for_people_and_every_row_for_scripts() {
    let rig = Rig::new(Offers::Neither).await;
    let rows: String = (1..=1200).map(|number| format!("id-{number},+{number},x\n")).collect();
    rig.spawn(&["send"], format!("id,to,body\n{rows}\x1b[2J,+0,x\n").as_bytes())
        .finish()
        .await
        .expect(0);

    let table = rig.run("list").await.expect(0);

    assert_eq!(table.stdout.lines().count(), 51);
    assert_has(&table.stdout, &["\\u{1b}[2J", "id-1200", "PENDING  queued"]);
    assert_has(&table.stderr, &["There are more"]);
    let all = rig.json("list --state pending").await;
    assert_eq!((all["items"].as_array().unwrap().len(), &all["next"]), (1201, &Value::Null));
    let next = rig.json("list --limit 1200").await["next"].as_str().unwrap().to_owned();
    assert_eq!(rig.json(&format!("list --cursor {next}")).await["items"][0]["id"], "id-1");
    assert_eq!(rig.json("list --to +7").await["items"][0]["id"], "id-7");
}

#[tokio::test]
async fn reconcile_asks_now_even_with_the_gateway_down() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway =
        rig.set("reconcile.delays = ['1h']").in_doubt([lose_reply(), Act::lose_request()]).await;
    gateway.send("absent", TO).await;
    gateway.until("absent", "UNKNOWN").await;
    gateway.stop().await;

    let report = rig.run("reconcile").await.expect(0).stdout;

    assert_has(
        report,
        &["n is SENT", "absent is UNKNOWN", "`settle` has not passed", "1 SENT, 1 UNKNOWN."],
    );
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn reconcile_says_when_the_vendor_cannot_be_asked() {
    let rig = Rig::new(Offers::Neither).await;
    let _gateway = rig.in_doubt([lose_reply()]).await;

    assert_has(
        rig.run("reconcile n").await.expect(0).stdout,
        &["Not asked", "no lookup", "no idempotency key"],
    );
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_finding_records_who_and_why_and_can_be_withdrawn() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.in_doubt([lose_reply()]).await;

    assert_has(
        rig.run("resolve n --as failed --note guess").await.expect(1).stderr,
        &["could still take effect until"],
    );
    assert_has(rig.run("resolve n --as sent --note=").await.expect(1).stderr, &["a note must say"]);
    assert_eq!(rig.json("resolve n --as sent --note dashboard").await["reason"], "resolved_sent");
    assert_eq!(
        rig.json("resolve n --as unknown --note mistake").await["reason"],
        "connection_lost"
    );

    let record = gateway.record("n").await;
    let finding = &record["history"][3];
    assert_eq!(
        json!([finding["by"], finding["note"]]),
        json!([whoami::username().unwrap(), "dashboard"])
    );
    assert_eq!(states(&record), ["PENDING", "SENDING", "UNKNOWN", "SENT", "UNKNOWN"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn failed_can_be_recorded_once_the_call_can_no_longer_take_effect() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.impatient().in_doubt([Act::lose_request()]).await;

    until("it is allowed", async || {
        (rig.run("resolve n --as failed --note absent").await.code == Some(0)).then_some(())
    })
    .await;

    assert_eq!(gateway.until_at_rest("n").await["reason"], "resolved_failed");
    assert_eq!(rig.calls_and_deliveries(TO), (1, 0));
}

#[tokio::test]
async fn a_cancelled_message_is_never_sent_and_a_sent_one_cannot_be_cancelled() {
    let rig = Rig::new(Offers::Neither).await;
    rig.run("send --id n --to cancelled --body x").await.expect(0);

    assert_eq!(rig.json("cancel n").await["state"], "SKIPPED");

    let _gateway = rig.serve().await;
    rig.run("send --id after --to kept --body x --wait").await.expect(0);
    assert_eq!(rig.mock.record().calls, 1);
    assert_has(rig.run("cancel after").await.expect(1).stderr, &["cannot be called back"]);
    assert_has(
        rig.run("cancel other").await.expect(1).stderr,
        &["no notification has the ID \"other\""],
    );
}

#[tokio::test]
async fn check_exits_0_if_all_is_well_2_for_a_person_and_3_if_it_cannot_tell() {
    let rig = Rig::new(Offers::Neither).await;
    assert_has(rig.run("check").await.expect(3).stderr, &["there is no ledger"]);
    rig.run("check --config missing.toml").await.expect(3);
    rig.run("check --unknown-older-than soon").await.expect(3);
    rig.in_doubt([lose_reply()]).await.stop().await;

    rig.run("check").await.expect(0);
    assert_eq!(
        rig.run("check --unknown-older-than 1ms --json").await.expect(2).json()["alerts"][0]["oldest_id"],
        "n"
    );
    rig.run("ack n --note asked").await.expect(0);
    rig.run("send --to a --body b --send-at 2099-01-01T00:00:00Z").await.expect(0);
    rig.run("check --unknown-older-than 1ms").await.expect(0);
    rig.run("send --to a --body b").await.expect(0);
    assert_has(rig.run("check --unknown-older-than 1ms").await.expect(2).stdout, &["overdue"]);
}

#[tokio::test]
async fn send_wait_fails_unless_the_message_is_sent() {
    let rig = Rig::new(Offers::Neither).await;
    assert_has(
        rig.run("send --to queued --body x --wait --timeout 100ms").await.expect(1).stdout,
        &["is PENDING"],
    );
    rig.mock.script("refused", [Act::answer(status(422))]);
    rig.mock.script("lost", [lose_reply()]);
    let _gateway = rig.serve().await;

    for (to, state) in [("refused", "is FAILED"), ("lost", "is UNKNOWN")] {
        assert_has(
            rig.run(&format!("send --to {to} --body x --wait")).await.expect(1).stdout,
            &[state],
        );
    }
    rig.spawn(&["send", "--to", "piped", "--wait"], b"two\nlines\n").finish().await.expect(0);
    assert_eq!(rig.mock.record().delivered.last().unwrap().body, "two\nlines");
}
