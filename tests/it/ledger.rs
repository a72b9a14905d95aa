//! The ledger: where it is stored, what it keeps, and how its schema changes between releases.

use crate::rig::*;

#[tokio::test]
async fn a_file_ledger_is_in_wal_mode() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.run("migrate").await.expect_exit(0);

    assert_eq!(rig.open_ledger().await.select_texts("PRAGMA journal_mode").await, ["wal"]);
}

#[tokio::test]
async fn the_history_cannot_be_rewritten() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.run("send --to a --body b").await.expect_exit(0);
    rig.run("send --id n --to a --body b").await.expect_exit(0);
    rig.run(&format!("cancel n --note {}", "x".repeat(1000))).await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;

    for sql in [
        "UPDATE open_notifications SET history = ''",
        "UPDATE finished_notifications SET history = ' ' || history",
        "UPDATE history_overflow SET reason = 'accepted'",
        "DELETE FROM history_overflow",
    ] {
        assert_contains(ledger.try_run(sql).await.unwrap_err().to_string(), &["append-only"]);
    }
}

#[tokio::test]
async fn a_long_history_is_kept_whole_and_in_order_and_goes_with_its_notification() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("n", (0..12).map(|_| Act::answer(status_reply(401))));
    let gateway = rig.serve().await;

    gateway.accept(notification("n")).await;

    let record = gateway.wait_for("n", "SENT").await;
    let events: Vec<_> =
        record["history"].as_array().unwrap().iter().map(|entry| &entry["event"]).collect();
    assert_eq!(events, [vec!["received"], ["call_started", "call_ended"].repeat(13)].concat());
    let mut ledger = rig.open_ledger().await;
    assert!(ledger.count("history_overflow").await > 0);
    rig.run("ledger verify").await.expect_exit(0);
    gateway.stop().await;
    let _gateway = rig.set("retention.records = '1ms'").serve().await;
    ledger.wait_for_count("history_overflow", 0).await;
}

#[tokio::test]
async fn a_list_pages_through_open_and_finished_notifications_however_far_apart_they_are() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let line = |(number, id): (usize, String)| {
        let labels = json!({ "rare": (number % 1100 == 0).to_string() });
        let expires_at =
            if number % 200 == 0 { "2001-01-01T00:00:00Z" } else { "2100-01-01T00:00:00Z" };
        format!(
            "{}\n",
            notification_with(&id, json!({ "labels": labels, "expires_at": expires_at }))
        )
    };
    rig.write("all.jsonl", ids(4500).into_iter().enumerate().map(line).collect::<String>());
    rig.run("send --file all.jsonl").await.expect_exit(0);

    let listed = rig.run_json("list --label rare=true --limit 4").await;

    let expected = [
        ["n04400", "SKIPPED"],
        ["n03300", "PENDING"],
        ["n02200", "SKIPPED"],
        ["n01100", "PENDING"],
    ];
    assert_eq!(pick_each(&listed, ["id", "state"]), json!(expected));
    let all = rig.run("list --format csv").await.expect_exit(0).stdout;
    assert_eq!(all.lines().count(), 4501);
}

#[tokio::test]
async fn personal_data_is_stored_apart_from_the_record_and_its_history() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    rig.serve_with_unknown([lose_reply()]).await;
    rig.run_json("reconcile n").await;
    let sql = "SELECT delivery_state || history FROM notifications
               UNION ALL SELECT event FROM history_overflow";

    let kept = rig.open_ledger().await.select_texts(sql).await.concat();

    assert_contains(&kept, &["msg-1"]);
    assert!(!kept.contains(TO) && !kept.contains("Hello"), "{kept}");
}

#[tokio::test]
async fn idempotency_keys_derive_from_the_namespace_and_a_ledger_refuses_to_change_its_namespace() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let mut key = async |settings| {
        rig.set(settings).run_json("send --id n --to a --body b").await["idempotency_key"].clone()
    };
    let random = [key("database = 'sqlite://a.db'").await, key("database = 'sqlite://b.db'").await];
    let named = [
        key("database = 'sqlite://c.db'\nnamespace = 'shop'").await,
        key("database = 'sqlite://d.db'").await,
    ];

    assert_ne!(random[0], random[1]);
    assert_eq!(named[0], named[1]);
    assert_contains(
        rig.set("namespace = 'staging'").run("list").await.expect_exit(1).stderr,
        &["\"staging\"", "\"shop\"", "put it back"],
    );
}

#[tokio::test]
async fn the_ledger_is_found_beside_its_config_from_any_folder() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let elsewhere = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.run("send --id n --to a --body b").await.expect_exit(0);

    let config = rig.path("didsend.toml");
    elsewhere
        .spawn(&["--config", config.to_str().unwrap(), "show", "n"], b"")
        .finish()
        .await
        .expect_exit(0);

    assert_contains(
        elsewhere.run("show n").await.expect_exit(1).stderr,
        &["there is no ledger at didsend.db"],
    );
    assert!(!elsewhere.path("didsend.db").exists());
}

