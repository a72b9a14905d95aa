//! The console never gives a false or misleading answer.

use super::helpers::{Session, between, header, listed_ids, lose_requests, serve_with_doubts};
use crate::rig::*;

async fn logged_actions(session: &Session, path: &str) -> Vec<String> {
    let page = session.page(path).await;
    between(&page, "<td><strong>", "<").into_iter().map(Into::into).collect()
}

/// The IDs that a page shows, or the ID of the notification that it leads straight to.
async fn found_ids(session: &Session, path: &str) -> Vec<String> {
    let response = session.get(path).await;
    if response.status().is_redirection() {
        return listed_ids(header(&response, "location"));
    }
    listed_ids(&response.text().await.unwrap())
}

#[tokio::test]
async fn the_log_of_a_notification_has_the_replay_that_made_it_and_the_statement_that_resolved_it()
{
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed([notification("failed")]).await;
    gateway.run_as("ada", "replay failed --note fixed").await.expect_exit(0);
    gateway.run_as("bob", "approval approve 1").await.expect_exit(0);
    let original = gateway.fetch_record("failed").await;
    let replay: String =
        form_urlencoded::byte_serialize(original["replayed_as"].as_str().unwrap().as_bytes())
            .collect();
    rig.mock.script("listed", [lose_reply()]);
    gateway.accept(notification("listed")).await;
    gateway.wait_for("listed", "UNKNOWN").await;
    rig.write("statement.csv", vendor_statement(&rig, &["failed"]));
    rig.run("statement acme statement.csv --apply").await;
    gateway.wait_for("listed", "SENT").await;
    let vic = Session::sign_in(&gateway, "vic").await;

    for page in ["/log", "/notification"] {
        let of_replay = logged_actions(&vic, &format!("{page}?id={replay}")).await;
        assert_eq!(of_replay, ["Replay", "Approve", "Request a replay"], "{page}");
        let of_listed = logged_actions(&vic, &format!("{page}?id=listed")).await;
        assert_eq!(of_listed, ["Compare a statement"], "{page}");
    }
}

#[tokio::test]
async fn the_log_forgives_spaces_and_letter_case_and_filters_by_time() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(&mut rig, &[("unk-0", true), ("unk-1", true)]).await;
    gateway.run_as("bob", "ack unk-0 --note seen").await.expect_exit(0);
    gateway.run_as("ada", "note unk-1 --note other").await.expect_exit(0);
    let at = timestamp(&rig.run_json("log").await["items"][1]["at"]);
    let vic = Session::sign_in(&gateway, "vic").await;

    let that_day = format!("by=bob&since={0}&until={0}", at.strftime("%F"));
    let that_minute = format!("by=bob&since={0}&until={0}", at.strftime("%FT%R"));
    for filter in
        ["id=unk-0+", "by=Bob", "action=Acknowledge", "action=ACK", &that_day, &that_minute]
    {
        assert_eq!(
            logged_actions(&vic, &format!("/log?{filter}")).await,
            ["Acknowledge"],
            "{filter}"
        );
    }
    for filter in ["since=2999-01-01", "until=2020-01-01"] {
        assert_contains(
            vic.page(&format!("/log?{filter}")).await,
            &["No action matches these filters"],
        );
    }
    assert_contains(vic.page("/log").await, &[r#"<option value="bob""#, r#"<option value="ack""#]);
}

#[tokio::test]
async fn a_search_finds_what_was_typed_another_way_and_names_the_filter_that_hid_a_match() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    gateway
        .submit_batch([
            notification_with("digits", json!({ "order": { "id": 77001 } })),
            notification_with("letters", json!({ "order": { "id": "A-1042" } })),
            notification_with("jane", json!({ "to": "jane@shop.example" })),
            notification_with("labelled", json!({ "labels": { "campaign": "Spring" } })),
        ])
        .await;
    gateway.wait_for_count("SENT", 4).await;
    let vic = Session::sign_in(&gateway, "vic").await;

    for (text, id) in [
        ("%2377001", "digits"),
        ("a-1042", "letters"),
        ("1042", "letters"),
        ("Campaign%3Dspring", "labelled"),
        ("spring", "labelled"),
        ("mailto:jane@shop.example", "jane"),
    ] {
        assert_eq!(found_ids(&vic, &format!("/search?q={text}")).await, [id], "{text}");
    }
    assert_contains(
        vic.page("/campaigns?label=spring").await,
        &["Did you mean", "campaign=Spring"],
    );
    let hidden = vic.page("/search?q=77001&state=FAILED").await;
    assert_eq!(listed_ids(&hidden), ["digits"]);
    assert_contains(hidden, &["Nothing matches with the State filter"]);
}

