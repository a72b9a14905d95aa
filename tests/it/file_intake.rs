//! `didsend send --file` reads CSV and JSON however they were saved, and names each bad row.

use crate::rig::*;

const CLEAN: &str = "id,to,body,send_at\n007,+0015550100,\"Hi, \"\"Zoë\"\"\nbye\",2020-01-02T03:04:05Z\n8,00442079460000,Two,\n";

async fn send_file(rig: &Rig, name: &str, contents: impl AsRef<[u8]>) -> CommandOutput {
    rig.write(name, contents);
    rig.run(&format!("send --file {name} --json")).await
}

/// How many rows were accepted, were duplicates, and were rejected.
fn counts(output: &CommandOutput) -> [u64; 3] {
    ["accepted", "duplicates", "rejected"].map(|name| output.json()[name].as_u64().unwrap())
}

#[tokio::test]
async fn every_way_of_saving_a_file_gives_the_same_notifications() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let _gateway = rig.serve().await;
    rig.write("clean.csv", CLEAN);
    assert_contains(
        rig.run("send --file clean.csv --wait").await.expect_exit(0).stdout,
        &["2 stored", "2 SENT."],
    );
    let mut delivered: Vec<_> =
        rig.mock.record().delivered.into_iter().map(|message| (message.to, message.body)).collect();
    delivered.sort();
    assert_eq!(
        json!(delivered),
        json!([["+0015550100", "Hi, \"Zoë\"\nbye"], ["00442079460000", "Two"]])
    );

    let separated =
        |separator| CLEAN.replace(',', separator).replace(&format!("Hi{separator}"), "Hi,");
    let rows = json!([{ "id": "007", "to": "+0015550100", "body": "Hi, \"Zoë\"\nbye" }, { "id": 8, "to": "00442079460000", "body": "Two" }]);
    let utf16: Vec<u8> =
        format!("\u{feff}{}", separated("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); _] = [
        ("bom-crlf.csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("cr.csv", CLEAN.replace('\n', "\r").into()),
        ("semicolons.CSV", format!("sep=;\n{}", separated(";")).into()),
        ("pipes", separated("|").into()),
        ("unicode.txt", utf16),
        ("spaced.csv", separated(", ").into()),
        ("titled.csv", format!("Orders to notify,,,\n,,,\n\n{CLEAN},,,\n\n").into()),
        ("headings.csv", CLEAN.replace("id,to,body,send_at", " ID ,\"To\",BODY,Send At,,").into()),
        (
            "guarded.csv",
            CLEAN.replace("007", "=\"007\"").replace("T03:04:05Z", " 04:04:05+01:00").into(),
        ),
        (
            "joined.csv",
            CLEAN.replace("\n8,", "\nid,to,body,send_at\n8,").trim_end_matches(['\n', ',']).into(),
        ),
        ("array.json", rows.to_string().into()),
        ("pretty.json", format!("\u{feff}{rows:#}").into()),
        ("lines.jsonl", format!("\r\n{}\r\n\r\n{}", rows[0], rows[1]).into()),
        ("pretty.jsonl", format!("{:#}\n{:#}\n", rows[0], rows[1]).into()),
    ];
    for (name, contents) in variants {
        assert_eq!(
            counts(&send_file(&rig, name, &contents).await.expect_exit(0)),
            [0, 2, 0],
            "{name}"
        );
        let piped = rig.spawn(&["send", "--json"], &contents).finish().await.expect_exit(0);
        assert_eq!(counts(&piped), [0, 2, 0], "{name} on standard input");
    }
    assert_eq!(rig.mock.record().calls, 2);
}

#[tokio::test]
async fn a_bad_row_is_named_by_line_and_cause_and_the_others_are_accepted() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let file: &[u8] = b"id,to,body,send_at\n\
        1,a,\"two\nlines\"\n\
        2,,no recipient\n\
        3,4.47701E+11,rounded\n\
        4,a,x,01/02/2031\n\
        5,a,Hello, there, you\n\
        6,a,caf\xe9\n\
        1,a,another body\n\
        7,a,\"never closed\n\
        8,b,\"for b's eyes\"\n\
        9,a,fine\n";

    let output = send_file(&rig, "rows.csv", file).await.expect_exit(1);

    assert_eq!(counts(&output), [3, 0, 7]);
    assert_contains(
        &output.stderr,
        &[
            "rows.csv, line 4: `to` is required",
            "line 5: `to` is 4.47701E+11: a spreadsheet has rounded it",
            "line 6: `send_at` is \"01/02/2031\", which is not an RFC 3339 time",
            "line 7: cell 5 is under no column",
            "line 8: the row is not UTF-8",
            "line 9: `id` is taken",
            "line 10: a quoted cell is not closed",
        ],
    );
    assert_eq!(counts(&send_file(&rig, "rows.csv", file).await), [0, 3, 7]);
    let _gateway = rig.serve().await;
    rig.wait_for_calls(3).await;
    let mut bodies: Vec<_> =
        rig.mock.record().delivered.into_iter().map(|message| message.body).collect();
    bodies.sort();
    assert_eq!(bodies, ["fine", "for b's eyes", "two\nlines"]);
}

