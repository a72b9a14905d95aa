//! A replay sends once, and only when nothing speaks against it.

use crate::rig::*;

const RISKY: &str = "replay n --note asked --accept-duplicate-risk";

#[tokio::test]
async fn a_replay_is_refused_and_sent_is_back_filled_when_the_vendor_has_the_message() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.set("reconcile.delays = ['1h']").in_doubt([lose_reply()]).await;

    assert_has(rig.run(RISKY).await.expect(1).stderr, &["the vendor has the message"]);

    assert_eq!(gateway.record("n").await["reason"], "found_by_lookup");
    assert_has(rig.run(RISKY).await.expect(1).stderr, &["it is SENT"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_row_wrongly_resolved_as_failed_is_not_replayed_when_the_vendor_has_it() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let gateway = rig.impatient().set("reconcile.delays = ['1h']").in_doubt([lose_reply()]).await;
    rig.once_allowed("resolve n --as failed --note guess").await;

    assert_has(
        rig.run("replay n --note again").await.expect(1).stderr,
        &["the vendor has the message"],
    );

    assert_eq!(
        pick(&gateway.record("n").await, ["state", "contradiction"]),
        json!(["SENT", "sent_after_all"])
    );
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn an_unknown_row_is_resent_in_place_only_at_accepted_risk_and_only_once() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig
        .set("vendors.acme.retry.attempts = 1")
        .in_doubt([Act::lose_request(), lose_reply()])
        .await;
    assert_has(
        rig.run("replay n --note asked").await.expect(1).stderr,
        &["--accept-duplicate-risk"],
    );

    rig.run(RISKY).await.expect(0);
    rig.until_calls(2).await;
    let record = gateway.until_at_rest("n").await;

    assert_has(rig.run(RISKY).await.expect(1).stderr, &["its one resend"]);
    assert_eq!((rig.calls_and_deliveries(TO), &record["state"]), ((2, 1), &json!("UNKNOWN")));
    assert_eq!(entries(&record, "resend_allowed")[0]["note"], "asked");
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn a_lookup_that_fails_holds_a_replay_back_until_that_is_accepted_too() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.mock.set_lookup(answering(status(500)));
    let gateway = rig.set("reconcile.delays = ['1h']").in_doubt([Act::lose_request()]).await;

    assert_has(rig.run(RISKY).await.expect(1).stderr, &["gave an error", "--despite-lookup"]);
    rig.run(&format!("{RISKY} --despite-lookup")).await.expect(0);

    gateway.until("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_failed_row_gets_one_child_which_stays_with_the_vendor_that_refused_it() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let backup = rig.add_backup().await;
    let gateway = rig.with_failed([note_with("n", json!({ "labels": { "a": "b" } }))]).await;
    rig.mock.script("n", [Act::answer(status(429))]);

    let done = rig.json("replay n --note fixed").await;

    let child = gateway.until(done["replay"].as_str().unwrap(), "SENT").await;
    assert_eq!(pick(&child, ["replay_of", "labels"]), json!(["n", { "a": "b" }]));
    assert_eq!(pick(&done, ["state", "replayed_as"]), json!(["FAILED", child["id"]]));
    assert_ne!(child["idempotency_key"], done["idempotency_key"]);
    assert_has(rig.run("replay n --note again").await.expect(1).stderr, &["replayed already"]);
    assert_eq!((rig.recipients(), backup.record().calls), (vec!["n".into()], 0));
}

#[tokio::test]
async fn a_replay_skips_cancelled_orders_and_stale_versions() {
    let rig = Rig::new(Offers::Neither).await;
    let about = |id: &str, order: &str, version: u32| {
        note_with(id, json!({ "order": { "id": order, "version": version }, "effect": "status" }))
    };
    let gateway = rig
        .with_failed([about("cancelled", "1", 1), about("stale", "2", 1), about("latest", "2", 2)])
        .await;
    gateway.accept(json!({ "id": "end", "order": { "id": "1", "cancelled": true } })).await;

    assert_has(
        rig.run("replay cancelled --note x").await.expect(1).stderr,
        &["its order is cancelled"],
    );
    assert_has(rig.run("replay stale --note x").await.expect(1).stderr, &["has taken its place"]);
    let done = rig.json("replay --state failed --note x --yes").await;

    assert_eq!(pick(&done, ["done", "skipped"]), json!([1, 2]));
    gateway.until_count("SENT", 1).await;
    assert_eq!(rig.recipients(), ["latest"]);
}

#[tokio::test]
async fn a_bulk_replay_keeps_its_rate_and_can_be_killed_and_run_again() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway =
        rig.set("replay.rate = '5/s'").with_failed(ids(12).iter().map(|id| note(id))).await;
    let words = "replay --reason refused --note fixed --yes";

    let first = rig.spawn(&words.split(' ').collect::<Vec<_>>(), b"");
    until("some are replayed", async || (rig.recipients().len() >= 3).then_some(())).await;
    drop(first);
    rig.run(words).await.expect(0);

    gateway.until_count("SENT", 12).await;
    assert_eq!(pick(&rig.json(words).await, ["done", "skipped"]), json!([0, 12]));
    assert_eq!(rig.recipients(), ids(12));
    // A slow machine only makes this longer.
    let log = rig.json("log").await;
    let took = time(&log["items"][0]["at"]).duration_since(time(&log["items"][11]["at"]));
    assert!(took.as_millis() > 1000, "{took}");
}

#[tokio::test]
async fn two_operators_acting_at_once_cause_one_send() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.add_staff().set("replay = { approval = false, rate = '100000/s' }");
    rig.with_failed([note("f")]).await.stop().await;
    let (one, other) = (rig.in_doubt([Act::lose_request()]).await, rig.serve().await);
    let body = json!({ "note": "x", "accept_duplicate_risk": true });

    for id in ["f", "n"] {
        let askers = [(&one, "ada"), (&other, "bob")].repeat(4).into_iter();
        let replays = askers.map(|(gateway, who)| {
            Gateway::answer(
                gateway
                    .post(&format!("/v1/notifications/{id}/replay"))
                    .bearer_auth(who)
                    .json(&body),
            )
        });
        let mut statuses: Vec<_> =
            futures_util::future::join_all(replays).await.into_iter().map(|it| it.0).collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409], "{id}");
    }

    one.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), [TO, "f"]);
    assert_eq!(rig.json("log").await["items"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_replay_waits_for_a_second_operator_who_is_not_the_requester() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().with_failed([note("n")]).await;

    let number = gateway.json_as("ada", "replay n --note fixed").await["approval"].clone();
    assert_eq!(gateway.json_as("ada", "replay n --note fixed").await["approval"], number);
    let approve = format!("approval approve {number}");
    assert_has(
        gateway.run_as("ada", &approve).await.expect(1).stderr,
        &["another operator must approve"],
    );
    assert_has(rig.run(&approve).await.expect(1).stderr, &["only one of the config's operators"]);
    assert_has(
        gateway.run_as("bob", "replay n --note mine").await.expect(1).stderr,
        &["`ada` has asked"],
    );
    assert_has(
        gateway.run_as("vic", &format!("approval show {number}")).await.stdout,
        &["It would go again"],
    );
    assert_has(gateway.run_as("vic", "show n").await.stdout, &["ada has asked for a replay"]);
    assert_eq!(gateway.count("PENDING").await + gateway.count("SENT").await, 0);

    let child = gateway.json_as("bob", &approve).await["replay"].clone();

    let child = gateway.until(child.as_str().unwrap(), "SENT").await;
    assert_has(
        child["history"][1]["text"].as_str().unwrap(),
        &["on the word of ada, approved by bob"],
    );
    gateway.run_as("bob", &approve).await.expect(1);
    assert_eq!(rig.recipients(), ["n"]);
    assert_eq!(
        each(&rig.json("log").await, ["by", "action"]),
        json!([["ada", "replay"], ["bob", "approve"], ["ada", "request"]])
    );
}

#[tokio::test]
async fn the_checks_run_again_at_approval_and_a_rejected_replay_is_never_sent() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.add_staff().set("reconcile.delays = ['1h']");
    rig.with_failed([note_with("order", json!({ "order": { "id": "1" } })), note("unwanted")])
        .await
        .stop()
        .await;
    rig.mock.set_lookup(Lookup::Stalled);
    let gateway = rig.in_doubt([lose_reply()]).await;
    gateway.run_as("ada", "replay --all --note x --accept-duplicate-risk --yes").await.expect(0);
    assert_eq!(rig.json("approval list").await["items"].as_array().unwrap().len(), 3);

    rig.mock.set_lookup(Lookup::Working);
    gateway.accept(json!({ "id": "end", "order": { "id": "1", "cancelled": true } })).await;
    for request in rig.json("approval list").await["items"].as_array().unwrap() {
        let (verb, code, words) = match request["id"].as_str().unwrap() {
            "n" => ("approve", 1, "the vendor has the message"),
            "order" => ("approve", 1, "its order is cancelled"),
            _ => ("reject", 0, "It was rejected"),
        };
        let outcome = gateway
            .run_as("bob", &format!("approval {verb} {} --note x", request["number"]))
            .await
            .expect(code);
        assert_has(outcome.stdout + &outcome.stderr, &[words]);
    }

    assert_eq!(rig.json("approval list").await["items"], json!([]));
    assert_eq!((rig.mock.record().calls, gateway.count("PENDING").await), (3, 0));
}