#[tokio::test]
async fn search_results_have_a_date_and_only_an_operator_sees_their_subjects() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    let to_jane =
        |id, body| notification_with(id, json!({ "to": "jane@shop.example", "body": body }));
    gateway.submit_batch([to_jane("a", "Your receipt"), to_jane("b", "It has shipped")]).await;
    let day = timestamp(&gateway.fetch_record("a").await["created_at"]).strftime("%F").to_string();

    for (who, sees) in [("ada", true), ("vic", false)] {
        let page = Session::sign_in(&gateway, who).await.page("/search?q=jane@shop.example").await;

        assert_contains(&page, &[&day]);
        assert_eq!(["Your receipt", "It has shipped"].map(|text| page.contains(text)), [sees; 2]);
    }
}

#[tokio::test]
async fn a_later_page_whose_rows_have_all_been_resolved_leads_to_the_rest() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    lose_requests(&rig, &gateway, &ids(102)).await;
    let ada = Session::sign_in(&gateway, "ada").await;
    let first_page = ada.page("/triage?vendor=acme").await;
    let next = between(&first_page, r#"rel="next" href=""#, "\"")[0].replace("&amp;", "&");
    let second_page = format!("/triage{next}");

    for id in listed_ids(&ada.page(&second_page).await) {
        ada.submit(ada.confirm("resolve-sent", &id, &[])).await;
    }

    assert_eq!(header(&ada.get(&second_page).await, "location"), "?vendor=acme");
    assert_eq!(listed_ids(&ada.page("/triage?vendor=acme").await).len(), 100);
}

#[tokio::test]
async fn look_lists_exactly_the_rows_that_each_alert_counts_and_its_runbook_opens() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let backup = rig.add_backup().await;
    backup.script("other-vendor", [Act::answer(status_reply(422))]);
    rig.set(
        "default_route = 'acme'\nalerts = { unknown_older_than = '1ms', undecided_after = '1ms' }",
    );
    let failed = ["failed", "acknowledged"].map(notification);
    let gateway = rig.add_operators().serve_with_failed(failed).await;
    lose_requests(&rig, &gateway, &["doubt".into(), "known-doubt".into()]).await;
    gateway
        .submit_batch([
            notification_with("other-vendor", json!({ "route": "backup" })),
            notification_with("expired", json!({ "expires_at": "2020-01-01T00:00:00Z" })),
            notification_with("prepared", json!({ "prepare": true })),
        ])
        .await;
    gateway.wait_for("other-vendor", "FAILED").await;
    gateway.wait_for("expired", "expired").await;
    for id in ["acknowledged", "known-doubt"] {
        gateway.run_as("ada", &format!("ack {id} --note seen")).await.expect_exit(0);
    }
    let vic = Session::sign_in(&gateway, "vic").await;

    let overview = vic.page("").await;

    let mut lists = Vec::new();
    for query in between(&overview, r#"href="/console/alert?"#, "\"") {
        let query = query.replace("&amp;", "&");
        let ids = listed_ids(&vic.page(&format!("/alert?{query}")).await);
        lists.push(format!("{query}: {}", ids.join(" ")));
    }
    lists.sort();
    let expected = [
        "alert=aged_unknown&vendor=acme: doubt",
        "alert=failed&vendor=acme: expired failed",
        "alert=failed&vendor=backup: other-vendor",
        "alert=undecided&vendor=acme: prepared",
    ];
    assert_eq!(lists, expected);
    let runbooks = between(&overview, r#"href="/console/runbooks/"#, "\"");
    assert_eq!(runbooks.len(), 4);
    for name in runbooks {
        assert_contains(
            vic.page(&format!("/runbooks/{name}")).await,
            &["<h1 ", r#"<h2 id="do-not">"#],
        );
    }
}

#[tokio::test]
async fn a_row_in_any_state_is_assigned_only_to_a_real_operator_who_finds_it_in_mine() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed([notification("failed")]).await;
    lose_requests(&rig, &gateway, &["doubt".into(), "other".into()]).await;
    let ada = Session::sign_in(&gateway, "ada").await;
    let assign =
        async |id, name| ada.submit(ada.confirm("assign", id, &[("assignee", name)])).await;

    assign("failed", "bob").await;
    assign("doubt", "Bob").await;
    let misspelled = assign("other", "bbo").await;

    assert_contains(misspelled.text().await.unwrap(), &["no operator has that name"]);
    let bob = Session::sign_in(&gateway, "bob").await;
    let mine = bob.get("/mine").await;
    let mine = bob.page(header(&mine, "location").trim_start_matches("/console")).await;
    assert_eq!(listed_ids(&mine), ["doubt", "failed"]);
}

