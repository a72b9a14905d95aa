//! A statement is read with the columns and the status words of its vendor's own export.

use crate::rig::*;

#[tokio::test]
async fn twilios_export_matches_by_sid_and_an_operator_accepts_only_its_unambiguous_hints() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    let gateway = rig.add_operators().set("reconcile.delays = ['1h']").serve().await;
    let lost = || Some(lose_reply());
    for (id, number, act) in [
        ("sent", 1, None),
        ("lost", 2, lost()),
        ("twin-1", 3, lost()),
        ("twin-2", 3, Some(Act::lose_request())),
    ] {
        let state = if act.is_some() { "UNKNOWN" } else { "SENT" };
        rig.mock.script(&twilio.recipient(number), act);
        gateway.accept(twilio.notification(id, number)).await;
        gateway.wait_for(id, state).await;
    }
    let delivered = rig.mock.record().delivered;
    let now = jiff::Timestamp::now();
    let mut csv =
        "From,To,Body,Status,SentDate,ApiVersion,NumSegments,ErrorCode,AccountSid,Sid,Direction\n"
            .to_owned();
    for message in &delivered {
        csv += &format!(
            "+15550000000,{},Hello,delivered,{now:.0},2010-04-01,1,0,AC1,{},outbound-api\n",
            message.to, message.id
        );
    }
    csv += &format!(
        "+15550000002,+15550000000,Thanks,received,{now:.0},2010-04-01,1,0,AC1,SMin,inbound\n"
    );
    rig.write("sms.csv", csv);
    let statement = format!("statement acme {}", rig.path("sms.csv").display());

    assert_eq!(
        discrepancies(&gateway.run_json_as("vic", &statement).await),
        ["hint lost", "hint twin-1", "hint twin-2"]
    );
    gateway.run_as("vic", &format!("{statement} --accept-hints")).await.expect_exit(1);
    gateway.run_json_as("ada", &format!("{statement} --apply")).await;
    assert_eq!(gateway.count("UNKNOWN").await, 3);
    let accepted = gateway.run_json_as("ada", &format!("{statement} --accept-hints")).await;

    assert!(discrepancies(&accepted).iter().all(|found| found.starts_with("hint")));

    let record = gateway.fetch_record("lost").await;
    assert_eq!(
        pick(&record, ["reason", "vendor_message_id"]),
        json!(["resolved_sent", delivered[1].id])
    );
    assert_eq!(
        pick_each(&rig.run_json("log --action resolve").await, ["by", "id"]),
        json!([["ada", "lost"]])
    );
    assert_eq!(gateway.count("UNKNOWN").await, 2);
    rig.run("resolve twin-1 --as sent --note seen").await.expect_exit(0);
    assert_eq!(
        rig.run_json(&format!("{statement} --accept-hints")).await["summary"]["accepted_hints"],
        0
    );
    rig.run("resolve twin-1 --as unknown --note again").await.expect_exit(0);
    rig.run(&format!("resolve twin-1 --as sent --message-id {} --note seen", delivered[2].id))
        .await
        .expect_exit(0);
    assert_eq!(discrepancies(&rig.run_json(&statement).await), [""; 0]);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn every_status_in_govuk_notifys_report_is_read() {
    let notify = Adapter::of_kind("govuk-notify");
    let rig = notify.rig().await;
    let gateway = rig.serve().await;
    let statuses = [
        ("Delivered", json!(["delivered", null])),
        ("Sending", json!([null, null])),
        ("Sent internationally", json!([null, null])),
        ("Not delivered", json!(["undelivered", null])),
        ("Technical failure", json!(["undelivered", null])),
        ("Phone number doesn’t exist", json!(["undelivered", "hard"])),
        ("Email address doesn’t exist", json!(["undelivered", "hard"])),
        ("Phone not accepting messages right now", json!(["undelivered", "soft"])),
        ("Inbox not accepting messages right now", json!(["undelivered", "soft"])),
    ];
    let mut csv =
        "Recipient,Reference,Template,Type,Sent by,Sent by email,Job,Status,Time\n".to_owned();
    for (number, (status, _)) in (0..).zip(&statuses) {
        gateway.accept(notify.notification(&format!("n{number}"), number)).await;
        let record = gateway.wait_for(&format!("n{number}"), "SENT").await;
        let key = record["idempotency_key"].as_str().unwrap();
        csv += &format!(
            "{},{key},Hello,sms,,,,{status},2031-01-31 09:00:00\n",
            notify.recipient(number)
        );
    }
    rig.write("report.csv", csv);

    assert_eq!(discrepancies(&rig.run_json("statement acme report.csv --apply").await), [""; 0]);

    for (number, (status, expected)) in statuses.iter().enumerate() {
        let record = gateway.fetch_record(&format!("n{number}")).await;
        assert_eq!(&pick(&record["recipients"][0], ["delivery", "bounce"]), expected, "{status}");
    }
}
