//! Actions on many notifications at once, and exports of lists.

use crate::rig::*;

#[tokio::test]
async fn a_bulk_action_shows_what_it_would_do_and_asks() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.enqueue(1100).await;
    rig.run("cancel n00007").await.expect_exit(0);
    let cancel =
        async |answer: &[u8]| rig.spawn(&["cancel", "--vendor", "acme"], answer).finish().await;

    assert_contains(rig.run("cancel").await.expect_exit(1).stderr, &["say what to act on"]);
    assert_contains(rig.run("cancel --all --dry-run").await.expect_exit(0).stdout, &["n01099"]);
    let prompt = cancel(b"\n").await.expect_exit(1).stderr;
    assert_contains(
        prompt,
        &[
            "1099 would be done",
            "It would become SKIPPED",
            "1 would be skipped",
            "nothing was changed",
        ],
    );
    assert_eq!(rig.run_json("check").await["states"]["SKIPPED"], 1);

    assert_contains(
        cancel(b"y\n").await.expect_exit(0).stdout,
        &["1099 done, 0 refused, 1 skipped"],
    );
    let gateway = rig.serve().await;
    gateway.accept(notification("last")).await;
    gateway.wait_for("last", "SENT").await;
    assert_eq!(rig.recipients(), ["last"]);
}

#[tokio::test]
async fn an_action_on_a_notification_that_changed_since_it_was_shown_is_refused() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_failed(["a", "b"].map(notification)).await;
    let post = async |path: &str, body: Value| {
        status_and_json(gateway.post(path).bearer_auth("ada").json(&body)).await
    };
    let preview =
        post("/v1/bulk/notifications/ack/preview", json!({ "state": "FAILED", "note": "x" }))
            .await
            .1;

    gateway.run_as("bob", "note a --note wait").await.expect_exit(0);

    let done =
        post("/v1/bulk/notifications/ack", json!({ "items": preview["items"], "note": "x" }))
            .await
            .1;
    assert_eq!(pick_each(&done, ["id", "ok"]), json!([["b", true], ["a", false]]));
    for action in ["cancel", "replay", "ack"] {
        let stale =
            format!("{action} a --note x --if-revision {}", preview["items"][1]["revision"]);
        assert_contains(
            gateway.run_as("ada", &stale).await.expect_exit(1).stderr,
            &["has changed since it was shown"],
        );
    }
    let revision = &gateway.fetch_record("a").await["revision"];
    gateway.run_as("ada", &format!("ack a --note x --if-revision {revision}")).await.expect_exit(0);
}

#[tokio::test]
async fn a_bad_parameter_is_named() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_unknown([lose_reply()]).await;
    let mistakes = [
        ("resolve", json!({ "as": "lost", "note": "x" }), "as"),
        ("resolve", json!({ "as": "sent", "note": 1 }), "note"),
        ("resolve", json!({ "as": "sent" }), "note"),
        ("note", json!({ "note": "a\u{0}" }), "note"),
        ("ack", json!({ "note": "x", "for": "soon" }), "for"),
        (
            "replay",
            json!({ "note": "x", "accept_duplicate_risks": true }),
            "accept_duplicate_risks",
        ),
    ];
    for (action, body, field) in mistakes {
        let request = gateway.post(&format!("/v1/notifications/n/{action}")).bearer_auth("ada");
        let (status, problem) = status_and_json(request.json(&body)).await;
        assert_eq!((status, problem["field"].as_str()), (400, Some(field)), "{problem}");
    }
}

#[tokio::test]
async fn an_export_has_every_row_and_no_formula_and_is_the_same_from_the_cli_and_the_api() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.add_operators().enqueue(1100).await;
    rig.run("vendor pause acme").await.expect_exit(0);
    rig.run("send --id =cmd() --to +007 --body x").await.expect_exit(0);
    rig.run("note =cmd() --note @SUM(1)").await.expect_exit(0);
    let gateway = rig.serve().await;

    let csv = rig.run("list --format csv --reveal").await.expect_exit(0).stdout;
    assert_eq!(csv.lines().count(), 1102);
    assert!(csv.starts_with("\u{feff}id,tenant,to,state,"));
    assert_contains(&csv, &["\r\n\"'=cmd()\",\"default\",\"'+007\",\"PENDING\","]);
    let fetched = gateway.get("/v1/notifications?format=csv&reveal=true").send().await.unwrap();
    assert_eq!(fetched.bytes().await.unwrap(), csv.as_bytes());

    let jsonl =
        gateway.run_as("vic", "list --format jsonl --limit 1001").await.expect_exit(0).stdout;
    let rows: Vec<Value> = jsonl.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((rows.len(), rows[0]["id"].as_str()), (1001, Some("=cmd()")));
    assert_contains(rig.run("log --format csv").await.stdout, &["\"'@SUM(1)\""]);
    for (list, lines) in [("archive list", 1), ("approval list", 1), ("vendor list", 2)] {
        assert_eq!(
            gateway
                .run_as("vic", &format!("{list} --format csv"))
                .await
                .expect_exit(0)
                .stdout
                .lines()
                .count(),
            lines
        );
    }
}
