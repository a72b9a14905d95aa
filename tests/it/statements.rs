//! Holding the ledger against a vendor's export.

use crate::rig::*;

const HEADER: &str = "reference,message_id,status\n";

/// At a vendor with no lookup: `lost` went out and `absent` did not, and both are UNKNOWN.
async fn after_an_incident(rig: &mut Rig) -> Gateway {
    rig.mock.script("lost", [lose_reply()]);
    rig.mock.script("absent", [Act::lose_request()]);
    let gateway = rig.impatient().with_failed([note("failed")]).await;
    for id in ["lost", "absent", "sent", "other"] {
        gateway.accept(note(id)).await;
        gateway.until_at_rest(id).await;
    }
    gateway
}

/// The vendor's true export, less the messages to these recipients.
pub fn export(rig: &Rig, without: &[&str]) -> String {
    let delivered =
        rig.mock.record().delivered.into_iter().filter(|it| !without.contains(&it.to.as_str()));
    delivered
        .fold(HEADER.into(), |csv, it| csv + &format!("{},{},delivered\n", it.reference, it.id))
}

async fn key(gateway: &Gateway, id: &str) -> String {
    gateway.record(id).await["idempotency_key"].as_str().unwrap().into()
}

pub fn found(report: &Value) -> Vec<String> {
    let name = |it: &Value| {
        format!(
            "{} {}",
            it["kind"].as_str().unwrap(),
            it["id"].as_str().or(it["reference"].as_str()).unwrap_or("-")
        )
    };
    report["discrepancies"].as_array().unwrap().iter().map(name).collect()
}

#[tokio::test]
async fn a_statement_reports_each_kind_of_discrepancy_and_applies_only_what_it_lists() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = after_an_incident(rig.add_staff()).await;
    let (sent, failed) = (key(&gateway, "sent").await, key(&gateway, "failed").await);
    rig.write(
        "s.csv",
        export(&rig, &["other"])
            + &format!(
                "{sent},twin,sent\n{failed},late,bounced\nstranger,x,sent\nnobody,,rejected\n"
            ),
    );

    let report = rig.json("statement acme s.csv").await;
    assert_eq!(
        found(&report),
        [
            "never_sent stranger",
            "failed_but_sent failed",
            "went_out lost",
            "duplicate sent",
            "missing other"
        ]
    );
    assert_eq!(
        gateway.json_as("vic", &format!("statement acme {}", rig.path("s.csv").display())).await,
        report
    );
    assert_eq!(gateway.count("UNKNOWN").await, 2);

    assert_has(
        rig.run("statement acme s.csv --apply").await.expect(0).stdout,
        &[&sent, &failed, "stranger"],
    );
    let expected = json!([
        ["other", "accepted", null, null],
        ["sent", "accepted", "delivered", "second_message"],
        ["absent", "connection_lost", null, null],
        ["lost", "found_by_statement", "delivered", null],
        ["failed", "found_by_statement", "undelivered", "sent_after_all"],
    ]);
    assert_eq!(
        each(&rig.json("list").await, ["id", "reason", "delivery", "contradiction"]),
        expected
    );
    assert_eq!(rig.json("statement acme s.csv --apply").await["summary"]["applied"], 0);
    assert_eq!(rig.mock.record().calls, 5);
    rig.run("ledger verify").await.expect(0);
}

#[tokio::test]
async fn absence_counts_only_in_a_period_that_is_declared_complete_and_looks_it() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = after_an_incident(&mut rig).await;
    let called = time(&gateway.record("other").await["sent_at"]);
    let settled = called + std::time::Duration::from_secs(2);
    until("the calls can no longer take effect", async || {
        (jiff::Timestamp::now() > settled).then_some(())
    })
    .await;
    let apply = async |csv: String, until: jiff::Timestamp| {
        rig.write("s.csv", csv);
        let words = format!(
            "statement acme s.csv --apply --complete-from 2020-01-01T00:00:00Z --complete-until {until}"
        );
        (rig.run(&words).await.stdout, gateway.record("absent").await["state"].clone())
    };
    let no_keys: String =
        rig.mock.record().delivered.iter().map(|it| format!(",{},sent\n", it.id)).collect();
    let doubtful = [
        (HEADER.to_owned() + &no_keys, "no row has one of our keys"),
        (
            format!("{HEADER}11111111-2222-5333-8444-555555555555,msg-2,sent\n") + &no_keys,
            "no row has one of our keys",
        ),
        (export(&rig, &["other"]), "is not complete"),
        (export(&rig, &[]) + ",unclaimed,sent\n", "one may be ours"),
        (export(&rig, &[]) + "x,y,mystery\n", "could not be read"),
    ];

    for (csv, why) in doubtful {
        let (said, state) = apply(csv, settled).await;
        assert_has(said, &[why]);
        assert_eq!(state, "UNKNOWN");
    }
    let too_soon = time(&gateway.record("absent").await["unknown_since"]);
    assert_eq!(apply(export(&rig, &[]), too_soon).await.1, "UNKNOWN");
    assert_eq!(apply(export(&rig, &[]), settled).await.1, "FAILED");
    assert_eq!(rig.recipients(), ["lost", "other", "sent"]);
}

