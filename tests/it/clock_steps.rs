//! The ledger's clock jumps, and sending goes on.
//!
//! libfaketime moves the clock of whatever keeps the ledger's time: the gateway for SQLite, and the
//! server for PostgreSQL. Each step is an hour, so a stall outlasts any wait here.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use tempfile::TempDir;

use crate::{alerts::Hook, held_outcomes::five_calls_in_flight, rig::*};

struct Clock {
    folder: TempDir,
    _server: Option<Server>,
}

impl Clock {
    async fn start(offers: Offers) -> (Self, Rig) {
        let mut clock = Self { folder: TempDir::new_in("/tmp").unwrap(), _server: None };
        fs::set_permissions(clock.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        clock.set_hours(0);
        let env = vec![
            ("LD_PRELOAD", library().display().to_string()),
            ("FAKETIME_TIMESTAMP_FILE", clock.folder.path().join("offset").display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
            ("NO_FAKE_STAT", "1".into()),
        ];
        if std::env::var("DIDSEND_TEST_LEDGER").as_deref() != Ok("postgres") {
            let mut rig = Rig::on_sqlite(offers).await;
            rig.env = env;
            return (clock, rig);
        }
        let server = Server::own_with_env(Kind::Postgres, "", &env).await;
        let rig = Rig::on(&server, offers).await;
        clock._server = Some(server);
        (clock, rig)
    }

    /// How far the clock is ahead of the true time.
    fn set_hours(&self, hours: i32) {
        let (draft, file) = (self.folder.path().join("draft"), self.folder.path().join("offset"));
        fs::write(&draft, format!("{hours:+}h\n")).unwrap();
        fs::rename(draft, file).unwrap();
    }
}

fn library() -> PathBuf {
    let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let mut libraries = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    libraries.find(|it| it.exists()).expect("this test needs libfaketime; run `scripts/test`")
}

async fn send(gateway: &Gateway, id: &str) -> Value {
    gateway.accept(note(id)).await;
    gateway.until(id, "SENT").await
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_clock_that_is_an_hour_ahead_for_a_moment_stalls_no_rate() {
    let (clock, mut rig) = Clock::start(Offers::Neither).await;
    rig.set("vendors.acme.rate = '50/s'\ntenants.default.intake_rate = '50/s'");
    let gateway = rig.serve().await;

    clock.set_hours(1);
    let ahead = time(&send(&gateway, "ahead").await["sent_at"]);
    clock.set_hours(0);

    let after = time(&send(&gateway, "after").await["sent_at"]);
    assert!(after < ahead, "the clock must really have stepped");
    assert_eq!(rig.recipients(), ["after", "ahead"]);
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_step_back_while_no_gateway_runs_stalls_neither_the_backlog_nor_the_alerts() {
    let (clock, mut rig) = Clock::start(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = rig.set("vendors.acme.rate = '50/s'").serve().await;
    send(&gateway, "before").await;
    gateway.kill();
    rig.enqueue(20).await;

    clock.set_hours(-1);

    rig.serve().await.until_count("SENT", 21).await;
    assert_eq!(rig.recipients().len(), 21);
    let _gateway = rig.in_doubt([lose_reply()]).await;
    assert_eq!(hook.story(1).await, ["acme aged_unknown firing"]);
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn after_a_step_back_the_backlog_retries_and_lookups_go_on_and_a_send_at_is_kept() {
    let (clock, mut rig) = Clock::start(Offers::Lookup).await;
    rig.impatient().set("vendors.acme.retry.delays = ['2s']");
    rig.mock.set_lookup(answering(status(500)));
    rig.mock.script("retry", [Act::answer(status(401))]);
    let gateway = rig.in_doubt([Act::lose_request()]).await;
    gateway.accept(note("retry")).await;
    gateway.until_record("retry", "is called", |it| it["attempts"] != 0).await;
    rig.run("vendor pause acme").await.expect(0);
    gateway.batch(ids(20).iter().map(|id| note(id))).await;
    gateway
        .accept(note_with("scheduled", json!({ "send_at": jiff::Timestamp::now().to_string() })))
        .await;

    clock.set_hours(-1);
    rig.mock.set_lookup(Lookup::Working);
    rig.run("vendor resume acme").await.expect(0);

    gateway.until_count("SENT", 22).await;
    assert_eq!(rig.recipients(), [vec![TO.into()], ids(20), vec!["retry".into()]].concat());
    assert_eq!(gateway.record("scheduled").await["state"], "PENDING");
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn after_a_step_back_an_open_breaker_is_probed_and_closes() {
    let (clock, mut rig) = Clock::start(Offers::Neither).await;
    rig.set("vendors.acme.breaker = { failures = 1, first_probe = '3s' }");
    rig.mock.script("first", [Act::answer(status(401))]);
    let gateway = rig.serve().await;
    gateway.accept(note("first")).await;
    until("the breaker opens", async || gateway.logged("the breaker is open").pop()).await;

    clock.set_hours(-1);

    gateway.until("first", "SENT").await;
    until("the breaker closes", async || gateway.logged("the breaker is closed").pop()).await;
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_step_forward_puts_none_of_a_gateways_calls_in_doubt() {
    let (clock, mut rig) = Clock::start(Offers::Neither).await;
    let gateway = five_calls_in_flight(&mut rig).await;
    let lease_end = gateway.record("n00000").await["next_action_at"].take();

    clock.set_hours(1);
    gateway
        .until_record("n00000", "outlives its lease", |it| it["next_action_at"] != lease_end)
        .await;
    rig.mock.release();

    gateway.until_count("SENT", 5).await;
    assert_eq!(states(&gateway.record("n00000").await), ["PENDING", "SENDING", "SENT"]);
    assert_eq!(rig.recipients(), ids(5));
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_step_back_makes_no_keys_window_longer() {
    let (clock, mut rig) = Clock::start(Offers::Key).await;
    rig.set("reconcile.delays = ['1h']\nvendors.acme.idempotency.window = '1h'");
    let gateway = rig.in_doubt([lose_reply()]).await;
    // Two hours pass, and the vendor forgets the key. Then the clock loses both of them.
    clock.set_hours(2);
    send(&gateway, "later").await;

    clock.set_hours(0);
    until("the step is noticed", async || gateway.logged("has stepped back").pop()).await;

    let is_closed = |it: &Value| it["what_next"].as_str().unwrap().contains("window has closed");
    gateway.until_record("n", "is left to a person", is_closed).await;
    assert_has(rig.run("reconcile n").await.stdout, &["window has closed"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_message_from_before_a_step_back_is_no_witness_for_a_later_call() {
    let (clock, mut rig) = Clock::start(Offers::Lookup).await;
    rig.impatient().set("vendors.acme.lookup.settle_unwitnessed = '12h'");
    let gateway = rig.serve().await;
    send(&gateway, "earlier").await;
    clock.set_hours(-1);
    rig.mock.set_lookup(Lookup::Stalled);
    rig.mock.script("n", [lose_reply()]);
    gateway.accept(note("n")).await;

    for hours in [-1, 1] {
        clock.set_hours(hours);
        gateway.until_why("n", "no later message proves the lookup current").await;
        rig.until_more_lookups().await;
    }

    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}