#[tokio::test]
async fn a_replay_that_waits_is_stopped_when_its_original_is_cancelled_or_turns_out_sent() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.impatient()
        .set("reconcile.delays = ['1h']")
        .with_failed(["unwanted", "wanted"].map(note))
        .await
        .stop()
        .await;
    rig.mock.set_lookup(Lookup::Stalled);
    let gateway = rig.in_doubt([lose_reply()]).await;
    rig.once_allowed("resolve n --as failed --note guess").await;
    rig.run("vendor pause acme").await.expect(0);
    assert_eq!(rig.json("replay --all --note x --yes").await["done"], 3);

    rig.mock.set_lookup(Lookup::Working);
    assert_eq!(rig.json("reconcile n").await["state"], "SENT");
    assert_eq!(gateway.cancel("unwanted").await.1["state"], "SKIPPED");
    rig.run("vendor resume acme").await.expect(0);

    gateway.until_count("SENT", 2).await;
    assert_eq!(
        (rig.recipients(), gateway.count("SKIPPED").await),
        (vec![TO.into(), "wanted".into()], 3)
    );
    assert_eq!(gateway.cancel("wanted").await.0, 409);
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn a_replay_of_a_replay_asks_about_the_original_too() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.mock.set_lookup(Lookup::Stalled);
    let gateway = rig
        .impatient()
        .set("reconcile.delays = ['1h']")
        .in_doubt([lose_reply(), Act::answer(status(422))])
        .await;
    rig.once_allowed("resolve n --as failed --note guess").await;
    let child = rig.json("replay n --note x").await["replay"].as_str().unwrap().to_owned();
    gateway.until(&child, "FAILED").await;
    rig.mock.set_lookup(Lookup::Working);

    let refusal = rig.run(&format!("replay {child} --note x")).await.expect(1).stderr;

    assert_has(refusal, &["the vendor has its original"]);
    assert_eq!((rig.calls_and_deliveries(TO), gateway.count("SKIPPED").await), ((2, 1), 1));
}

#[tokio::test]
async fn a_lookup_in_another_account_is_no_comfort_for_a_replay() {
    let mut rig = Rig::new(Offers::Lookup).await;
    rig.set("reconcile.delays = ['1h']").in_doubt([Act::lose_request()]).await.stop().await;

    rig.set("vendors.acme.account = 'new'");

    assert_has(rig.run(RISKY).await.expect(1).stderr, &["config has changed", "--despite-lookup"]);
}

#[tokio::test]
async fn approving_all_sends_what_can_go_and_drops_what_no_longer_can() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().with_failed(["unwanted", "wanted"].map(note)).await;
    gateway.run_as("ada", "replay --all --note x --yes").await.expect(0);
    gateway.cancel("unwanted").await;

    let said = gateway.run_as("bob", "approval approve --all --yes").await.expect(1).stdout;

    assert_has(said, &["is dropped", "1 done, 1 refused, 0 skipped.\n"]);
    gateway.until_count("SENT", 1).await;
    assert_eq!(
        (rig.recipients(), &rig.json("approval list").await["items"]),
        (vec!["wanted".into()], &json!([]))
    );
}
