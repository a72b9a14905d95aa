//! The console's main workflows, in a real browser.

use fantoccini::key::Key;

use super::helpers::{open_console, serve_with_doubts};
use crate::rig::*;

async fn open_approvals_as_bob(browser: &Browser) {
    browser.click("Sign out").await;
    browser.fill("token", "bob").await;
    browser.click("Sign in").await;
    browser.click("Approvals").await;
}

async fn review_all_requests(browser: &Browser) {
    browser.find("[data-all]").await.click().await.unwrap();
    browser.click("Approve…").await;
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn a_replay_states_its_risk_and_goes_out_once_a_second_operator_approves() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(&mut rig, &[("lost", false), ("went", true)]).await;
    let browser = open_console(&gateway, "ada", "/triage").await;
    assert_eq!(browser.texts(".rows a.id").await, ["lost", "went"]);

    browser.find("[aria-label='Select lost']").await.click().await.unwrap();
    browser.click("Replay").await;
    assert_contains(browser.text("#risk").await, &["may get it twice"]);
    browser.fill("note", "the customer rang").await;
    assert_eq!(
        browser.run("return document.querySelector('main form').checkValidity()").await,
        false
    );
    browser.find("[name=accept_duplicate_risk]").await.click().await.unwrap();
    browser.click("Replay").await;
    assert_contains(browser.text("main").await, &["Nothing is sent until a second operator"]);
    open_approvals_as_bob(&browser).await;
    assert_contains(
        browser.text("main").await,
        &["by ada", "risks a duplicate", "the customer rang"],
    );
    assert_eq!(rig.recipients(), ["went"]);
    review_all_requests(&browser).await;
    assert_contains(
        browser.text("main").await,
        &["lost", "by ada", "risks a duplicate", "the customer rang"],
    );
    browser.click("Approve").await;

    gateway.wait_for("lost", "SENT").await;
    assert_eq!(rig.recipients(), ["lost", "went"]);
    browser.click("Log").await;
    assert_eq!(browser.texts("td strong").await, ["Replay", "Approve", "Request a replay"]);
    assert_eq!(browser.console_errors().await, [] as [Value; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn a_bulk_action_leaves_alone_a_notification_that_changed_after_it_was_shown() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(&mut rig, &[("a", true), ("b", true), ("c", true)]).await;
    let browser = open_console(&gateway, "ada", "/triage").await;
    browser.find("[data-all]").await.click().await.unwrap();
    browser.click("Resolve as sent").await;

    gateway.run_as("bob", "note b --note wait").await.expect_exit(0);
    browser.fill("note", "in their log").await;
    browser.click("Resolve as sent: 3 of 3").await;

    assert_eq!(browser.text("h1").await, "2 done, 1 refused");
    assert_eq!(browser.texts(".reports .id").await, ["b", "a", "c"]);
    assert_contains(browser.text(".reports").await, &["bob noted"]);
    assert_eq!(browser.value_of("note").await, "in their log");
    assert_eq!(browser.run("return window.scrollY").await, 0);
    let states = pick_each(&rig.run_json("list").await, ["id", "state"]);
    assert_eq!(states, json!([["c", "SENT"], ["b", "UNKNOWN"], ["a", "SENT"]]));
    assert_eq!(rig.recipients(), ["a", "b", "c"]);
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn the_keyboard_alone_finds_a_customers_message_and_asks_the_vendor() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let gateway = serve_with_doubts(rig.set("reconcile.delays = ['1h']"), &[(TO, true)]).await;
    let browser = open_console(&gateway, "ada", "/log").await;
    let enter = async || browser.navigate_by(async || browser.press(&Key::Enter).await).await;
    let tab_to = async |label: &str| {
        wait_until(label, async || {
            browser.press(&Key::Tab).await;
            browser.text("button:focus").await.starts_with(label)
        })
        .await;
    };

    browser.press("/1 555 0100").await;
    enter().await;
    assert_contains(browser.text(".answer").await, &["Not known"]);
    for _step in 0..2 {
        tab_to("Ask the vendor").await;
        enter().await;
    }

    assert_contains(browser.text(".reports").await, &["SENT", "it has the message"]);
    assert_eq!(rig.calls_and_deliveries(TO), (1, 1));
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn the_overview_follows_the_ledger_and_says_when_it_no_longer_can() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().set("alerts.unknown_older_than = '1ms'").serve().await;
    let browser = open_console(&gateway, "ada", "").await;
    browser.click("Pause").await;
    browser.click("Pause").await;
    browser.click("Back to Overview").await;
    rig.mock.script("n", [lose_reply()]);
    gateway.accept(notification("n")).await;
    browser.wait_for_text(".tiles .pending strong", "1").await;
    assert_contains(browser.text("main").await, &["acme is paused", "was paused by ada"]);
    assert_eq!(rig.mock.record().calls, 0);

    rig.run("vendor resume acme").await.expect_exit(0);
    browser.wait_for_text("#alerts", "aged_unknown").await;
    browser.wait_for_text("#vendors", "breaker closed").await;
    assert_eq!(browser.text(".oldest .id").await, "n");
    gateway.stop().await;

    browser.wait_for_text("#stale:not([hidden])", "The gateway does not answer").await;
}

#[tokio::test]
#[ignore = "needs Chromium and servers; run scripts/test"]
async fn a_correction_is_shown_as_a_diff_to_its_author_and_its_approver() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, _queue) = rig
        .add_operators()
        .serve_with_archived(&[json!({ "id": "p", "text": "Hello", "to": "p" })])
        .await;
    let browser = open_console(&gateway, "ada", "/archive").await;
    browser.click("Entry 1").await;

    browser.fill("payload", r#"{"id":"p","txt":"Hello","to":"p"}"#).await;
    browser.click("Review").await;
    assert_contains(
        browser.text("main").await,
        &["cannot be done", "the correction is refused too"],
    );
    browser.fill("payload", r#"{"id":"p","body":"Hello","to":"p"}"#).await;
    browser.click("Review").await;
    assert_eq!(browser.texts("del, ins").await, ["text", "body"]);
    browser.fill("note", "wrong field").await;
    browser.click("Replay").await;
    open_approvals_as_bob(&browser).await;
    assert_eq!(browser.texts("del, ins").await, ["text", "body"]);
    review_all_requests(&browser).await;
    assert_eq!(browser.texts("del, ins").await, ["text", "body"]);
    assert_contains(browser.text("main").await, &["by ada", "wrong field"]);
    browser.click("Approve").await;

    gateway.wait_for("p", "SENT").await;
    assert_eq!(rig.recipients(), ["p"]);
    for page in ["/log?id=p", "/notification?id=p"] {
        browser.page.goto(&format!("{}/console{page}", gateway.url)).await.unwrap();
        assert_eq!(browser.texts("td strong").await, ["Replay", "Approve", "Request a replay"]);
    }
}

#[tokio::test]
#[ignore = "needs Chromium and servers; run scripts/test"]
async fn line_breaks_that_the_browser_normalises_do_not_count_as_a_correction() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    rig.add_operators().set(&queue.source_config()).set("sources.orders.require_signature = true");
    let gateway = rig.set(&format!("tenants.default.signing_secrets = ['{SECRET}']")).serve().await;
    gateway.wait_for_source("up").await;
    let unsigned = b"\n{\"id\":\"p\",\r\n\"to\":\"p\",\n\"body\":\"Hello\"}".to_vec();
    queue.publish_raw([(unsigned, Default::default())]).await;
    rig.wait_for_archived(1).await;
    let browser = open_console(&gateway, "ada", "/entry?number=1").await;

    browser.click("Review").await;

    assert_contains(browser.text("main").await, &["cannot be done", "the message is unchanged"]);
}

#[tokio::test]
#[ignore = "needs Chromium and servers; run scripts/test"]
async fn hostile_text_stays_text_and_every_page_fits_a_phone_in_light_and_dark() {
    let hostile = format!("\"'></textarea></title><marquee onstart=alert(1)>{}", "w".repeat(80));
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(&hostile, [Act::answer(status_reply(500).set_body_string(&hostile))]);
    let (gateway, _queue) =
        rig.add_operators().serve_with_archived(&[json!({ "id": hostile, &hostile: 1 })]).await;
    let fields = json!({ "body": hostile, "order": { "id": hostile }, "labels": { "a": hostile } });
    gateway.accept(notification_with(&hostile, fields)).await;
    gateway.wait_for_count("UNKNOWN", 1).await;
    let replay = ["replay", &hostile, "--accept-duplicate-risk", "--note", &hostile];
    rig.spawn(&replay, b"").finish().await.expect_exit(0);
    let browser = open_console(&gateway, "ada", "").await;
    let links = [
        "Triage",
        "\"'>",
        "Resolve as sent",
        "Search",
        "Archive",
        "Entry 1",
        "Approvals",
        "Log",
        "Overview",
    ];

    let mut backgrounds = Vec::new();
    for (width, scheme) in [(360, "dark"), (1280, "light")] {
        browser.emulate(width, scheme).await;
        for link in links {
            browser.click(link).await;
            assert_contains(browser.text("main").await, &[&hostile]);
            let faults = "const page = document.documentElement;
                return [page.querySelectorAll('marquee').length, page.scrollWidth - page.clientWidth]";
            assert_eq!(browser.run(faults).await, json!([0, 0]), "{link} at {width}");
        }
        backgrounds
            .push(browser.run("return getComputedStyle(document.body).backgroundColor").await);
    }

    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(browser.console_errors().await, [] as [Value; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn the_demo_stays_up_with_traffic_and_work_for_an_operator_and_leaves_nothing_behind() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    std::fs::create_dir(rig.path("tmp")).unwrap();
    rig.env.push(("TMPDIR", rig.path("tmp").to_str().unwrap().into()));
    let demo = rig.spawn(&["demo", "--console", "--json"], b"");
    let announced =
        wait_for_some("the demo is up", async || demo.stdout().parse::<Value>().ok()).await;
    let console = &announced["console"];
    let token = &announced["tokens"]["on-call"];
    let browser = Browser::signed_in(console.as_str().unwrap(), token.as_str().unwrap()).await;

    let sent = async || browser.text(".tiles .sent strong").await;
    let at_first = sent().await;
    wait_until("more are sent", async || sent().await != at_first).await;
    assert_contains(browser.text("#sections").await, &["Archive 2", "Approvals 1"]);
    browser.click("Triage").await;
    assert_eq!(browser.texts(".rows .badge.failed").await, ["needs a person"; 5]);

    demo.signal("INT");
    demo.finish().await.expect_exit(0);
    assert_eq!(std::fs::read_dir(rig.path("tmp")).unwrap().count(), 0);
}
