//! What vendors report about a recipient, and the suppression list that stops further messages.

use crate::rig::*;

const ON: &str = "suppression.on = ['hard_bounce', 'complaint', 'opt_out']";

async fn listed(rig: &Rig) -> Value {
    pick_each(&rig.run_json("suppression list").await, ["address", "reason"])
}

#[tokio::test]
async fn each_vendors_report_reaches_the_record_and_the_events_and_stops_the_next_message() {
    let reports = [
        (
            Stage::Bounced,
            "hard_bounce",
            "undelivered",
            "postmark resend ses sendgrid mailgun twilio infobip govuk-notify",
        ),
        (Stage::Complained, "complaint", "complained", "postmark resend ses sendgrid mailgun"),
        (Stage::OptedOut, "opt_out", "opted_out", "postmark sendgrid mailgun"),
    ];
    for (stage, reason, event, kinds) in reports {
        for adapter in kinds.split(' ').map(Adapter::of_kind) {
            println!("{} {reason}", adapter.kind);
            let mut rig = adapter.rig().await;
            let crm = rig.set(ON).add_subscriber().await;
            let gateway = adapter.serve_and_submit(&rig, []).await;
            gateway.wait_for("n", "SENT").await;
            let to = adapter.recipient(1);

            assert_eq!(
                gateway.call_back(&rig.mock.callback(&to, stage, |_| {}).unwrap()).await,
                200
            );

            let expected = json!([
                if stage == Stage::Bounced { Some("hard") } else { None },
                stage == Stage::Complained,
                stage == Stage::OptedOut
            ]);
            let record = gateway.fetch_record("n").await;
            let published = crm.wait_for_event(&format!("notification.{event}")).await;
            for told in [&record, &published] {
                assert_eq!(
                    pick(&told["recipients"][0], ["bounce", "complained", "opted_out"]),
                    expected
                );
            }
            assert_eq!(crm.wait_for_event("recipient.suppressed").await["reason"], reason);
            assert!(crm.posts().iter().all(|post| !post.json.to_string().contains(&to)));
            gateway.accept(adapter.notification("next", 1)).await;
            assert_eq!(gateway.wait_for("next", "SKIPPED").await["reason"], "suppressed");
            assert_eq!(rig.mock.record().calls, 1);
        }
    }
}

#[tokio::test]
async fn a_reply_of_stop_suppresses_its_sender() {
    for adapter in ["twilio", "telnyx"].map(Adapter::of_kind) {
        let mut rig = adapter.rig().await;
        let gateway = adapter.serve_and_submit(rig.set(ON), []).await;
        gateway.wait_for("n", "SENT").await;
        let stop = rig.mock.callback(&adapter.recipient(1), Stage::OptedOut, |_| {}).unwrap();
        for forged in adapter.forge(&stop) {
            assert_eq!(gateway.call_back(&forged).await, 401);
        }
        assert_eq!(listed(&rig).await, json!([]));

        assert_eq!(gateway.call_back(&stop).await, 200);

        assert_eq!(listed(&rig).await, json!([[adapter.recipient(1), "opt_out"]]));
    }
}

#[tokio::test]
async fn a_number_that_twilio_refuses_after_stop_is_not_tried_through_the_backup_either() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    let backup = rig.set(ON).add_backup().await;
    let refusal = Act::answer(json_reply(400, json!({ "code": 21610, "status": 400 })));
    let gateway = twilio.serve_and_submit(&rig, [refusal]).await;
    assert_eq!(gateway.wait_for("n", "FAILED").await["recipients"][0]["opted_out"], true);

    gateway.accept(twilio.notification_with("next", json!({ "route": "backup" }))).await;

    gateway.wait_for("next", "suppressed").await;
    assert_eq!(backup.record().calls, 0);
}

#[tokio::test]
async fn without_the_setting_a_bounce_is_recorded_and_suppresses_no_one() {
    let postmark = Adapter::of_kind("postmark");
    let rig = postmark.rig().await;
    let gateway = postmark.serve_and_submit(&rig, []).await;
    gateway.wait_for("n", "SENT").await;
    gateway
        .call_back(&rig.mock.callback(&postmark.recipient(1), Stage::Bounced, |_| {}).unwrap())
        .await;

    gateway.accept(postmark.notification("next", 1)).await;

    gateway.wait_for("next", "SENT").await;
    assert_eq!(gateway.fetch_record("n").await["recipients"][0]["bounce"], "hard");
}

