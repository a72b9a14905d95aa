//! An action does what its operator confirmed, once, and loses nothing that they typed.

use super::helpers::{
    Session, between, form, header, lose_requests, open_console, serve_with_doubts,
};
use crate::rig::*;

/// Starts another gateway on the same ledger, and signs in to it over HTTPS.
async fn open_second_gateway_over_tls(rig: &mut Rig, page: &str) -> (Gateway, Browser) {
    rig.new_certificate();
    let gateway =
        rig.set("tls = { cert_file = 'server.pem', key_file = 'server.key' }").serve().await;
    let url = format!("{}/console{page}", gateway.url.replace("http:", "https:"));
    let browser = Browser::signed_in(&url, "ada").await;
    (gateway, browser)
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn an_action_shows_its_rows_vendor_and_leads_back_to_the_same_filter() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    backup.script("other", [lose_reply()]);
    rig.set("default_route = 'acme'");
    let gateway = serve_with_doubts(&mut rig, &[("a", true), ("b", true), ("c", true)]).await;
    gateway.accept(notification_with("other", json!({ "route": "backup" }))).await;
    gateway.wait_for("other", "UNKNOWN").await;
    let browser = open_console(&gateway, "ada", "/triage").await;
    browser.choose("vendor", "acme").await;
    browser.click("Filter").await;

    for id in ["a", "b"] {
        browser.tick(&format!("[aria-label='Select {id}']")).await;
    }
    browser.click("Resolve as sent").await;
    assert_eq!(browser.text("#summary").await, "2 UNKNOWN through acme");
    browser.fill("note", "in their log").await;
    browser.click("Resolve as sent").await;
    browser.click("Back to Triage").await;

    assert_eq!(browser.value_of("vendor").await, "acme");
    assert_eq!(browser.texts(".rows a.id").await, ["c"]);
}

