//! Mail from programs that others wrote.

use base64::{Engine, prelude::BASE64_STANDARD};
use mail_parser::MessageParser;

use crate::rig::*;

#[tokio::test]
#[ignore = "needs servers and mail clients; run scripts/test"]
async fn django_nodemailer_and_swaks_each_send_a_file_and_a_bcc_intact_over_tls() {
    let mailpit = Mailpit::start("").await;
    let mut rig = Rig::for_smtp(&mailpit.server, "tls = 'none'").await;
    let postmark = Adapter::of_kind("postmark").add_vendor(&mut rig, "postmark").await;
    let folder = mailpit.server.folder.display();
    let files = format!("cert_file = '{folder}/server.pem'\nkey_file = '{folder}/server.key'");
    rig.set(&format!(
        "[sources.secure]\nkind = 'smtp'\nlisten = '127.0.0.1:0'\ntls = 'implicit'\n{files}"
    ));
    rig.write("invoice.pdf", PDF);
    rig.write("text", "Grüße\n.\nBye");

    for route in ["acme", "postmark"] {
        rig.set(&format!("database = 'sqlite://{route}.db'\ndefault_route = '{route}'\ntenants.shop.api_keys = ['key']"));
        let gateway = rig.serve_smtp(&files).await;
        let [starttls, implicit] =
            [gateway.smtp_port("mail").await, gateway.smtp_port("secure").await];
        let commands = [
            format!(
                "SSL_CERT_FILE={folder}/ca.pem {} {starttls}",
                python_program("send_with_django")
            ),
            format!(
                "NODE_EXTRA_CA_CERTS={folder}/ca.pem node {}/tests/programs/send_with_nodemailer.cjs {implicit}",
                env!("CARGO_MANIFEST_DIR")
            ),
            format!(
                "swaks --server 127.0.0.1:{starttls} --tls --auth LOGIN --auth-user shop --auth-password key --pipeline \
                 --from shop@shop.example --to ada@example.com,archive@shop.example --h-To ada@example.com \
                 --h-Subject 'Bestellung №1042' --attach-type 'text/plain; charset=utf-8' --attach-body @text \
                 --attach-type application/pdf --attach @invoice.pdf"
            ),
        ];
        for command in commands {
            rig.run_program(&command).await;
        }
        assert_eq!(rig.run_json("stats --watch").await["states"]["SENT"], 3);
    }

    let expected = json!([
        "Bestellung №1042",
        "Grüße\n.\nBye",
        BASE64_STANDARD.encode(PDF),
        "archive@shop.example"
    ]);
    let tidy = |text: &str| text.trim_end().replace("\r\n", "\n");
    let mut arrived = Vec::new();
    for summary in mailpit.messages().await {
        let raw = mailpit.get(&format!("message/{}/raw", summary["ID"].as_str().unwrap())).await;
        let mail = MessageParser::default().parse(&raw).unwrap();
        let file = BASE64_STANDARD.encode(mail.attachment(0).unwrap().contents());
        arrived.push(json!([
            mail.subject(),
            tidy(&mail.body_text(0).unwrap()),
            file,
            summary["Bcc"][0]["Address"]
        ]));
    }
    for call in postmark.received() {
        let body: Value = call.body.parse().unwrap();
        arrived.push(json!([
            body["Subject"],
            tidy(body["TextBody"].as_str().unwrap()),
            body["Attachments"][0]["Content"],
            body["Bcc"]
        ]));
    }
    assert_eq!(arrived, vec![expected; 6]);
}

#[tokio::test]
#[ignore = "needs Postfix; run scripts/test"]
async fn postfix_relays_5000_messages_through_repeated_kills_and_the_vendor_gets_each_once() {
    const COUNT: usize = 5000;
    let mut rig = Adapter::of_kind("resend").rig().await;
    let (reserved, address) = dead_address();
    rig.use_short_timeout()
        .set(&format!("sources.mail = {{ kind = 'smtp', listen = '{address}' }}"));
    let retry_soon = "queue_run_delay = 1s\nminimal_backoff_time = 1s\nmaximal_backoff_time = 1s\ndefault_destination_concurrency_failed_cohort_limit = 0";
    let postfix = Server::dedicated(
        ServerKind::Postfix,
        &format!("relayhost = [127.0.0.1]:{}\n{retry_soon}\n", address.port()),
    )
    .await;
    drop(reserved);
    let produce = async |first: usize| {
        let mut client = SmtpClient::connect(postfix.port()).await;
        client.reply().await;
        client.say("EHLO app").await;
        for number in (first..COUNT).step_by(8) {
            let reply = client
                .send(
                    &[format!("u{number}@example.com")],
                    &format!("Message-ID: <{number}@app>\nSubject: Hi\n\nHello"),
                )
                .await;
            assert_eq!(reply[..3], *"250");
        }
    };
    let kill_repeatedly = async {
        for calls in (250..COUNT as u64).step_by(500) {
            let gateway = rig.serve().await;
            rig.wait_for_calls(calls).await;
            gateway.kill();
        }
        rig.serve().await
    };

    let (_, gateway) =
        tokio::join!(futures_util::future::join_all((0..8).map(produce)), kill_repeatedly);

    wait_until("Postfix has handed over everything", async || {
        postfix.log().matches("status=sent").count() == COUNT
    })
    .await;
    gateway.wait_for_count("SENT", COUNT).await;
    let mut expected: Vec<_> = (0..COUNT).map(|number| format!("u{number}@example.com")).collect();
    expected.sort();
    assert!(rig.recipients() == expected);
    println!("Postfix sent {} again after a kill", postfix.log().matches("already queued").count());
}
