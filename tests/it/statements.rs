//! `didsend statement` compares the ledger with a vendor's export.

use crate::rig::*;

/// Starts a gateway whose vendor has no lookup. `failed` is FAILED, and `sent` and `other` are
/// SENT. `lost` and `absent` are both UNKNOWN, but only `lost` was delivered.
async fn after_an_incident(rig: &mut Rig) -> Gateway {
    rig.mock.script("lost", [lose_reply()]);
    rig.mock.script("absent", [Act::lose_request()]);
    let gateway = rig.use_short_timeout().serve_with_failed([notification("failed")]).await;
    for id in ["lost", "absent", "sent", "other"] {
        gateway.accept(notification(id)).await;
        gateway.wait_until_idle(id).await;
    }
    gateway
}

async fn idempotency_key(gateway: &Gateway, id: &str) -> String {
    gateway.fetch_record(id).await["idempotency_key"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_statement_reports_each_kind_of_discrepancy_and_applies_only_what_it_lists() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = after_an_incident(rig.add_operators()).await;
    let sent = idempotency_key(&gateway, "sent").await;
    let failed = idempotency_key(&gateway, "failed").await;
    rig.write(
        "s.csv",
        vendor_statement(&rig, &["other"])
            + &format!(
                "{sent},twin,sent\n{failed},late,bounced\nstranger,x,sent\nnobody,,rejected\n"
            ),
    );

    let report = rig.run_json("statement acme s.csv").await;
    assert_eq!(
        discrepancies(&report),
        [
            "never_sent stranger",
            "failed_but_sent failed",
            "went_out lost",
            "duplicate sent",
            "missing other"
        ]
    );
    assert_eq!(
        gateway
            .run_json_as("vic", &format!("statement acme {}", rig.path("s.csv").display()))
            .await,
        report
    );
    assert_eq!(gateway.count("UNKNOWN").await, 2);

    assert_contains(
        rig.run("statement acme s.csv --apply").await.expect_exit(0).stdout,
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
        pick_each(&rig.run_json("list").await, ["id", "reason", "delivery", "contradiction"]),
        expected
    );
    assert_eq!(rig.run_json("statement acme s.csv --apply").await["summary"]["applied"], 0);
    assert_eq!(rig.mock.record().calls, 5);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn absence_counts_only_in_a_period_that_is_declared_complete_and_appears_complete() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = after_an_incident(&mut rig).await;
    let called = timestamp(&gateway.fetch_record("other").await["sent_at"]);
    let settled = called + std::time::Duration::from_secs(2);
    wait_until("the calls can no longer take effect", async || jiff::Timestamp::now() > settled)
        .await;
    let apply = async |csv: String, until: jiff::Timestamp| {
        rig.write("s.csv", csv);
        let command = format!(
            "statement acme s.csv --apply --complete-from 2020-01-01T00:00:00Z --complete-until {until}"
        );
        (rig.run(&command).await.stdout, gateway.fetch_record("absent").await["state"].clone())
    };
    let no_keys: String = rig
        .mock
        .record()
        .delivered
        .iter()
        .map(|message| format!(",{},sent\n", message.id))
        .collect();
    let incomplete = [
        (STATEMENT_HEADER.to_owned() + &no_keys, "no row has a `reference`"),
        (
            format!("{STATEMENT_HEADER}11111111-2222-5333-8444-555555555555,msg-2,sent\n")
                + &no_keys,
            "no row has a `reference`",
        ),
        (vendor_statement(&rig, &["other"]), "is not complete"),
        (vendor_statement(&rig, &[]) + ",unclaimed,sent\n", "may be an UNKNOWN one"),
        (vendor_statement(&rig, &[]) + "x,y,mystery\n", "could not be read"),
    ];

    for (csv, why) in incomplete {
        let (stdout, state) = apply(csv, settled).await;
        assert_contains(stdout, &[why]);
        assert_eq!(state, "UNKNOWN");
    }
    let too_soon = timestamp(&gateway.fetch_record("absent").await["unknown_since"]);
    assert_eq!(apply(vendor_statement(&rig, &[]), too_soon).await.1, "UNKNOWN");
    assert_eq!(apply(vendor_statement(&rig, &[]), settled).await.1, "FAILED");
    assert_eq!(rig.recipients(), ["lost", "other", "sent"]);
}

#[tokio::test]
async fn an_export_reads_the_same_however_it_was_saved() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let _gateway = after_an_incident(&mut rig).await;
    let clean = vendor_statement(&rig, &[]);
    let delivered = rig.mock.record().delivered;
    let rows = |row: &dyn Fn(&str, &str) -> String| {
        delivered.iter().map(|message| row(&message.reference, &message.id)).collect::<String>()
    };
    let sheet = "Report, March\r\n;;;\r\nText;Status;Message ID;REFERENCE \r\n".to_owned()
        + &rows(&|key, id| {
            format!("\"a;\r\nb\";Delivered;=\"{id}\";{}\r\n;;;\r\n", key.to_uppercase())
        });
    let utf16: Vec<u8> = format!("\u{feff}{}", clean.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    // The byte 1 is a placeholder for é in Latin-1, which a Rust string cannot hold.
    let latin = [
        b"name,reference,status\n".to_vec(),
        rows(&|key, _| format!("Ren\x01,{key},sent\n"))
            .bytes()
            .map(|byte| if byte == 1 { 0xe9 } else { byte })
            .collect(),
    ]
    .concat();
    let saved = [
        (sheet.into_bytes(), ""),
        (utf16, ""),
        (latin, ""),
        (format!("{clean}{clean}").into_bytes(), ""),
        ((clean.replace(STATEMENT_HEADER, "") + STATEMENT_HEADER).into_bytes(), ""),
        (
            (STATEMENT_HEADER.to_owned() + &rows(&|key, _| format!("{key},4.47701E+17,sent\n")))
                .into_bytes(),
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
            discrepancies(&rig.run_json(&format!("statement acme s{flags}")).await),
            ["went_out lost"],
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_named_and_never_guessed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = after_an_incident(&mut rig).await;
    let lost = idempotency_key(&gateway, "lost").await;
    let mistakes = [
        (format!("ref,state\n{lost},sent\n"), "--column"),
        (format!("reference,status,Status\n{lost},sent,sent\n"), "two columns are named `status`"),
        (format!("{STATEMENT_HEADER}{lost},m,odd\n"), "line 2: The status \"odd\" is not known"),
        (format!("{STATEMENT_HEADER}{lost},m,sent,extra\n"), "more cells than the header"),
        (format!("{STATEMENT_HEADER}{lost},\"m,sent\n"), "a quoted cell is not closed"),
        (format!("[{}", json!({ "reference": lost, "status": "sent" })), "nothing was changed"),
        (String::new(), "no header"),
    ];

    for (text, message) in mistakes {
        rig.write("s", text);
        let output = rig.run("statement acme s --apply").await.expect_exit(1);
        assert_contains(output.stdout + &output.stderr, &[message]);
    }
    assert_eq!(gateway.count("UNKNOWN").await, 2);
}

#[tokio::test]
async fn the_export_of_another_vendor_on_the_route_is_not_taken_for_duplicates() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let _backup = rig.add_backup().await;
    let gateway = after_an_incident(&mut rig).await;
    rig.write("s.csv", vendor_statement(&rig, &[]));

    let stdout = rig.run("statement backup s.csv --apply").await.expect_exit(0).stdout;

    assert_contains(stdout, &["is this that vendor's export?", "recorded for 0 notifications"]);
    assert_eq!(gateway.count("UNKNOWN").await, 2);
}