#[tokio::test]
async fn a_bad_or_oversized_json_item_affects_no_other() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let good = |id: &str| json!({ "id": id, "to": "a", "body": "x ] } \" [" }).to_string();
    let huge = json!({ "id": "huge", "to": "a", "body": "x".repeat(14 << 20) });
    let lines = format!("{{\"id\": \"cut\n{}\n{huge}\nnonsense\n{}", good("1"), good("2"));
    let array = format!("[{{\"id\": cut}},\n{},\n{huge},\n17,\n{}]", good("3"), good("4"));

    for (name, contents) in [("rows.jsonl", lines), ("rows.json", array)] {
        let output = send_file(&rig, name, contents).await.expect_exit(1);
        assert_eq!(counts(&output), [2, 0, 3], "{name}");
        assert_contains(
            &output.stderr,
            &["line 1: this is not valid JSON", "line 3: a notification may be 14 MiB", "line 4: "],
        );
    }

    let cut = send_file(&rig, "cut.json", format!("[{},", good("5"))).await.expect_exit(1);
    assert_eq!(counts(&cut), [1, 0, 0]);
    assert_contains(&cut.stderr, &["ends before the array's `]`"]);
}

#[tokio::test]
async fn a_header_that_would_lose_a_column_stops_the_whole_file() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let cases = [
        ("id,to,body,subjet\n1,a,b,c\n", "line 1: the column `subjet` is not a field"),
        ("Title\nid,to,body,Body\n1,a,b,c\n", "line 2: the column `Body` repeats"),
        ("id,to,body,labels,labels.a\n1,a,b,7,c\n", "the column `labels.a` repeats"),
        ("1,+15550100,Hello\n", "a header that names `id` and `to`"),
    ];
    for (contents, message) in cases {
        assert_contains(
            send_file(&rig, "rows.csv", contents).await.expect_exit(1).stderr,
            &[message],
        );
    }
    assert_contains(
        rig.run("send --file none.csv").await.expect_exit(1).stderr,
        &["none.csv cannot be opened"],
    );
    assert_eq!(rig.run_json("list").await["items"], json!([]));
}

#[tokio::test]
async fn dotted_columns_fill_objects() {
    let rig = Rig::new(VendorOffers::Nothing).await;

    send_file(
        &rig,
        "rows.csv",
        "id,to,body,Order ID,order.version,labels.Shop,Priority\n1,a,b,0042,3,007,HIGH\n",
    )
    .await
    .expect_exit(0);

    let record = rig.run_json("show 1").await;
    let expected = json!([{ "id": "0042", "version": 3 }, { "Shop": "007" }, "high"]);
    assert_eq!(json!([record["order"], record["labels"], record["priority"]]), expected);
}

#[tokio::test]
async fn two_people_sending_one_file_at_once_to_a_new_ledger_send_it_once() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let rows: String = (0..1500).map(|number| format!("{number},+{number},x\n")).collect();
    rig.write("rows.csv", format!("id,to,body\n{rows}"));

    let sending = || rig.run("send --file rows.csv --json --wait");
    let (one, other, _gateway) = tokio::join!(sending(), sending(), rig.serve());

    assert_eq!(counts(&one.expect_exit(0))[0] + counts(&other.expect_exit(0))[0], 1500);
    let record = rig.mock.record();
    assert_eq!((record.calls, record.duplicates), (1500, 0));
}

#[tokio::test]
async fn sending_a_file_outlasts_another_process_that_keeps_the_sqlite_file_locked() {
    let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.run("migrate").await.expect_exit(0);
    rig.write("rows.csv", "id,to,body\n1,+1,x\n");
    let mut other = rig.open_ledger().await;
    other.run("BEGIN IMMEDIATE").await;

    let sending = rig.spawn(&["send", "--file", "rows.csv", "--json"], b"");
    wait_until("it tries again", async || sending.stderr().contains("database is locked")).await;
    other.run("COMMIT").await;

    assert_eq!(sending.finish().await.expect_exit(0).json()["accepted"], 1);
}

#[tokio::test]
async fn a_row_above_the_header_is_named_and_a_title_is_not() {
    let rig = Rig::new(VendorOffers::Nothing).await;

    let sent =
        send_file(&rig, "rows.csv", "March\n40,+1,x\nid,to,body\n42,+2,y\n").await.expect_exit(1);

    assert_contains(&sent.stderr, &["line 2: this row is above the header"]);
    assert_eq!(json!([sent.json()["accepted"], sent.json()["rejected"]]), json!([1, 1]));
}

#[tokio::test]
async fn files_that_were_joined_are_read_under_their_own_headers() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let joined = "\u{feff}id,to,body\r\n1,a,x\r\n\u{feff}id,to,body\r\n2,b,x\r\n\u{feff}to,body,id\r\nc,x,3\r\n";

    assert_eq!(counts(&send_file(&rig, "rows.csv", joined).await), [3, 0, 0]);

    rig.serve().await.wait_for_count("SENT", 3).await;
    assert_eq!(rig.recipients(), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_row_that_a_comma_or_a_spreadsheet_has_damaged_is_refused() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let file = "id,to,body,subject\n2,+14155550101,Hello, your code is 1234,\n3,447400123456.0,Hello,\n00042,a,Hello,\n";

    let output = send_file(&rig, "rows.csv", file).await.expect_exit(1);

    assert_eq!(counts(&output), [1, 0, 2]);
    assert_contains(
        output.stderr,
        &[
            "line 2: the row has more cells",
            "line 3: `to` is 447400123456.0",
            "would change IDs such as 00042",
        ],
    );
}

#[tokio::test]
async fn a_gzipped_or_padded_file_is_read_and_a_broken_workbook_is_named_as_one() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.write("rows.csv", "id,to,body\n1,a,x\n");
    rig.run_program("gzip rows.csv").await;
    assert_eq!(rig.run_json("send --file rows.csv.gz").await["accepted"], 1);
    let padded = format!("id,to,body{0}\n2,a,x{0}\n", ",".repeat(16_000));
    assert_eq!(counts(&send_file(&rig, "padded.csv", padded).await), [1, 0, 0]);
    assert_contains(
        send_file(&rig, "cut.xlsx", b"PK\x03\x04\x14\0").await.expect_exit(1).stderr,
        &["no whole .xlsx workbook"],
    );
}
