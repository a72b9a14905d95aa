//! `didsend replay` sends once, and only when nothing shows that the message was already sent or is
//! no longer wanted.

use crate::rig::*;

const RESEND_AT_RISK: &str = "replay n --note asked --accept-duplicate-risk";

#[tokio::test]
async fn a_replay_is_refused_and_the_notification_becomes_sent_when_the_vendor_has_the_message() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig.set("reconcile.delays = ['1h']").serve_with_unknown([lose_reply()]).await;

    assert_contains(
        rig.run(RESEND_AT_RISK).await.expect_exit(1).stderr,
        &["the vendor has the message"],
    );

    assert_eq!(gateway.fetch_record("n").await["reason"], "found_by_lookup");
    assert_contains(rig.run(RESEND_AT_RISK).await.expect_exit(1).stderr, &["it is SENT"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_notification_wrongly_resolved_as_failed_is_not_replayed_when_the_vendor_has_it() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = rig
        .use_short_timeout()
        .set("reconcile.delays = ['1h']")
        .serve_with_unknown([lose_reply()])
        .await;
    rig.run_until_allowed("resolve n --as failed --note guess").await;

    assert_contains(
        rig.run("replay n --note again").await.expect_exit(1).stderr,
        &["the vendor has the message"],
    );

    assert_eq!(
        pick(&gateway.fetch_record("n").await, ["state", "contradiction"]),
        json!(["SENT", "sent_after_all"])
    );
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn an_unknown_notification_is_resent_in_place_only_at_accepted_risk_and_only_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig
        .set("vendors.acme.retry.attempts = 1")
        .serve_with_unknown([Act::lose_request(), lose_reply()])
        .await;
    assert_contains(
        rig.run("replay n --note asked").await.expect_exit(1).stderr,
        &["--accept-duplicate-risk"],
    );

    rig.run(RESEND_AT_RISK).await.expect_exit(0);
    rig.wait_for_calls(2).await;
    let record = gateway.wait_until_idle("n").await;

    assert_contains(
        rig.run(RESEND_AT_RISK).await.expect_exit(1).stderr,
        &["there can be only one"],
    );
    assert_eq!((rig.calls_and_deliveries(TO), &record["state"]), ((2, 1), &json!("UNKNOWN")));
    assert_eq!(history_entries(&record, "resend_allowed")[0]["note"], "asked");
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_failing_lookup_blocks_a_replay_unless_despite_lookup_is_given() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(answering(status_reply(500)));
    let gateway =
        rig.set("reconcile.delays = ['1h']").serve_with_unknown([Act::lose_request()]).await;

    assert_contains(
        rig.run(RESEND_AT_RISK).await.expect_exit(1).stderr,
        &["returned an error", "--despite-lookup"],
    );
    rig.run(&format!("{RESEND_AT_RISK} --despite-lookup")).await.expect_exit(0);

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_failed_notification_gets_one_replay_which_stays_with_the_vendor_that_refused_it() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let backup = rig.add_backup().await;
    let gateway =
        rig.serve_with_failed([notification_with("n", json!({ "labels": { "a": "b" } }))]).await;
    rig.mock.script("n", [Act::answer(status_reply(429))]);

    let done = rig.run_json("replay n --note fixed").await;

    let child = gateway.wait_for(done["replay"].as_str().unwrap(), "SENT").await;
    assert_eq!(pick(&child, ["replay_of", "labels"]), json!(["n", { "a": "b" }]));
    assert_eq!(pick(&done, ["state", "replayed_as"]), json!(["FAILED", child["id"]]));
    assert_ne!(child["idempotency_key"], done["idempotency_key"]);
    assert_contains(
        rig.run("replay n --note again").await.expect_exit(1).stderr,
        &["replayed already"],
    );
    assert_eq!((rig.recipients(), backup.record().calls), (vec!["n".into()], 0));
}

#[tokio::test]
async fn a_replay_skips_cancelled_orders_and_stale_versions() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let for_order = |id: &str, order: &str, version: u32| {
        notification_with(
            id,
            json!({ "order": { "id": order, "version": version }, "effect": "status" }),
        )
    };
    let gateway = rig
        .serve_with_failed([
            for_order("cancelled", "1", 1),
            for_order("stale", "2", 1),
            for_order("latest", "2", 2),
        ])
        .await;
    gateway.accept(json!({ "id": "end", "order": { "id": "1", "cancelled": true } })).await;

    assert_contains(
        rig.run("replay cancelled --note x").await.expect_exit(1).stderr,
        &["its order is cancelled"],
    );
    assert_contains(
        rig.run("replay stale --note x").await.expect_exit(1).stderr,
        &["has taken its place"],
    );
    let done = rig.run_json("replay --state failed --note x --yes").await;

    assert_eq!(pick(&done, ["done", "skipped"]), json!([1, 2]));
    gateway.wait_for_count("SENT", 1).await;
    assert_eq!(rig.recipients(), ["latest"]);
}

