//! A tenant sends a spreadsheet through a gateway, with nothing but its API key.

use crate::rig::*;

async fn marketing_rig() -> Rig {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    for (folder, greeting) in [("", "Hello"), ("de/", "Hallo"), ("ja/", "こんにちは")] {
        rig.write(
            &format!("templates/spring/{folder}body.txt"),
            format!("{greeting} {{{{ first_name }}}}"),
        );
    }
    rig.set(
        "templates = 'templates'\npublic_url = 'https://notify.shop.example'
         tenants = { marketing.api_keys = ['key-m'], shop.api_keys = ['key-s'] }",
    );
    rig
}

fn send_command(rig: &Rig, file: &str) -> String {
    let flags = "--template spring --list news --label campaign=spring --priority low --column to=Mobile --id-prefix spring-";
    format!("send --file {} {flags}", rig.path(file).display())
}

#[tokio::test]
#[ignore = "needs openpyxl; run scripts/test"]
async fn a_workbook_in_three_languages_goes_out_once_without_the_suppressed_and_holds_up_no_receipt()
 {
    const ROWS: usize = 20_000;
    let rig = marketing_rig().await;
    let number = |row: usize| format!("+4474{row:08}");
    let languages = [("en", "Hello"), ("de-AT", "Hallo"), ("ja", "こんにちは")];
    let rows = (0..ROWS).map(|row| json!([format!("N{row}"), number(row), languages[row % 3].0]));
    let header = [json!(["Spring"]), json!([]), json!(["First Name", "Mobile", "Language"])];
    rig.write("rows.json", header.into_iter().chain(rows).collect::<Value>().to_string());
    rig.run_program(&format!("{} rows.json spring.xlsx", python_program("write_workbook"))).await;
    rig.write("stop.txt", (0..ROWS).step_by(100).map(|row| number(row) + "\n").collect::<String>());
    let gateway = rig.serve().await;
    gateway
        .run_json_as("key-m", &format!("suppression import {}", rig.path("stop.txt").display()))
        .await;
    rig.run("vendor pause acme").await.expect_exit(0);

    assert_eq!(
        gateway.run_json_as("key-m", &send_command(&rig, "spring.xlsx")).await["accepted"],
        ROWS
    );
    gateway.run_json_as("key-s", "send --to receipt --body Thanks --priority low").await;
    rig.run("vendor resume acme").await.expect_exit(0);

    rig.wait_for_calls(ROWS as u64 / 2).await;
    let watched = gateway.run_json_as("key-m", "stats --label campaign=spring --watch").await;
    assert_eq!(pick(&watched["states"], ["SENT", "SKIPPED"]), json!([19_800, 200]));
    assert_eq!(
        gateway.run_json_as("key-m", &send_command(&rig, "spring.xlsx")).await["duplicates"],
        ROWS
    );
    let mut sent: Vec<_> =
        rig.mock.record().delivered.into_iter().map(|message| (message.to, message.body)).collect();
    let receipt = sent.iter().position(|(to, _)| to == "receipt").unwrap();
    assert!(receipt < 128, "{receipt} messages went before the receipt");
    sent.remove(receipt);
    sent.sort();
    let expected = (0..ROWS)
        .filter(|row| row % 100 != 0)
        .map(|row| (number(row), format!("{} N{row}", languages[row % 3].1)));
    assert!(sent.into_iter().eq(expected));
}

#[tokio::test]
async fn a_dry_run_shows_the_counts_the_bad_rows_the_suppressed_and_the_first_message() {
    let rig = marketing_rig().await;
    rig.write(
        "rows.csv",
        "Mobile,First Name\n+15550100,Gone\n+15550101,Ada\n+15550102,\n+15550101,Ada\n",
    );
    let gateway = rig.serve().await;
    gateway.run_json_as("key-m", "suppression add +15550100").await;

    let run = gateway
        .run_as("key-m", &(send_command(&rig, "rows.csv") + " --dry-run"))
        .await
        .expect_exit(1);

    assert_contains(
        run.stdout,
        &["Hello Ada", "4 rows: 1 would be sent, 1 suppressed, 1 already stored, 1 refused"],
    );
    assert_contains(
        run.stderr,
        &["line 2: the recipient is suppressed", "line 4: `data.first_name` is missing"],
    );
    assert_eq!(rig.run_json("list").await["items"], json!([]));
}

#[tokio::test]
async fn a_tenant_cancels_and_erases_only_its_own() {
    let rig = marketing_rig().await;
    rig.write("rows.csv", "Mobile,First Name\n+15550100,Ada\n+15550101,Bob\n");
    let gateway = rig.serve().await;
    rig.run("vendor pause acme").await.expect_exit(0);
    for key in ["key-m", "key-s"] {
        gateway.run_json_as(key, &send_command(&rig, "rows.csv")).await;
    }

    assert_eq!(
        gateway.run_json_as("key-m", "cancel --label campaign=spring --yes").await["stopped"],
        2
    );
    assert_eq!(gateway.run_json_as("key-m", "erase --to +15550100 --yes").await["erased"], 1);

    gateway.run_as("key-m", "cancel --all --yes --tenant shop").await.expect_exit(1);
    rig.run("vendor resume acme").await.expect_exit(0);
    assert_eq!(gateway.run_json_as("key-s", "stats --watch").await["states"]["SENT"], 2);
    assert_eq!(rig.recipients(), ["+15550100", "+15550101"]);
}

#[tokio::test]
async fn two_spellings_of_one_number_get_one_message_and_a_list_column_cannot_override_the_flag() {
    let mut rig = marketing_rig().await;
    let gateway = rig.set("default_region = 'GB'").serve().await;
    rig.write("rows.csv", "Mobile,First Name\n07400 123456,Ada\n+447400123456,Ada\n");
    rig.write("lists.csv", "Mobile,First Name,List\n+447400123457,Bob,Customers\n");

    let refused =
        async |file| gateway.run_as("key-m", &send_command(&rig, file)).await.expect_exit(1).stderr;
    assert_contains(
        refused("rows.csv").await,
        &["line 3: this recipient already has a different message"],
    );
    assert_contains(refused("lists.csv").await, &["both --list and the column `List`"]);

    gateway.run_json_as("key-m", "stats --watch").await;
    assert_eq!(rig.recipients(), ["07400 123456"]);
}