#[tokio::test]
async fn a_file_that_is_not_a_ledger_is_named_and_left_alone() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let contents = "not a database\n".repeat(100);
    rig.write("didsend.db", &contents);

    assert_contains(
        rig.run("serve").await.expect_exit(1).stderr,
        &["didsend.db cannot be opened", "not a database"],
    );
    assert_eq!(std::fs::read_to_string(rig.path("didsend.db")).unwrap(), contents);
}

#[tokio::test]
async fn only_the_notification_with_a_nul_is_refused_and_text_that_looks_like_one_is_unchanged() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let harmless = r"\u0000 '$1' @set 👩‍🔬";
    let bodies = [("nul", "a\0b"), ("text", harmless)];

    let statuses = gateway
        .submit_batch(bodies.map(|(id, body)| notification_with(id, json!({ "body": body }))))
        .await;

    assert_eq!(statuses, [422, 202]);
    gateway.wait_for("text", "SENT").await;
    assert_eq!(rig.mock.record().delivered[0].body, harmless);
}

#[tokio::test]
async fn a_repeat_spells_every_number_as_the_first_call_did() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.set("vendors.acme.send.json.data = '{{ data }}'").mock.script("n", [lose_reply()]);
    let gateway = rig.serve().await;

    gateway
        .accept(notification_with("n", json!({ "data": { "long": 1e16, "a": -0.0, "bb": 1.0 } })))
        .await;

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.mock.received()[0].body, rig.mock.received()[1].body);
}

#[tokio::test]
async fn only_migrate_and_serve_change_a_schema_and_serve_can_be_told_not_to() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    for command in ["serve --no-migrate", "list"] {
        assert_contains(
            rig.run(command).await.expect_exit(1).stderr,
            &["no ledger", "didsend migrate"],
        );
    }
    rig.run("migrate").await.expect_exit(0);
    rig.serve_with_flags(&["--no-migrate"]).await.stop().await;
    let mut ledger = rig.open_ledger().await;
    ledger.run("UPDATE _sqlx_migrations SET version = -version").await;

    for command in
        ["serve --no-migrate", "list", "send --to a --body b", "reconcile", "archive list"]
    {
        assert_contains(
            rig.run(command).await.expect_exit(1).stderr,
            &["older schema", "didsend migrate"],
        );
    }

    assert_eq!(ledger.count("_sqlx_migrations WHERE version > 0").await, 0);
}

#[tokio::test]
async fn a_gateway_runs_on_a_newer_schema_unless_the_schema_requires_a_newer_reader() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.run("send --id early --to early --body b").await.expect_exit(0);
    let mut ledger = rig.open_ledger().await;
    ledger
        .run(
            r#"ALTER TABLE open_notifications ADD COLUMN novelty TEXT;
               ALTER TABLE finished_notifications ADD COLUMN novelty TEXT;
               CREATE TABLE novelties (name TEXT);
               INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
               SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1;
               UPDATE open_notifications SET delivery_state = '{"queued":[2,0]}';
               INSERT INTO history_overflow
               SELECT seq, 2, created_at, reason, '{"event":"novel","x":1}' FROM notifications"#,
        )
        .await;

    let gateway = rig.serve().await;
    gateway.accept(notification("late")).await;

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["early", "late"]);
    assert_contains(
        rig.run("show early").await.expect_exit(0).stdout,
        &["written by a later version"],
    );
    ledger.run("UPDATE format SET oldest_reader = 9999").await;
    assert_contains(
        rig.run("serve").await.expect_exit(1).stderr,
        &["newer format", "upgrade didsend"],
    );
}

#[tokio::test]
async fn notifications_for_a_vendor_that_a_gateway_does_not_know_wait_and_alert() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    rig.add_vendor("new", "MOCK")
        .run("send --id n --to n --body b --route new")
        .await
        .expect_exit(0);
    let old = rig.unset("vendors.new").serve().await;

    assert_eq!(webhook.wait_for_summaries(1).await, ["new unknown_vendor firing"]);
    assert_contains(
        old.fetch_record("n").await["what_next"].as_str().unwrap(),
        &["back in the config"],
    );
    assert_eq!(rig.mock.record().calls, 0);

    let _new = rig.add_vendor("new", "MOCK").serve().await;

    assert_eq!(webhook.wait_for_summaries(2).await[1], "new unknown_vendor resolved");
    old.wait_for("n", "SENT").await;
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn a_doubt_is_still_resolved_after_an_action_under_a_config_that_lacks_its_vendor() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(answering(status_reply(500)));
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    rig.unset("vendors.acme").add_vendor("other", "MOCK");

    rig.run("ack n --note later").await.expect_exit(0);
    rig.mock.set_lookup(Lookup::Working);

    gateway.wait_for("n", "found_by_lookup").await;
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
async fn a_running_gateway_stops_and_says_why_once_the_ledger_has_a_newer_format() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    rig.run("vendor pause acme").await.expect_exit(0);
    gateway.accept(notification("n")).await;

    let upgrade = "BEGIN; UPDATE format SET oldest_reader = 1000; DELETE FROM gates; COMMIT";
    rig.open_ledger().await.run(upgrade).await;

    let output = gateway.process.finish().await.expect_exit(1);
    assert_contains(output.stderr, &["has a newer format", "upgrade didsend"]);
    assert_eq!(rig.mock.record().calls, 0);
}
