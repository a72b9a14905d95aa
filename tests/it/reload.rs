//! A running gateway takes up a new config, new secrets and new certificates.

use std::{
    fs,
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use mock_provider::{Behaviour, MockProvider};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::*;

const APPLIED: &str = "the new config is in use";
const REFUSED: &str = "the new config is refused";
const TOKEN_FROM_FILE: &str = "vendors.acme.send.headers.X-Token = '${file:secrets/token}'";

/// Does something that makes the gateway read its config, and returns the log line of the outcome.
async fn after(gateway: &Gateway, outcome: &str, change: impl FnOnce()) -> String {
    let before = gateway.logged(outcome).len();
    change();
    let line = wait_for_some(outcome, async || gateway.logged(outcome).get(before).cloned()).await;
    line["message"].as_str().unwrap().into()
}

async fn reload(gateway: &Gateway) {
    after(gateway, APPLIED, || gateway.process.signal("HUP")).await;
}

fn trusting(certificate: reqwest::Certificate) -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([certificate]).build().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs openssl; run scripts/test"]
async fn rotating_a_token_a_key_and_a_certificate_under_load_fails_no_request_and_doubles_nothing()
{
    let mut rig = Rig::new(VendorOffers::KeyAndLookup).await;
    rig.write("secrets/token", "first-token\n");
    let first_client = trusting(rig.new_certificate());
    rig.set(TOKEN_FROM_FILE).set("tenants.shop.api_keys = ['old-key']\ndefault_route = 'acme'");
    rig.set("tls = { cert_file = 'server.pem', key_file = 'server.key' }");
    let gateway = rig.serve().await;
    let url = gateway.url.replace("http:", "https:");
    let submit = async |client: &reqwest::Client, key: &str, body: Value| {
        let request = client.post(format!("{url}/v1/notifications")).bearer_auth(key);
        request.json(&body).send().await.unwrap().status().as_u16()
    };
    let (count, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let second = MockProvider::start(Behaviour::default()).await.unwrap();
    for number in (0..3000).step_by(10) {
        rig.mock.script(&format!("n{number}"), [lose_reply()]);
    }
    let load = async {
        while !is_done.load(SeqCst) {
            let id = format!("n{}", count.fetch_add(1, SeqCst));
            let body = json!({ "id": id, "to": id, "body": "Hello" });
            assert_eq!(submit(&first_client, "old-key", body).await, 202);
        }
    };
    let rotate = async {
        let more_traffic = async || {
            let target = count.load(SeqCst) + 30;
            wait_until("more has been sent", async || count.load(SeqCst) > target).await;
        };
        more_traffic().await;
        rig.write("secrets/token", "second-token\n");
        reload(&gateway).await;
        more_traffic().await;
        let client = trusting(rig.new_certificate());
        rig.set("tenants.shop.api_keys = ['old-key', 'new-key']")
            .add_vendor("second", &second.url());
        reload(&gateway).await;
        more_traffic().await;
        is_done.store(true, SeqCst);
        client
    };

    let ((), second_client) = tokio::join!(load, rotate);

    rig.set("tenants.shop.api_keys = ['new-key']");
    reload(&gateway).await;
    let last = json!({ "id": "last", "route": "second", "to": "+1", "body": "Hello" });
    assert_eq!(submit(&second_client, "old-key", last.clone()).await, 401);
    assert_eq!(submit(&second_client, "new-key", last).await, 202);
    let count = count.into_inner();
    wait_until("all are SENT", async || rig.run_json("stats").await["states"]["SENT"] == count + 1)
        .await;
    let mut expected: Vec<_> = (0..count).map(|number| format!("n{number}")).collect();
    expected.sort();
    assert_eq!(rig.recipients(), expected);
    assert_eq!(second.record().delivered.len(), 1);
    let calls = rig.mock.received();
    let token_of = |call: &mock_provider::Received| format!("{:?}", call.headers);
    assert_contains(token_of(&calls[0]), &["first-token"]);
    assert!(calls.iter().any(|call| token_of(call).contains("second-token")));
    assert!(gateway.get("/healthz").send().await.is_err(), "plain HTTP is not served");
}

#[tokio::test]
async fn a_call_in_flight_ends_without_doubt_and_does_not_hold_up_the_new_config() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("+1", [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("slow", "+1").await;
    rig.wait_for_calls(1).await;

    rig.unset("vendors.acme.settle");
    reload(&gateway).await;
    gateway.send("quick", "+2").await;
    gateway.wait_for("quick", "SENT").await;
    assert_eq!(gateway.fetch_record("slow").await["state"], "SENDING");
    rig.mock.release();

    gateway.wait_for("slow", "SENT").await;
    assert_eq!(rig.recipients(), ["+1", "+2"]);
}

#[tokio::test]
async fn a_bad_config_or_one_that_needs_a_restart_is_refused_whole_and_the_old_one_keeps_running() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    rig.set("tenants.shop.api_keys = ['a-key']");
    for (key, value, cause) in [
        ("nonsense", "1", "nonsense: unknown key"),
        ("public_url", "'${file:absent}'", "absent cannot be read"),
        ("metrics_listen", "'127.0.0.1:0'", "`metrics_listen` needs a restart"),
    ] {
        rig.set(&format!("{key} = {value}"));
        assert_contains(after(&gateway, REFUSED, || gateway.process.signal("HUP")).await, &[cause]);
        rig.unset(key);
    }
    gateway.send("n", "+1").await;
    gateway.wait_for("n", "SENT").await;
    let refused =
        ["didsend_config_refused 1", "didsend_config_reloads_total{outcome=\"refused\"} 3"];
    assert_contains(gateway.metrics().await, &refused);

    rig.unset("tenants");
    reload(&gateway).await;
    assert_contains(gateway.metrics().await, &["didsend_config_refused 0"]);
}

#[tokio::test]
async fn a_watched_secret_or_template_is_read_again_when_it_changes_and_the_secret_is_never_stored()
{
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.write("version-1/token", "first-token\r\n");
    rig.write("version-2/token", "other-token\r\n");
    symlink("version-1", rig.path("secrets")).unwrap();
    rig.write("templates/hi/body.txt", "Hello");
    let gateway =
        rig.set(TOKEN_FROM_FILE).set("reload = 'watch'\ntemplates = 'templates'").serve().await;

    after(&gateway, APPLIED, || {
        symlink("version-2", rig.path("next")).unwrap();
        fs::rename(rig.path("next"), rig.path("secrets")).unwrap();
    })
    .await;
    after(&gateway, REFUSED, || rig.write("templates/hi/body.txt", "{{")).await;
    after(&gateway, APPLIED, || rig.write("templates/hi/body.txt", "Welcome")).await;
    rig.mock.script("+1", [Act::answer(json_reply(400, json!("other-token is wrong")))]);
    gateway.accept(json!({ "id": "n", "to": "+1", "template": "hi" })).await;

    gateway.wait_until_idle("n").await;
    let call = &rig.mock.received()[0];
    assert_contains(format!("{:?} {}", call.headers, call.body), &["\"other-token\"", "Welcome"]);
    let shown = rig.run_json("show n").await.to_string();
    assert!(shown.contains("*** is wrong") && !shown.contains("other-token"), "{shown}");
}

#[tokio::test]
async fn an_smtp_session_outlives_a_reload_and_a_listener_can_be_added_and_removed() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateway = rig.serve().await;
    rig.set("sources.mail = { kind = 'smtp', listen = '127.0.0.1:0' }");
    reload(&gateway).await;
    let mut client = gateway.smtp().await;
    client.begin(&["ada@example.com"]).await;

    rig.set("sources.mail.max_connections = 1");
    reload(&gateway).await;

    assert_eq!(client.say("Subject: Hi\r\n\r\nHello\r\n.").await[..3], *"250");
    let mut second = SmtpClient::connect(gateway.smtp_port("mail").await).await;
    assert_contains(second.reply().await, &["too many connections"]);
    gateway.wait_for_count("SENT", 1).await;
    rig.set("sources.mail = { tenant = 'default', max_connections = 9 }");
    reload(&gateway).await;
    assert_contains(client.say("MAIL FROM:<>").await, &["421", "config has changed"]);
    let mut client = gateway.smtp().await;
    rig.unset("sources");
    reload(&gateway).await;
    assert_eq!(client.reply().await[..3], *"421");
    assert_eq!(gateway.fetch("/readyz").await["sources"], json!({}));
}

#[tokio::test]
async fn the_answer_to_a_last_check_back_counts_even_if_it_comes_after_a_reload() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let producer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.set(&format!(
        "[tenants.default]\nsigning_secrets = ['{SECRET}']
         check_back = {{ url = 'http://{}/', first_after = '50ms', times = 1 }}",
        producer.local_addr().unwrap()
    ));
    let gateway = rig.serve().await;
    gateway.accept(notification_with("n", json!({ "prepare": true }))).await;
    let (mut asked, _) = producer.accept().await.unwrap();
    asked.read_u8().await.unwrap();

    reload(&gateway).await;
    asked.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nCOMMIT").await.unwrap();

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("n"), (1, 1));
}