#[tokio::test]
async fn a_bulk_replay_keeps_to_its_rate_limit_and_can_be_killed_and_run_again() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig
        .set("replay.rate = '5/s'")
        .serve_with_failed(ids(12).iter().map(|id| notification(id)))
        .await;
    let command = "replay --reason refused --note fixed --yes";

    let first = rig.spawn(&command.split(' ').collect::<Vec<_>>(), b"");
    wait_until("some are replayed", async || rig.recipients().len() >= 3).await;
    drop(first);
    rig.run(command).await.expect_exit(0);

    gateway.wait_for_count("SENT", 12).await;
    assert_eq!(pick(&rig.run_json(command).await, ["done", "skipped"]), json!([0, 12]));
    assert_eq!(rig.recipients(), ids(12));
    // A slow machine can only make this take longer.
    let log = rig.run_json("log").await;
    let took = timestamp(&log["items"][0]["at"]).duration_since(timestamp(&log["items"][11]["at"]));
    assert!(took.as_millis() > 1000, "{took}");
}

#[tokio::test]
async fn two_operators_acting_at_once_cause_one_send() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_operators().set("replay = { approval = false, rate = '100000/s' }");
    rig.serve_with_failed([notification("f")]).await.stop().await;
    let one = rig.serve_with_unknown([Act::lose_request()]).await;
    let other = rig.serve().await;
    let body = json!({ "note": "x", "accept_duplicate_risk": true });

    for id in ["f", "n"] {
        let requesters = [(&one, "ada"), (&other, "bob")].repeat(4).into_iter();
        let replays = requesters.map(|(gateway, who)| {
            status_and_json(
                gateway
                    .post(&format!("/v1/notifications/{id}/replay"))
                    .bearer_auth(who)
                    .json(&body),
            )
        });
        let mut statuses: Vec<_> = futures_util::future::join_all(replays)
            .await
            .into_iter()
            .map(|answer| answer.0)
            .collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409], "{id}");
    }

    one.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), [TO, "f"]);
    assert_eq!(rig.run_json("log").await["items"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_replay_waits_for_a_second_operator_who_is_not_the_requester() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed([notification("n")]).await;

    let number = gateway.run_json_as("ada", "replay n --note fixed").await["approval"].clone();
    assert_eq!(gateway.run_json_as("ada", "replay n --note fixed").await["approval"], number);
    let approve = format!("approval approve {number}");
    assert_contains(
        gateway.run_as("ada", &approve).await.expect_exit(1).stderr,
        &["another operator must approve"],
    );
    assert_contains(
        rig.run(&approve).await.expect_exit(1).stderr,
        &["only one of the config's operators"],
    );
    assert_contains(
        gateway.run_as("bob", "replay n --note mine").await.expect_exit(1).stderr,
        &["`ada` has already asked"],
    );
    assert_contains(
        gateway.run_as("vic", &format!("approval show {number}")).await.stdout,
        &["It would be sent again"],
    );
    assert_contains(gateway.run_as("vic", "show n").await.stdout, &["ada has asked for a replay"]);
    assert_eq!(gateway.count("PENDING").await + gateway.count("SENT").await, 0);

    let child = gateway.run_json_as("bob", &approve).await["replay"].clone();

    let child = gateway.wait_for(child.as_str().unwrap(), "SENT").await;
    assert_contains(
        child["history"][1]["text"].as_str().unwrap(),
        &["at the request of ada, approved by bob"],
    );
    gateway.run_as("bob", &approve).await.expect_exit(1);
    assert_eq!(rig.recipients(), ["n"]);
    assert_eq!(
        pick_each(&rig.run_json("log").await, ["by", "action"]),
        json!([["ada", "replay"], ["bob", "approve"], ["ada", "request"]])
    );
}

#[tokio::test]
async fn the_checks_run_again_at_approval_and_a_rejected_replay_is_never_sent() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.add_operators().set("reconcile.delays = ['1h']");
    rig.serve_with_failed([
        notification_with("order", json!({ "order": { "id": "1" } })),
        notification("unwanted"),
    ])
    .await
    .stop()
    .await;
    rig.mock.set_lookup(Lookup::Stalled);
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    gateway
        .run_as("ada", "replay --all --note x --accept-duplicate-risk --yes")
        .await
        .expect_exit(0);
    assert_eq!(rig.run_json("approval list").await["items"].as_array().unwrap().len(), 3);

    rig.mock.set_lookup(Lookup::Working);
    gateway.accept(json!({ "id": "end", "order": { "id": "1", "cancelled": true } })).await;
    for request in rig.run_json("approval list").await["items"].as_array().unwrap() {
        let (verb, code, message) = match request["id"].as_str().unwrap() {
            "n" => ("approve", 1, "the vendor has the message"),
            "order" => ("approve", 1, "its order is cancelled"),
            _ => ("reject", 0, "It was rejected"),
        };
        let output = gateway
            .run_as("bob", &format!("approval {verb} {} --note x", request["number"]))
            .await
            .expect_exit(code);
        assert_contains(output.stdout + &output.stderr, &[message]);
    }

    assert_eq!(rig.run_json("approval list").await["items"], json!([]));
    assert_eq!((rig.mock.record().calls, gateway.count("PENDING").await), (3, 0));
}