#[tokio::test]
#[ignore = "needs Chromium, openssl and servers; run scripts/test"]
async fn reloading_a_result_or_going_back_from_it_posts_nothing_again() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let first = rig.add_operators().serve_with_failed([notification("n")]).await;
    let (_second, browser) = open_second_gateway_over_tls(&mut rig, "/notification?id=n").await;
    browser.click("Replay").await;
    browser.fill("note", "fixed").await;
    browser.click("Replay").await;
    first.run_as("bob", "approval reject 1 --note no").await.expect_exit(0);

    browser.page.refresh().await.unwrap();
    assert_eq!(browser.text("h1").await, "Waiting for approval");
    browser.page.back().await.unwrap();
    // The browser may have kept the page as it was.
    browser.page.refresh().await.unwrap();
    assert_eq!(browser.text("h1").await, "You have already confirmed this");
    browser.page.forward().await.unwrap();

    assert_eq!(rig.run_json("approval list").await["items"], json!([]));
    assert_eq!(rig.calls_and_deliveries("n"), (1, 0));
    assert_eq!(browser.console_errors().await, [] as [Value; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium, openssl and servers; run scripts/test"]
async fn resume_is_refused_with_a_colleagues_note_if_they_have_paused_the_vendor_again() {
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let first = rig.add_operators().serve().await;
    first.run_as("ada", "vendor pause acme --note first").await.expect_exit(0);
    let (_second, browser) = open_second_gateway_over_tls(&mut rig, "").await;
    browser.click("Resume").await;
    first.run_as("bob", "vendor resume acme").await.expect_exit(0);
    first.run_as("bob", "vendor pause acme --note still-doubling").await.expect_exit(0);

    browser.click("Resume").await;

    assert_eq!(browser.text("h1").await, "Refused");
    assert_contains(browser.text(".reports").await, &["bob", "still-doubling"]);
    assert_contains(rig.run("vendor list").await.stdout, &["still-doubling"]);
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn the_gateways_own_repeats_do_not_refuse_an_action_while_its_note_is_written() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.mock.set_faults(Faults { request_lost: 1.0, ..Faults::default() });
    rig.set("reconcile.delays = ['1h']");
    let gateway = serve_with_doubts(&mut rig, &[("n", false)]).await;
    let browser = open_console(&gateway, "ada", "/notification?id=n").await;
    browser.click("Resolve as sent").await;
    browser.fill("note", "in their log").await;
    gateway.run_as("bob", "reconcile n").await;
    gateway.run_as("bob", "assign n --assignee ada").await.expect_exit(0);
    assert_eq!(rig.calls_and_deliveries("n"), (2, 0));

    browser.click("Resolve as sent").await;

    assert_eq!(browser.text("h1").await, "Done");
    assert_eq!(gateway.fetch_record("n").await["reason"], "resolved_sent");
}

#[tokio::test]
#[ignore = "needs Chromium, openssl and servers; run scripts/test"]
async fn a_note_comes_back_after_signing_in_again_and_nothing_is_done_until_it_is_confirmed() {
    let note = "They said \"no\".\nग्राहक rang";
    let mut rig = Rig::on_postgres(VendorOffers::Nothing).await;
    let first = serve_with_doubts(&mut rig, &[("n", true)]).await;
    let (_second, browser) = open_second_gateway_over_tls(&mut rig, "/notification?id=n").await;
    browser.click("Resolve as sent").await;
    browser.fill("note", note).await;
    browser.page.delete_all_cookies().await.unwrap();

    browser.click("Resolve as sent").await;
    assert_contains(browser.text("main").await, &["Your session has ended"]);
    for token in ["mistyped", "ada"] {
        browser.fill("token", token).await;
        browser.click("Sign in").await;
    }

    assert_eq!(browser.value_of("note").await, note);
    assert_eq!(first.fetch_record("n").await["state"], "UNKNOWN");
    browser.click("Resolve as sent").await;
    assert_eq!(first.fetch_record("n").await["state"], "SENT");
    browser.click("Log").await;
    assert_contains(browser.text("table").await, &[note]);
}

#[tokio::test]
#[ignore = "needs Chromium and servers; run scripts/test"]
async fn a_correction_that_is_refused_at_the_last_step_comes_back() {
    let correction = r#"{"id":"p","body":"Hello","to":"p"}"#;
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let broken = json!({ "id": "p", "text": "Hello", "to": "p" });
    let (gateway, _queue) = rig.add_operators().serve_with_archived(&[broken]).await;
    let browser = open_console(&gateway, "ada", "/entry?number=1").await;
    browser.fill("payload", correction).await;
    browser.click("Review").await;
    browser.fill("note", "wrong field").await;
    gateway.run_as("bob", "archive note 1 --note wait").await.expect_exit(0);

    browser.click("Replay").await;

    assert_eq!(browser.text("h1").await, "Refused");
    assert_eq!(browser.value_of("payload").await, correction);
    browser.click("Review it again").await;
    assert_eq!(browser.texts("del, ins").await, ["text", "body"]);
    assert_eq!(browser.value_of("note").await, "wrong field");
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn an_action_on_every_match_reaches_all_pages_and_no_row_that_matched_only_later() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    lose_requests(&rig, &gateway, &ids(230)).await;
    let browser = open_console(&gateway, "ada", "/triage?vendor=acme").await;
    browser.tick("[name=all_matching]").await;
    browser.click("Resolve as sent").await;
    assert_eq!(browser.text("#summary").await, "230 UNKNOWN through acme");
    lose_requests(&rig, &gateway, &["later".into()]).await;

    browser.fill("note", "in their log").await;
    browser.click("Resolve as sent: up to 230").await;

    browser.wait_for_text("h1", "Done, for all 230").await;
    assert_eq!(pick_each(&rig.run_json("list --state UNKNOWN").await, ["id"]), json!([["later"]]));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn another_gateway_shows_a_long_actions_progress_and_can_stop_it() {
    let mut rig = Rig::on_postgres(VendorOffers::Key).await;
    rig.add_operators().set("reconcile.delays = ['1h']");
    let (one, other) = (rig.serve().await, rig.serve().await);
    lose_requests(&rig, &one, &ids(30)).await;
    rig.mock.script("n00000", [Act::deliver().over(Wire::Held)]);
    let rows: Vec<_> = ids(30).iter().map(|id| json!({ "id": id }).to_string()).collect();
    let other_rows: Vec<_> = rows[1..].iter().map(|row| ("row", row.as_str())).collect();
    let ada = Session::sign_in(&one, "ada").await;
    let started = ada.confirm("ask", "n00000", &other_rows).send().await.unwrap();
    let path = header(&started, "location").trim_start_matches("/console");
    let ada = Session { url: format!("{}/console", other.url), ..ada };

    let progress = ada.page(path).await;
    assert_contains(&progress, &["0 done, 0 refused, 30 to go", "<progress"]);
    let run = between(&progress, r#"name="stop" value=""#, "\"")[0];
    let stop = form(&format!("{}/act", ada.url), &[("proof", &ada.csrf_token), ("stop", run)]);
    ada.submit(stop.header("cookie", &ada.cookie)).await;
    rig.mock.release();

    wait_until("it stops", async || ada.page(path).await.contains("10 not reached")).await;
    assert_eq!(rig.recipients(), ids(20));
    assert_eq!(Session::sign_in(&other, "bob").await.get(path).await.status(), 404);
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn a_campaigns_page_shows_its_progress_and_stops_it_and_nothing_else() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    let of_campaign = |id| notification_with(id, json!({ "labels": { "campaign": "spring" } }));
    gateway.accept(of_campaign("early")).await;
    gateway.wait_for("early", "SENT").await;
    rig.run("vendor pause acme").await.expect_exit(0);
    gateway.submit_batch([of_campaign("a"), of_campaign("b"), notification("receipt")]).await;
    let browser = open_console(&gateway, "ada", "/campaigns").await;

    browser.click("spring").await;
    assert_eq!(browser.text("#campaign h2").await, "campaign=spring: 2 of 3 still to be sent");
    browser.click("Cancel this campaign").await;
    browser.click("Cancel them all").await;

    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for("receipt", "SENT").await;
    assert_eq!(rig.recipients(), ["early", "receipt"]);
    assert_eq!(gateway.count("SKIPPED").await, 2);
}

#[tokio::test]
async fn a_confirmation_that_is_posted_twice_acts_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed([notification("n")]).await;
    let ada = Session::sign_in(&gateway, "ada").await;
    let confirmation = ada.confirm("replay", "n", &[]);
    let first = ada.submit(confirmation.try_clone().unwrap()).await;
    gateway.run_as("bob", "approval reject 1 --note no").await.expect_exit(0);

    let second = ada.submit(confirmation).await;

    assert_eq!(first.url(), second.url());
    assert_eq!(rig.run_json("approval list").await["items"], json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium and servers; run scripts/test"]
async fn a_row_that_a_colleague_changed_while_its_list_was_open_is_left_out_with_their_note() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (gateway, _queue) = rig
        .add_operators()
        .serve_with_archived(&[json!({ "id": "x" }), json!({ "id": "y" })])
        .await;
    lose_requests(&rig, &gateway, &["a".into(), "b".into()]).await;
    let browser = open_console(&gateway, "ada", "").await;

    for (list, note, button) in
        [("Triage", "note a", "Resolve as sent"), ("Archive", "archive note 1", "Acknowledge")]
    {
        browser.click(list).await;
        browser.tick("[data-all]").await;
        gateway.run_as("bob", &format!("{note} --note leave-this-one")).await.expect_exit(0);
        browser.click(button).await;

        assert_contains(
            &browser.texts(".reports li").await[0],
            &["left out", "bob", "leave-this-one"],
        );
        browser.fill("note", "checked").await;
        browser.click(&format!("{button}: 1 of 2")).await;
        assert_eq!(browser.text("h1").await, "Done");
    }
    assert_eq!(gateway.fetch_record("a").await["state"], "UNKNOWN");
}

#[tokio::test]
#[ignore = "needs Chromium; run scripts/test"]
async fn a_cancel_by_filter_is_confirmed_only_for_the_filter_that_was_counted() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let advert = notification_with("advert", json!({ "labels": { "campaign": "Spring" } }));
    gateway.submit_batch([advert, notification("reset")]).await;
    let browser = open_console(&gateway, "ada", "/search?state=PENDING&vendor=acme").await;

    browser.click("Cancel by filter").await;
    assert_eq!(
        (browser.value_of("vendor").await, browser.text(".danger").await),
        ("acme".into(), "".into())
    );
    browser.click("Show what matches").await;
    assert_eq!(
        (browser.text("#summary").await, browser.texts("main label input").await.len()),
        ("2 PENDING through acme".into(), 0)
    );
    browser.fill("note", "wrong price").await;
    browser.click("Change the filter").await;
    browser.fill("label", "campaign=spring").await;
    browser.click("Show what matches").await;
    browser.click("campaign=Spring").await;
    assert_eq!(browser.value_of("note").await, "wrong price");
    browser.click("Cancel them all").await;

    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for("reset", "SENT").await;
    assert_eq!((gateway.count("SKIPPED").await, rig.recipients()), (1, vec!["reset".into()]));
}