#[tokio::test]
async fn an_export_reads_the_same_however_it_was_saved() {
    let mut rig = Rig::new(Offers::Neither).await;
    let _gateway = after_an_incident(&mut rig).await;
    let (clean, delivered) = (export(&rig, &[]), rig.mock.record().delivered);
    let rows = |row: &dyn Fn(&str, &str) -> String| {
        delivered.iter().map(|it| row(&it.reference, &it.id)).collect::<String>()
    };
    let sheet = "Report, March\r\n;;;\r\nText;Status;Message ID;REFERENCE \r\n".to_owned()
        + &rows(&|key, id| {
            format!("\"a;\r\nb\";Delivered;=\"{id}\";{}\r\n;;;\r\n", key.to_uppercase())
        });
    let utf16: Vec<u8> = format!("\u{feff}{}", clean.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let latin = [
        b"name,reference,status\n".to_vec(),
        rows(&|key, _| format!("Ren\x01,{key},sent\n"))
            .bytes()
            .map(|it| if it == 1 { 0xe9 } else { it })
            .collect(),
    ]
    .concat();
    let saved = [
        (sheet.into_bytes(), ""),
        (utf16, ""),
        (latin, ""),
        (format!("{clean}{clean}").into_bytes(), ""),
        ((clean.replace(HEADER, "") + HEADER).into_bytes(), ""),
        (
            (HEADER.to_owned() + &rows(&|key, _| format!("{key},4.47701E+17,sent\n"))).into_bytes(),
            "",
        ),
        (
            rows(&|key, id| {
                format!("{}\n", json!({ "Reference": key, "messageId": id, "status": "SENT" }))
            })
            .into_bytes(),
            "",
        ),
        (
            rows(&|key, id| {
                format!("{}\n", json!({ "meta": { "ref": key }, "sid": id, "status": 0 }))
            })
            .into_bytes(),
            " --column reference=meta.ref --column message_id=sid --status 0=delivered",
        ),
    ];

    for (bytes, flags) in saved {
        rig.write("s", &bytes);
        assert_eq!(
            found(&rig.json(&format!("statement acme s{flags}")).await),
            ["went_out lost"],
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_named_and_never_guessed() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = after_an_incident(&mut rig).await;
    let lost = key(&gateway, "lost").await;
    let mistakes = [
        (format!("ref,state\n{lost},sent\n"), "--column"),
        (format!("reference,status,Status\n{lost},sent,sent\n"), "two columns are named `status`"),
        (format!("{HEADER}{lost},m,odd\n"), "line 2: The status \"odd\" is not known"),
        (format!("{HEADER}{lost},m,sent,extra\n"), "more cells than the header"),
        (format!("{HEADER}{lost},\"m,sent\n"), "a quoted cell is not closed"),
        (format!("[{}", json!({ "reference": lost, "status": "sent" })), "nothing was changed"),
        (String::new(), "no header"),
    ];

    for (text, message) in mistakes {
        rig.write("s", text);
        let outcome = rig.run("statement acme s --apply").await.expect(1);
        assert_has(outcome.stdout + &outcome.stderr, &[message]);
    }
    assert_eq!(gateway.count("UNKNOWN").await, 2);
}

#[tokio::test]
async fn the_export_of_another_vendor_on_the_route_is_not_taken_for_duplicates() {
    let mut rig = Rig::new(Offers::Neither).await;
    let _backup = rig.add_backup().await;
    let gateway = after_an_incident(&mut rig).await;
    rig.write("s.csv", export(&rig, &[]));

    let said = rig.run("statement backup s.csv --apply").await.expect(0).stdout;

    assert_has(said, &["is this that vendor's export?", "recorded for 0 notifications"]);
    assert_eq!(gateway.count("UNKNOWN").await, 2);
}