#[tokio::test]
async fn an_entry_stops_what_is_already_waiting_and_only_for_its_own_tenant() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("tenants.a.api_keys = ['key-a']\ntenants.b.api_keys = ['key-b']");
    for tenant in ["a", "b"] {
        rig.run(&format!("send --tenant {tenant} --id n --to Ada@Example.com --body {tenant}"))
            .await
            .expect_exit(0);
    }
    rig.run("suppression add ada@example.COM --tenant a --note asked").await.expect_exit(0);

    let gateway = rig.serve().await;

    for (key, reason, entries) in [("key-a", "suppressed", 1), ("key-b", "accepted", 0)] {
        wait_until(reason, async || gateway.run_json_as(key, "show n").await["reason"] == reason)
            .await;
        assert_eq!(
            gateway.run_json_as(key, "suppression list").await["items"].as_array().unwrap().len(),
            entries
        );
    }
    gateway.run_as("key-b", "suppression remove ada@example.com").await.expect_exit(1);
    gateway.run_as("key-a", "suppression remove ada@example.com").await.expect_exit(0);
    gateway
        .run_as("key-a", "send --id again --to ada@example.com --body again --wait")
        .await
        .expect_exit(0);
    let bodies: Vec<_> =
        rig.mock.record().delivered.into_iter().map(|message| message.body).collect();
    assert_eq!(bodies, ["b", "again"]);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_suppressed_cc_is_left_out_and_the_others_get_the_mail() {
    let smtp = Adapter::of_kind("smtp");
    let rig = smtp.rig().await;
    rig.run("suppression add gone@example.com").await.expect_exit(0);
    let gateway = rig.serve().await;

    gateway
        .accept(smtp.notification_with(
            "n",
            json!({ "cc": ["Gone <gone@example.com>", "here@example.com"] }),
        ))
        .await;

    assert_eq!(gateway.wait_for("n", "SENT").await["recipients"][1]["suppressed"], "manual");
    let call = &rig.mock.received()[0];
    assert!(
        call.target.contains("here") && !format!("{} {}", call.target, call.body).contains("gone")
    );
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_new_entry_stops_a_retry_but_not_a_repeat_under_the_same_key() {
    let rig = Rig::new(VendorOffers::Key).await;
    rig.mock.script("repeat", [Act::deliver().saying(status_reply(502)).over(Wire::Held)]);
    rig.mock.script("retry", [Act::answer(status_reply(429)).over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.submit_batch(["repeat", "retry"].map(notification)).await;
    rig.wait_for_calls(2).await;

    for to in ["repeat", "retry"] {
        rig.run(&format!("suppression add {to}")).await.expect_exit(0);
    }
    rig.mock.release();

    gateway.wait_for("repeat", "SENT").await;
    gateway.wait_for("retry", "suppressed").await;
    assert_eq!(["repeat", "retry"].map(|to| rig.calls_and_deliveries(to)), [(2, 1), (1, 0)]);
}

#[tokio::test]
async fn an_entry_outlives_retention_and_still_suppresses_once_its_address_is_erased() {
    let postmark = Adapter::of_kind("postmark");
    let mut rig = postmark.rig().await;
    let gateway = postmark.serve_and_submit(rig.set(ON), []).await;
    let to = postmark.recipient(1);
    gateway.wait_for("n", "SENT").await;
    gateway.call_back(&rig.mock.callback(&to, Stage::Complained, |_| {}).unwrap()).await;
    gateway.stop().await;
    let gateway = rig
        .unset("vendors.acme")
        .add_vendor("acme", "MOCK")
        .set("retention = { personal_data = '1ms', records = '1ms' }")
        .serve()
        .await;
    rig.open_ledger().await.wait_for_count("notifications", 0).await;
    gateway.stop().await;
    assert_eq!(listed(&rig).await, json!([[to, "complaint"]]));

    rig.run(&format!("erase --to {to} --yes")).await.expect_exit(0);

    assert_eq!(listed(&rig).await, json!([[null, "complaint"]]));
    let gateway = rig.unset("retention").serve().await;
    gateway.send("next", &to).await;
    gateway.wait_for("next", "suppressed").await;
    rig.run(&format!("suppression remove {to}")).await.expect_exit(0);
    assert_eq!(listed(&rig).await, json!([]));
}

#[tokio::test]
async fn an_export_can_be_imported_and_a_bad_row_is_named() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("default_region = 'GB'").write(
        "old.csv",
        "Bounces\nEmail;Phone;Reason;Created At\nAda@Example.com;;HardBounce;31/01/2020 09:00\n;07400 123456;STOP;1 Feb 2021\n;4.47401E+11;;\nnonsense;;;\nfull@example.com;;SoftBounce;\n",
    );

    let import = rig.run("suppression import old.csv").await.expect_exit(1);

    assert_contains(
        import.stdout + &import.stderr,
        &[
            "2 added",
            "line 5: the number",
            "line 6: this is not one",
            "line 7: it is a soft bounce",
        ],
    );
    let other = Rig::new(VendorOffers::Nothing).await;
    other.write("export.csv", rig.run("suppression list --format csv").await.stdout);
    other.run("suppression import export.csv").await.expect_exit(0);
    assert_eq!(other.run_json("suppression import export.csv").await["duplicates"], 2);
    let expected = json!([
        ["+447400123456", "opt_out", "2021-02-01T00:00:00.000Z"],
        ["ada@example.com", "hard_bounce", "2020-01-31T09:00:00.000Z"]
    ]);
    let mut entries =
        pick_each(&other.run_json("suppression list").await, ["address", "reason", "since"]);
    entries.as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(entries, expected);
}
