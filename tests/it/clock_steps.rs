//! Sending goes on when the ledger's clock jumps forward or back.
//!
//! libfaketime moves the clock that the ledger uses: the gateway's for SQLite, and the server's for
//! PostgreSQL. Each step is at least an hour, so if a step stalls the gateway, the test times out.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use tempfile::TempDir;

use crate::rig::*;

struct FakeClock {
    folder: TempDir,
    _server: Option<Server>,
}

impl FakeClock {
    async fn start(offers: VendorOffers) -> (Self, Rig) {
        let mut clock = Self { folder: TempDir::new_in("/tmp").unwrap(), _server: None };
        fs::set_permissions(clock.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        clock.set_hours(0);
        let env = vec![
            ("LD_PRELOAD", libfaketime_path().display().to_string()),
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
        let server = Server::dedicated_with_env(ServerKind::Postgres, "", &env).await;
        let rig = Rig::on_server(&server, offers).await;
        clock._server = Some(server);
        (clock, rig)
    }

    /// Puts the clock this many hours ahead of the true time.
    fn set_hours(&self, hours: i32) {
        let temporary = self.folder.path().join("draft");
        let file = self.folder.path().join("offset");
        fs::write(&temporary, format!("{hours:+}h\n")).unwrap();
        fs::rename(temporary, file).unwrap();
    }
}

fn libfaketime_path() -> PathBuf {
    let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let mut libraries = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    libraries.find(|path| path.exists()).expect("this test needs libfaketime; run `scripts/test`")
}

async fn send_and_wait(gateway: &Gateway, id: &str) -> Value {
    gateway.accept(notification(id)).await;
    gateway.wait_for(id, "SENT").await
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_clock_that_is_an_hour_ahead_for_a_moment_stalls_no_rate_limit() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Nothing).await;
    rig.set("vendors.acme.rate = '50/s'\ntenants.default.intake_rate = '50/s'");
    let gateway = rig.serve().await;

    clock.set_hours(1);
    let ahead = timestamp(&send_and_wait(&gateway, "ahead").await["sent_at"]);
    clock.set_hours(0);

    let after = timestamp(&send_and_wait(&gateway, "after").await["sent_at"]);
    assert!(after < ahead, "the clock must really have stepped");
    assert_eq!(rig.recipients(), ["after", "ahead"]);
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_step_back_while_no_gateway_runs_stalls_neither_the_backlog_nor_the_alerts() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Nothing).await;
    let webhook = AlertWebhook::attach(&mut rig).await;
    let gateway = rig.set("vendors.acme.rate = '50/s'").serve().await;
    send_and_wait(&gateway, "before").await;
    gateway.kill();
    rig.enqueue(20).await;

    clock.set_hours(-1);

    rig.serve().await.wait_for_count("SENT", 21).await;
    assert_eq!(rig.recipients().len(), 21);
    let _gateway = rig.serve_with_unknown([lose_reply()]).await;
    assert_eq!(webhook.wait_for_summaries(1).await, ["acme aged_unknown firing"]);
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn after_a_step_back_the_backlog_retries_and_lookups_go_on_and_a_send_at_is_kept() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Lookup).await;
    rig.use_short_timeout().set("vendors.acme.retry.delays = ['2s']");
    rig.mock.set_lookup(answering(status_reply(500)));
    rig.mock.script("retry", [Act::answer(status_reply(401))]);
    let gateway = rig.serve_with_unknown([Act::lose_request()]).await;
    gateway.accept(notification("retry")).await;
    gateway.wait_for_record("retry", "is called", |record| record["attempts"] != 0).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    gateway.submit_batch(ids(20).iter().map(|id| notification(id))).await;
    gateway
        .accept(notification_with(
            "scheduled",
            json!({ "send_at": jiff::Timestamp::now().to_string() }),
        ))
        .await;

    clock.set_hours(-1);
    rig.mock.set_lookup(Lookup::Working);
    rig.run("vendor resume acme").await.expect_exit(0);

    gateway.wait_for_count("SENT", 22).await;
    assert_eq!(rig.recipients(), [vec![TO.into()], ids(20), vec!["retry".into()]].concat());
    assert_eq!(gateway.fetch_record("scheduled").await["state"], "PENDING");
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn after_a_step_back_an_open_breaker_is_probed_and_closes() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Nothing).await;
    rig.set("vendors.acme.breaker = { failures = 1, first_probe = '3s' }");
    rig.mock.script("first", [Act::answer(status_reply(401))]);
    let gateway = rig.serve().await;
    gateway.accept(notification("first")).await;
    wait_for_some("the breaker opens", async || gateway.logged("the breaker is open").pop()).await;

    clock.set_hours(-1);

    gateway.wait_for("first", "SENT").await;
    wait_for_some("the breaker closes", async || gateway.logged("the breaker is closed").pop())
        .await;
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_step_forward_puts_none_of_a_gateways_calls_in_doubt() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Nothing).await;
    let gateway = rig.serve_with_five_calls_in_flight().await;
    let lease_end = gateway.fetch_record("n00000").await["next_action_at"].take();

    clock.set_hours(1);
    gateway
        .wait_for_record("n00000", "outlives its lease", |record| {
            record["next_action_at"] != lease_end
        })
        .await;
    rig.mock.release();

    gateway.wait_for_count("SENT", 5).await;
    assert_eq!(
        state_history(&gateway.fetch_record("n00000").await),
        ["PENDING", "SENDING", "SENT"]
    );
    assert_eq!(rig.recipients(), ids(5));
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_step_back_does_not_extend_the_window_of_an_idempotency_key() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Key).await;
    rig.set("reconcile.delays = ['1h']\nvendors.acme.idempotency.window = '1h'");
    let gateway = rig.serve_with_unknown([lose_reply()]).await;
    // Two hours pass, so the vendor forgets the key. Then the clock steps back by two hours.
    clock.set_hours(2);
    send_and_wait(&gateway, "later").await;

    clock.set_hours(0);
    wait_for_some("the step is noticed", async || gateway.logged("has stepped back").pop()).await;

    let is_closed =
        |record: &Value| record["what_next"].as_str().unwrap().contains("may no longer remember");
    gateway.wait_for_record("n", "is left to an operator", is_closed).await;
    assert_contains(rig.run("reconcile n").await.stdout, &["may no longer remember"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
#[ignore = "needs libfaketime; run scripts/test"]
async fn a_message_from_before_a_step_back_is_not_a_canary_for_a_later_call() {
    let (clock, mut rig) = FakeClock::start(VendorOffers::Lookup).await;
    rig.use_short_timeout().set("vendors.acme.lookup.settle_unwitnessed = '12h'");
    let gateway = rig.serve().await;
    send_and_wait(&gateway, "earlier").await;
    clock.set_hours(-1);
    rig.mock.set_lookup(Lookup::Stalled);
    rig.mock.script("n", [lose_reply()]);
    gateway.accept(notification("n")).await;

    for hours in [-1, 1] {
        clock.set_hours(hours);
        gateway.wait_for_why("n", "until the lookup lists a later message").await;
        rig.wait_for_more_lookups().await;
    }

    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}
