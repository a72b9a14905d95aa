//! Each guide under `docs/guides` is followed from its first command to its last, and is judged by
//! what its vendor received. `reader` follows a guide.

mod reader;

use self::reader::Reader;
use crate::rig::*;

#[test]
fn every_guide_has_a_test() {
    let guides = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guides")).unwrap();
    for guide in guides {
        let name = guide.unwrap().file_name().into_string().unwrap();
        assert_contains(include_str!("mod.rs"), &[&format!("follow(\"docs/guides/{name}\")")]);
    }
}

#[tokio::test]
#[ignore = "needs Mailpit; run scripts/test"]
async fn the_first_message_reaches_a_real_mail_server_once() {
    let flags = "--smtp-tls-cert server.pem --smtp-tls-key server.key --smtp-require-starttls \
                 --smtp-auth-accept-any";
    let mailpit = Mailpit::start(flags).await;
    let mut reader = Reader::in_empty_folder().await;
    reader.rig.trust(&mailpit.server);
    reader.replace("smtp.shop.example", "localhost");
    reader.replace("port = 587", &format!("port = {}", mailpit.server.port()));

    reader.follow("docs/guides/first-message.md").await;

    let messages = mailpit.wait_for_messages(2).await;
    let subjects: Vec<_> = messages.iter().map(|message| &message["Subject"]).collect();
    assert_eq!(subjects, ["Hello again", "Hello"]);
}

#[tokio::test]
#[ignore = "needs Python and curl; run scripts/test"]
async fn an_application_that_moves_over_by_smtp_sends_its_mail_once() {
    let mut reader = Reader::in_empty_folder().await;

    reader.follow("docs/guides/smtp-app.md").await;

    let delivered = reader.wait_for_deliveries(1).await;
    assert_eq!(delivered, json!([["ada@example.com", "Thank you for your order.\r\n"]]));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn only_the_order_that_commits_gets_its_e_mail() {
    let shop = Server::shared(ServerKind::Postgres).create_database().await;
    let mut reader = Reader::in_empty_folder().await;
    reader.replace("postgres://shop@db.shop.example/shop", &shop);

    reader.follow("docs/guides/order-email.md").await;

    let delivered = reader.wait_for_deliveries(1).await;
    assert_eq!(delivered.as_array().unwrap().len(), 1);
    assert_contains(delivered.to_string(), &["ada@example.com", "We have your order 1042."]);
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_login_code_is_delivered_and_then_not_shown() {
    let mut reader = Reader::in_empty_folder().await;

    reader.follow("docs/guides/login-codes.md").await;

    assert_eq!(reader.wait_for_deliveries(1).await[0][1], "Your code is 908172");
    assert!(!reader.rig.run_json("show login-7731").await.to_string().contains("908172"));
}

#[tokio::test]
async fn a_campaign_reaches_everyone_who_has_not_unsubscribed() {
    let mut reader = Reader::in_empty_folder().await;

    reader.follow("docs/guides/campaign.md").await;

    let delivered = reader.wait_for_deliveries(2).await;
    let recipients: Vec<_> = delivered.as_array().unwrap().iter().map(|mail| &mail[0]).collect();
    assert_eq!(recipients, ["ada@example.com", "jonas@example.com"]);
    assert_contains(delivered[0][1].to_string(), &["https://notify.shop.example/v1/unsubscribe/"]);
}

#[tokio::test]
async fn two_teams_share_a_gateway_and_one_rotates_its_key() {
    let mut reader = Reader::in_empty_folder().await;

    reader.follow("docs/guides/teams.md").await;

    let delivered = reader.wait_for_deliveries(2).await;
    assert_eq!(delivered, json!([["ada@example.com", "Thanks"], ["bob@example.com", "Hello"]]));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_production_gateway_posts_an_alert_and_its_end_with_the_text_that_slack_shows() {
    let database = Server::shared(ServerKind::Postgres).create_database().await;
    let slack = Endpoint::start().await;
    let mut reader = Reader::in_empty_folder().await;
    reader
        .replace(
            "postgres://didsend:PASSWORD@db.shop.example/didsend?sslmode=verify-full",
            &database,
        )
        .replace("https://hooks.slack.com/services/YOUR/WEBHOOK/PATH", &slack.url)
        .replace("[alerts]\n", "[alerts]\ninterval = \"1s\"\n");

    reader.follow("docs/guides/production.md").await;

    let posts = slack.wait_for_accepted(2).await;
    assert_contains(posts[0]["text"].to_string(), &["alert-test"]);
    assert_contains(posts[1]["text"].to_string(), &["resolved"]);
    assert_eq!(reader.wait_for_deliveries(1).await, json!([["ada@example.com", "It works."]]));
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn a_ledger_of_the_last_release_is_upgraded_and_its_waiting_message_goes_out_once() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.restore_frozen(1);
    rig.set("listen = '127.0.0.1:8080'");
    let mut reader = Reader::new(rig);

    reader.follow("docs/guides/upgrading.md").await;

    // The frozen ledger has its vendor paused, which is why a message is waiting in it.
    let rig = &reader.rig;
    rig.run("vendor resume acme").await.expect_exit(0);
    wait_until("it is sent", async || rig.run_json("show queued").await["state"] == "SENT").await;
    assert_eq!(rig.calls_and_deliveries("queued"), (1, 1));
}
