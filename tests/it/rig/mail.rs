//! An order confirmation that uses every feature of e-mail, and Mailpit, which receives real mail.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use mail_parser::{MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::{
    fixture::{Rig, VendorOffers},
    network::client,
    servers::{Server, ServerKind},
    wait::wait_for_some,
};

pub const LOGO: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
pub const PDF: &[u8] = b"%PDF-1.7\n.\r\n\xff\xfe\0\n%%EOF";

/// Its text has lines that would end the message early if their dots were not doubled.
pub fn order_mail(id: &str) -> Value {
    json!({
        "id": id,
        "to": ["\"Lovelace, Ada\" <ada@example.com>", "Zoë Müller <zoe@example.com>"],
        "cc": "accounts@example.com",
        "bcc": ["archive@shop.example"],
        "reply_to": "help@shop.example",
        "subject": "Bestellung №1042 bestätigt ✓",
        "body": "Grüße\n.\n..total: 12 €",
        "html": "<p>Grüße</p><img src=\"cid:logo\">",
        "headers": { "X-Order": "1042" },
        "attachments": [
            { "filename": "logo.png", "content": STANDARD.encode(LOGO), "content_id": "logo" },
            { "filename": "Rechnung März.pdf", "content": STANDARD.encode(PDF) },
        ],
    })
}

/// Checks that this MIME is the whole of [`order_mail`], and does not name its bcc.
pub fn assert_is_order_mail(mime: &[u8]) {
    let expected = order_mail("");
    let mail = MessageParser::default().parse(mime).unwrap();
    let text = mail.body_text(0).unwrap().trim_end().replace("\r\n", "\n");
    assert_eq!(
        json!([mail.subject(), text, mail.body_html(0).unwrap().trim_end()]),
        json!([expected["subject"], expected["body"], expected["html"]])
    );
    let shown = mail.to().unwrap().iter().chain(mail.cc().unwrap().iter());
    assert_eq!(
        shown.map(|to| to.address().unwrap()).collect::<Vec<_>>(),
        ["ada@example.com", "zoe@example.com", "accounts@example.com"]
    );
    let files: Vec<_> =
        mail.attachments().map(|file| (file.content_id(), file.contents())).collect();
    assert_eq!(files, [(Some("logo"), LOGO), (None, PDF)]);
    assert!(!String::from_utf8_lossy(mime).contains("archive@"));
}

/// The command that runs one of the Python programs in `tests/programs`.
pub fn python_program(name: &str) -> String {
    format!("python '{}/tests/programs/{name}.py'", env!("CARGO_MANIFEST_DIR"))
}

impl Rig {
    /// Runs one of the programs in `tests/programs` to its end, and returns what it printed.
    pub async fn run_program(&self, command: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", command]).current_dir(self.path(""));
        let output = tokio::task::spawn_blocking(move || shell.output()).await.unwrap().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success(),
            "{command}: {stdout}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        stdout.into()
    }

    /// A rig whose vendor `acme` is this real mail server, with these lines in its table. The rig
    /// trusts the server's certificate.
    pub async fn for_smtp(server: &Server, settings: &str) -> Self {
        let mut rig = Self::new(VendorOffers::Nothing).await;
        rig.trust(server);
        rig.unset("vendors.acme").set(&format!(
            "[vendors.acme]\nkind = 'smtp'\nhost = 'localhost'\nport = {}\nfrom = 'Shop <shop@shop.example>'
             settle = '100ms'\nbreaker.failures = 1000\nretry.delays = ['1h']",
            server.port()
        ));
        rig.set(&format!("[vendors.acme]\n{settings}"));
        rig
    }
}

pub struct Mailpit {
    pub server: Server,
}

impl Mailpit {
    pub async fn start(flags: &str) -> Self {
        Self { server: Server::dedicated(ServerKind::Mailpit, flags).await }
    }

    /// Starts a Postfix that relays to this Mailpit, with these lines in its `main.cf`.
    pub async fn postfix_in_front(&self, config: &str) -> Server {
        let config = format!("relayhost = [127.0.0.1]:{}\n{config}\n", self.server.port());
        Server::dedicated(ServerKind::Postfix, &config).await
    }

    /// The body of the answer to a request below `/api/v1/`.
    pub async fn get(&self, path: &str) -> Vec<u8> {
        let url = fs::read_to_string(self.server.folder.join("api-url")).unwrap();
        let response = client().get(format!("{}/api/v1/{path}", url.trim())).send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap().into()
    }

    pub async fn get_json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.get(path).await).unwrap()
    }

    /// A summary of each message that has arrived, newest first.
    pub async fn messages(&self) -> Vec<Value> {
        self.get_json("messages?limit=10000").await["messages"].as_array().unwrap().clone()
    }

    pub async fn wait_for_messages(&self, count: usize) -> Vec<Value> {
        wait_for_some(&format!("Mailpit has {count} messages"), async || {
            Some(self.messages().await).filter(|messages| messages.len() >= count)
        })
        .await
    }
}
