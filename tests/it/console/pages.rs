//! What the console's lists, charts and notification pages show.

use super::helpers::{Session, between, form, header, listed_ids, serve_with_doubts};
use crate::rig::*;

/// Follows a list's links to its last page, and returns every ID on the way.
async fn ids_on_all_pages(session: &Session, list: &str, query: &str) -> Vec<String> {
    let mut query = query.to_owned();
    let mut ids = Vec::new();
    loop {
        let page = session.page(&format!("{list}{query}")).await;
        ids.extend(listed_ids(&page));
        let Some(next) = between(&page, r#"rel="next" href=""#, "\"").pop() else { return ids };
        query = next.replace("&amp;", "&");
    }
}

#[tokio::test]
async fn a_search_for_any_identifier_of_a_notification_leads_straight_to_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    let fields = json!({ "to": TO, "order": { "id": 1042 }, "labels": { "campaign": "spring" } });
    gateway.submit_batch([notification("other"), notification_with("a/b c", fields)]).await;
    let sent = gateway.wait_for("a%2Fb%20c", "SENT").await;
    let vic = Session::sign_in(&gateway, "vic").await;

    let vendor_side_ids =
        ["vendor_message_id", "idempotency_key"].map(|field| sent[field].as_str().unwrap());
    for name in
        ["a/b c", " 1042 ", "+1 (555) 01-00", "campaign=spring"].into_iter().chain(vendor_side_ids)
    {
        let text: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        let answer = vic.get(&format!("/search?q={text}")).await;
        assert_eq!(
            header(&answer, "location"),
            "/console/notification?id=a%2Fb+c&tenant=default",
            "{name}"
        );
    }
    assert_contains(vic.page("/search?q=nobody").await, &["Nothing matches"]);
}

#[tokio::test]
async fn a_search_pages_through_every_match_once_and_masks_recipients_that_it_was_not_given() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    let by_order = json!({ "to": "+15559876543", "order": { "id": "42" } });
    let kinds = [by_order, json!({ "to": "42" }), json!({ "to": "42", "order": { "id": "42" } })];
    let mut ids = ids(210);
    gateway
        .submit_batch(
            ids.iter()
                .zip(kinds.iter().cycle())
                .map(|(id, fields)| notification_with(id, fields.clone())),
        )
        .await;
    let vic = Session::sign_in(&gateway, "vic").await;

    ids.reverse();
    assert_eq!(ids_on_all_pages(&vic, "/search", "?q=42").await, ids);
    let page = vic.page("/search?q=42").await;
    assert!(page.contains("<bdi>42</bdi> through") && !page.contains("9876543"));
}

#[tokio::test]
async fn triage_sorts_by_time_in_doubt_and_pages_through_every_row_once() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    rig.mock.set_faults(Faults { request_lost: 1.0, ..Faults::default() });
    gateway.accept(notification_with("received-first", json!({ "prepare": true }))).await;
    gateway.submit_batch(ids(120).iter().map(|id| notification(id))).await;
    gateway.wait_for_count("UNKNOWN", 120).await;
    gateway.post_action("received-first", "commit").await;
    gateway.wait_for_count("UNKNOWN", 121).await;
    rig.run("assign n00007 --assignee bob").await.expect_exit(0);
    let vic = Session::sign_in(&gateway, "vic").await;

    let mut seen = ids_on_all_pages(&vic, "/triage", "?vendor=acme").await;

    assert_eq!(seen.pop().unwrap(), "received-first");
    seen.sort();
    assert_eq!(seen, ids(120));
    assert_eq!(listed_ids(&vic.page("/triage?assigned_to=bob").await), ["n00007"]);
    assert_contains(
        vic.page("/triage").await,
        &["lost its connection", "A person must resolve it"],
    );
}