#[tokio::test]
async fn a_replay_that_waits_is_stopped_when_its_original_is_cancelled_or_turns_out_sent() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout()
        .set("reconcile.delays = ['1h']")
        .serve_with_failed(["unwanted", "wanted"].map(notification))
        .await
        .stop()
        .await;
    rig.mock.set_lookup(Lookup::Stalled);
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    rig.run_until_allowed("resolve n --as failed --note guess").await;
    rig.run("vendor pause acme").await.expect_exit(0);
    assert_eq!(rig.run_json("replay --all --note x --yes").await["done"], 3);

    rig.mock.set_lookup(Lookup::Working);
    assert_eq!(rig.run_json("reconcile n").await["state"], "SENT");
    assert_eq!(gateway.cancel("unwanted").await.1["state"], "SKIPPED");
    rig.run("vendor resume acme").await.expect_exit(0);

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(
        (rig.recipients(), gateway.count("SKIPPED").await),
        (vec![TO.into(), "wanted".into()], 3)
    );
    assert_eq!(gateway.cancel("wanted").await.0, 409);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_replay_of_a_replay_asks_about_the_original_too() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(Lookup::Stalled);
    let gateway = rig
        .use_short_timeout()
        .set("reconcile.delays = ['1h']")
        .serve_with_unknown([lose_reply(), Act::answer(status_reply(422))])
        .await;
    rig.run_until_allowed("resolve n --as failed --note guess").await;
    let child = rig.run_json("replay n --note x").await["replay"].as_str().unwrap().to_owned();
    gateway.wait_for(&child, "FAILED").await;
    rig.mock.set_lookup(Lookup::Working);

    let refusal = rig.run(&format!("replay {child} --note x")).await.expect_exit(1).stderr;

    assert_contains(refusal, &["the vendor has that message"]);
    assert_eq!((rig.calls_and_deliveries(TO), gateway.count("SKIPPED").await), ((2, 1), 1));
}

#[tokio::test]
async fn a_lookup_in_another_account_does_not_clear_a_replay() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.set("reconcile.delays = ['1h']")
        .serve_with_unknown([Act::lose_request()])
        .await
        .stop()
        .await;

    rig.set("vendors.acme.account = 'new'");

    assert_contains(
        rig.run(RESEND_AT_RISK).await.expect_exit(1).stderr,
        &["config has changed", "--despite-lookup"],
    );
}

#[tokio::test]
async fn approving_all_sends_what_can_go_and_drops_what_no_longer_can() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        rig.add_operators().serve_with_failed(["unwanted", "wanted"].map(notification)).await;
    let asked = gateway.run_as("ada", "replay --all --note x --yes").await.expect_exit(0);
    assert_contains(asked.stdout, &["0 done, 2 waiting for approval, 0 refused"]);
    gateway.cancel("unwanted").await;

    let stdout = gateway.run_as("bob", "approval approve --all --yes").await.expect_exit(1).stdout;

    assert_contains(stdout, &["is dropped", "1 done, 1 refused, 0 skipped.\n"]);
    gateway.wait_for_count("SENT", 1).await;
    assert_eq!(
        (rig.recipients(), &rig.run_json("approval list").await["items"]),
        (vec!["wanted".into()], &json!([]))
    );
}