#[tokio::test]
async fn a_resend_that_delivered_twice_is_never_shown_as_simply_sent() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.mock.set_lookup(answering(status_reply(500)));
    let gateway = serve_with_doubts(rig.set("replay.approval = false"), &[("n", true)]).await;
    let replay = "replay n --accept-duplicate-risk --despite-lookup --note rang";
    gateway.run_as("ada", replay).await.expect_exit(0);
    let sent = gateway.wait_for("n", "SENT").await;
    assert_eq!((rig.calls_and_deliveries("n"), &sent["duplicate"]), ((2, 2), &json!("possible")));
    let ada = Session::sign_in(&gateway, "ada").await;
    let page = ada.page("/notification?id=n").await;
    assert!(page.contains("may have been sent twice") && !page.contains("it is finished"));

    rig.mock.set_lookup(Lookup::Working);
    ada.submit(ada.confirm("ask", "n", &[])).await;
    ada.submit(ada.confirm("ack", "n", &[])).await;

    let page = ada.page("/notification?id=n").await;
    assert!(page.contains("It was sent more than once") && !page.contains("it is finished"));
    assert_eq!(gateway.fetch_record("n").await["duplicate"], "confirmed");
}

#[tokio::test]
async fn a_pause_heads_the_overview_with_who_why_and_each_tenants_backlog() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    gateway.run_as("bob", "vendor pause acme --note wrong-sender").await.expect_exit(0);
    gateway.submit_batch(ids(12).iter().map(|id| notification(id))).await;

    let page = Session::sign_in(&gateway, "vic").await.page("").await;

    assert!(!page.contains("No alert is firing"));
    let top = between(&page, r#"id="alerts""#, "</section>")[0];
    assert_contains(top, &["acme is paused", "paused by bob", "12 waiting", "wrong-sender"]);
    assert_contains(
        between(&page, r#"id="backlogs""#, "</section>")[0],
        &["default", "12 waiting"],
    );
}

#[tokio::test]
async fn an_acknowledged_row_moves_to_the_end_of_triage_and_says_until_when() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(&mut rig, &[("old", true), ("new", true)]).await;

    gateway.run_as("ada", "ack old --note seen --for 1d").await.expect_exit(0);

    let page = Session::sign_in(&gateway, "vic").await.page("/triage").await;
    assert_eq!(listed_ids(&page), ["new", "old"]);
    assert_eq!(page.matches("acknowledged until").count(), 1);
}

#[tokio::test]
async fn a_note_is_shown_as_it_was_typed_and_advice_names_buttons_instead_of_commands() {
    let note = "\"ग्राहक\" rang\nand it's a \\ matter";
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed([notification("failed")]).await;
    lose_requests(&rig, &gateway, &["doubt".into()]).await;
    gateway.accept(notification_with("prepared", json!({ "prepare": true }))).await;
    for command in [&["note", "doubt"][..], &["vendor", "pause", "acme"]] {
        rig.spawn(&[command, &["--note", note]].concat(), b"").finish().await.expect_exit(0);
    }
    gateway.accept(notification("waiting")).await;
    let ada = Session::sign_in(&gateway, "ada").await;

    for path in ["", "/log", "/notification?id=doubt"] {
        let page = ada.page(path).await;
        assert_contains(&page, &[&note.replace('"', "&quot;")]);
        assert!(!page.contains("\\n") && !page.contains("\\u{"), "{page}");
    }
    let mut pages =
        vec![ada.submit(ada.confirm("replay", "doubt", &[])).await.text().await.unwrap()];
    for id in ["failed", "doubt", "prepared", "waiting"] {
        pages.push(ada.page(&format!("/notification?id={id}")).await);
    }
    for page in pages.into_iter().chain([ada.page("").await, ada.page("/triage").await]) {
        assert!(!page.contains("<code>didsend ") && !page.contains(" --"), "{page}");
    }
}