#[tokio::test]
async fn the_charts_count_what_falls_in_each_window_and_each_age() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway =
        serve_with_doubts(&mut rig, &[("days", true), ("hours", true), ("fresh", true)]).await;
    gateway.submit_batch(ids(7).iter().map(|id| notification(id))).await;
    gateway.wait_for_count("SENT", 7).await;
    for (id, hours) in [("days", 50), ("hours", 3)] {
        let earlier = |column| format!("{column} = {column} - {}", hours * 3_600_000);
        let created = earlier("created_at");
        let doubted = earlier("unknown_since");
        rig.open_ledger()
            .await
            .update_notifications(&format!("{created}, {doubted} WHERE id = '{id}'"))
            .await;
    }
    let vic = Session::sign_in(&gateway, "vic").await;

    for (window, unknown) in [("1h", "1"), ("1d", "2"), ("7d", "3")] {
        let page = vic.page(&format!("?window={window}")).await;
        let totals = between(between(&page, r#"class="legend""#, "</ul>")[0], "<strong>", "<");
        assert_eq!(totals, [unknown, "0", "7", "0", "0"], "{window}");
        assert_eq!(between(&page, r#"class="figure">"#, "<")[2..], ["0", "1", "1"]);
        assert_eq!(listed_ids(&page), ["days"]);
    }
}

#[tokio::test]
async fn a_chart_of_very_many_notifications_says_that_it_is_an_estimate() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    // Start numbering at 50 million, as if retention had removed that many notifications.
    let mut ledger = rig.open_ledger().await;
    ledger
        .run(ledger.sqlite_or_postgres(
            "UPDATE ledger SET last_seq = 50000000",
            "ALTER SEQUENCE notification_numbers RESTART 50000000",
        ))
        .await;
    let prepared = ids(21_000);
    for batch in prepared.chunks(1000) {
        gateway
            .submit_batch(batch.iter().map(|id| notification_with(id, json!({ "prepare": true }))))
            .await;
    }

    let page = Session::sign_in(&gateway, "vic").await.page("?window=1d").await;

    assert_contains(page, &["Waiting <strong>21,000<", "Estimated from one notification in 3."]);
}

#[tokio::test]
async fn a_page_never_says_not_sent_if_the_recipient_may_have_the_message() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(&mut rig, &[("doubted", true), ("vouched", true)]).await;
    rig.run("resolve vouched --as sent --note seen").await.expect_exit(0);
    let effect = json!({ "order": { "id": 1 }, "effect": "sms" });
    gateway.accept(notification_with("first", effect.clone())).await;
    gateway.wait_for("first", "SENT").await;
    gateway
        .submit_batch([
            notification_with("twin", effect),
            notification_with("dropped", json!({ "prepare": true })),
        ])
        .await;
    gateway.wait_for("twin", "SKIPPED").await;
    gateway.post_action("dropped", "rollback").await;
    let vic = Session::sign_in(&gateway, "vic").await;

    let answers = [
        ("doubted", "Not known"),
        ("vouched", "A person found that it was sent"),
        ("first", "It was sent; there is no report"),
        ("twin", "Not this one"),
        ("dropped", "No: it was not sent"),
    ];
    for (id, answer) in answers {
        let page = vic.page(&format!("/notification?id={id}")).await;
        assert_contains(between(&page, r#"class="answer">"#, "<")[0], &[answer]);
    }
}

#[tokio::test]
async fn pages_say_when_the_vendor_cannot_be_asked_and_show_what_operators_did() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(&mut rig, &[("n", true)]).await;
    gateway.run_as("ada", "replay n --accept-duplicate-risk --note rang").await.expect_exit(0);
    let vic = Session::sign_in(&gateway, "vic").await;

    assert_contains(vic.page("/approvals").await, &["the vendor cannot be asked first"]);
    assert_contains(rig.run("reconcile --dry-run").await.stdout, &["would not be asked"]);

    gateway.run_as("bob", "approval reject 1 --note arrived-after-all").await.expect_exit(0);
    gateway.cancel("n").await;
    assert_contains(
        vic.page("/notification?id=n").await,
        &["arrived-after-all", "It has been stopped"],
    );
}

#[tokio::test]
async fn an_operator_adds_imports_exports_and_removes_suppressions_and_a_viewer_only_reads_them() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    let [ada, vic] =
        [Session::sign_in(&gateway, "ada").await, Session::sign_in(&gateway, "vic").await];
    let post = async |session: &Session, fields: &[(&str, &str)]| {
        let fields = [&[("proof", &*session.csrf_token)], fields].concat();
        let request = form(&format!("{}/suppressions", session.url), &fields);
        request.header("cookie", &session.cookie).send().await.unwrap().status().as_u16()
    };

    assert_eq!(post(&vic, &[("verb", "add"), ("address", "vic@example.com")]).await, 403);
    post(&ada, &[("verb", "add"), ("address", "ada@example.com"), ("note", "<b>asked</b>")]).await;
    post(&ada, &[("verb", "import"), ("rows", "bob@example.com\r\neve@example.com")]).await;
    post(&ada, &[("verb", "remove"), ("address", "eve@example.com")]).await;

    assert_contains(
        ada.page("/suppressions").await,
        &["ada@example.com", "bob@example.com", "&lt;b&gt;asked"],
    );
    assert_contains(
        ada.page("/suppressions?to=mailto:bob@example.com").await,
        &["<bdi>bob@example.com"],
    );
    assert_eq!(ada.page("/suppressions?export=csv").await.lines().count(), 3);
    for path in ["/suppressions", "/suppressions?export=csv"] {
        assert!(!vic.page(path).await.contains("ada@example.com"));
    }
}
