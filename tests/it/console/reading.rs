//! What the console's lists and charts say.

use super::*;

fn listed(page: &str) -> Vec<String> {
    between(page, "/console/notification?id=", "&").into_iter().map(Into::into).collect()
}

/// The IDs on a list's every page.
async fn all_listed(session: &Session, list: &str, query: &str) -> Vec<String> {
    let (mut query, mut ids) = (query.to_owned(), Vec::new());
    loop {
        let page = session.page(&format!("{list}{query}")).await;
        ids.extend(listed(&page));
        let Some(next) = between(&page, r#"rel="next" href=""#, "\"").pop() else { return ids };
        query = next.replace("&amp;", "&");
    }
}

#[tokio::test]
async fn any_one_name_of_a_notification_leads_straight_to_it() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().serve().await;
    let fields = json!({ "to": TO, "order": { "id": 1042 }, "labels": { "campaign": "spring" } });
    gateway.batch([note("other"), note_with("a/b c", fields)]).await;
    let sent = gateway.until("a%2Fb%20c", "SENT").await;
    let vic = Session::of(&gateway, "vic").await;

    let theirs = ["vendor_message_id", "idempotency_key"].map(|it| sent[it].as_str().unwrap());
    for name in ["a/b c", " 1042 ", "+1 (555) 01-00", "campaign=spring"].into_iter().chain(theirs) {
        let text: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        let answer = vic.get(&format!("/search?q={text}")).await;
        assert_eq!(
            header(&answer, "location"),
            "/console/notification?id=a%2Fb+c&tenant=default",
            "{name}"
        );
    }
    assert_has(vic.page("/search?q=nobody").await, &["Nothing matches"]);
}

#[tokio::test]
async fn a_search_pages_through_every_match_once_and_masks_recipients_that_it_was_not_given() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().serve().await;
    let by_order = json!({ "to": "+15559876543", "order": { "id": "42" } });
    let kinds = [by_order, json!({ "to": "42" }), json!({ "to": "42", "order": { "id": "42" } })];
    let mut ids = ids(210);
    gateway
        .batch(ids.iter().zip(kinds.iter().cycle()).map(|(id, it)| note_with(id, it.clone())))
        .await;
    let vic = Session::of(&gateway, "vic").await;

    ids.reverse();
    assert_eq!(all_listed(&vic, "/search", "?q=42").await, ids);
    let page = vic.page("/search?q=42").await;
    assert!(page.contains("<bdi>42</bdi> through") && !page.contains("9876543"));
}

#[tokio::test]
async fn triage_goes_by_time_in_doubt_and_pages_through_every_row_once() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().serve().await;
    rig.mock.set_faults(Faults { request_lost: 1.0, ..Faults::default() });
    gateway.accept(note_with("received-first", json!({ "prepare": true }))).await;
    gateway.batch(ids(120).iter().map(|id| note(id))).await;
    gateway.until_count("UNKNOWN", 120).await;
    gateway.act("received-first", "commit").await;
    gateway.until_count("UNKNOWN", 121).await;
    rig.run("assign n00007 --assignee bob").await.expect(0);
    let vic = Session::of(&gateway, "vic").await;

    let mut seen = all_listed(&vic, "/triage", "?vendor=acme").await;

    assert_eq!(seen.pop().unwrap(), "received-first");
    seen.sort();
    assert_eq!(seen, ids(120));
    assert_eq!(listed(&vic.page("/triage?assigned_to=bob").await), ["n00007"]);
    assert_has(vic.page("/triage").await, &["lost its connection", "It needs a person"]);
}

#[tokio::test]
async fn the_charts_count_what_falls_in_each_window_and_each_age() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = with_doubts(&mut rig, &[("days", true), ("hours", true), ("fresh", true)]).await;
    gateway.batch(ids(7).iter().map(|id| note(id))).await;
    gateway.until_count("SENT", 7).await;
    for (id, hours) in [("days", 50), ("hours", 3)] {
        let earlier = |column| format!("{column} = {column} - {}", hours * 3_600_000);
        let (created, doubted) = (earlier("created_at"), earlier("unknown_since"));
        rig.ledger()
            .await
            .run(&format!("UPDATE notifications SET {created}, {doubted} WHERE id = '{id}'"))
            .await;
    }
    let vic = Session::of(&gateway, "vic").await;

    for (window, unknown) in [("1h", "1"), ("1d", "2"), ("7d", "3")] {
        let page = vic.page(&format!("?window={window}")).await;
        let totals = between(between(&page, r#"class="legend""#, "</ul>")[0], "<strong>", "<");
        assert_eq!(totals, [unknown, "0", "7", "0", "0"], "{window}");
        assert_eq!(between(&page, r#"class="figure">"#, "<")[2..], ["0", "1", "1"]);
        assert_eq!(listed(&page), ["days"]);
    }
}

#[tokio::test]
async fn a_chart_of_very_many_says_that_it_is_an_estimate() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().serve().await;
    // As if retention had removed millions before these.
    let mut ledger = rig.ledger().await;
    ledger
        .run(ledger.either(
            "UPDATE ledger SET last_seq = 50000000",
            "ALTER SEQUENCE notification_numbers RESTART 50000000",
        ))
        .await;
    let held = ids(21_000);
    for batch in held.chunks(1000) {
        gateway.batch(batch.iter().map(|id| note_with(id, json!({ "prepare": true })))).await;
    }

    let page = Session::of(&gateway, "vic").await.page("?window=1d").await;

    assert_has(page, &["Waiting <strong>21,000<", "Estimated from one notification in 3."]);
}

#[tokio::test]
async fn the_answer_is_never_no_where_the_recipient_may_have_heard() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = with_doubts(&mut rig, &[("doubted", true), ("vouched", true)]).await;
    rig.run("resolve vouched --as sent --note seen").await.expect(0);
    let effect = json!({ "order": { "id": 1 }, "effect": "sms" });
    gateway.accept(note_with("first", effect.clone())).await;
    gateway.until("first", "SENT").await;
    gateway
        .batch([note_with("twin", effect), note_with("dropped", json!({ "prepare": true }))])
        .await;
    gateway.until("twin", "SKIPPED").await;
    gateway.act("dropped", "rollback").await;
    let vic = Session::of(&gateway, "vic").await;

    let answers = [
        ("doubted", "Not known"),
        ("vouched", "A person found that it was sent"),
        ("first", "It was sent; there is no report"),
        ("twin", "Not this one"),
        ("dropped", "No: it was not sent"),
    ];
    for (id, answer) in answers {
        let page = vic.page(&format!("/notification?id={id}")).await;
        assert_has(between(&page, r#"class="answer">"#, "<")[0], &[answer]);
    }
}

#[tokio::test]
async fn no_page_promises_a_check_that_cannot_be_made_or_hides_what_was_done() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = with_doubts(&mut rig, &[("n", true)]).await;
    gateway.run_as("ada", "replay n --accept-duplicate-risk --note rang").await.expect(0);
    let vic = Session::of(&gateway, "vic").await;

    assert_has(vic.page("/approvals").await, &["the vendor cannot be asked first"]);
    assert_has(rig.run("reconcile --dry-run").await.stdout, &["would not be asked"]);

    gateway.run_as("bob", "approval reject 1 --note arrived-after-all").await.expect(0);
    gateway.cancel("n").await;
    assert_has(vic.page("/notification?id=n").await, &["arrived-after-all", "It has been stopped"]);
}
