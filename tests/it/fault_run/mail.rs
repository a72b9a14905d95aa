//! The mail of a fault run. It comes in through the gateways' SMTP listeners and goes out to
//! Postfix, both over TLS.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, pem::PemObject},
    },
};

use super::{plan::API_KEYS, service::Service};
use crate::rig::*;

const LARGE_MAIL_BYTES: usize = 3 << 20;

pub fn is_mail(number: usize) -> bool {
    number.is_multiple_of(20)
}

fn is_large(number: usize) -> bool {
    number.is_multiple_of(4000)
}

pub fn config(postfix_port: u16) -> String {
    format!(
        "[sources.listener]
         kind = 'smtp'
         listen = '127.0.0.1:0'
         tls = 'implicit'
         cert_file = 'server.pem'
         key_file = 'server.key'
         [vendors.postfix]
         kind = 'smtp'
         host = 'localhost'
         port = {postfix_port}
         from = 'shop@shop.example'
         timeout = '10s'
         reply_timeout = '5s'
         settle = '9s'
         retry = {{ attempts = 100, delays = ['200ms', '1s'] }}
         breaker = {{ failures = 8, longest_probe = '2s' }}"
    )
}

/// Sends each mail until a gateway answers 250, and moves to the next gateway after any failure.
pub async fn produce(rig: &Rig, gateways: &[Service<'_>], mut numbers: &[usize]) {
    let mut gateways = gateways.iter().cycle().skip(numbers.first().map_or(0, |first| first % 3));
    while !numbers.is_empty() {
        let before = numbers.len();
        wait_until("a gateway takes a mail", async || {
            send_until_a_failure(rig, gateways.next().unwrap(), &mut numbers).await;
            numbers.len() < before
        })
        .await;
    }
}

/// Removes from `numbers` each mail that the gateway says it has stored.
async fn send_until_a_failure(
    rig: &Rig,
    gateway: &Service<'_>,
    numbers: &mut &[usize],
) -> Option<()> {
    let mut session = in_time(Session::open(rig, gateway)).await?;
    while let [number, rest @ ..] = *numbers {
        in_time(session.send(*number)).await?;
        *numbers = rest;
    }
    Some(())
}

async fn in_time<T>(step: impl Future<Output = Option<T>>) -> Option<T> {
    tokio::time::timeout(Duration::from_secs(20), step).await.ok()?
}

struct Session(BufReader<TlsStream<TcpStream>>);

impl Session {
    async fn open(rig: &Rig, gateway: &Service<'_>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(rig.path("server.pem")).unwrap()).unwrap();
        let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let socket = TcpStream::connect(gateway.logged_address("takes mail")?).await.ok()?;
        socket.set_nodelay(true).ok()?;
        let name = "127.0.0.1".try_into().unwrap();
        let stream = TlsConnector::from(Arc::new(tls)).connect(name, socket).await.ok()?;
        let mut session = Self(BufReader::new(stream));
        session.expect("220").await?;
        session.say("EHLO app", "250").await?;
        let login = BASE64_STANDARD.encode(format!("\0support\0{}", API_KEYS[2]));
        session.say(&format!("AUTH PLAIN {login}"), "235").await?;
        Some(session)
    }

    async fn send(&mut self, number: usize) -> Option<()> {
        let to = format!("n{number}@example.com");
        let line = format!("{}\r\n", "x".repeat(62));
        let text = line.repeat(if is_large(number) { LARGE_MAIL_BYTES / line.len() } else { 10 });
        self.say("MAIL FROM:<shop@shop.example>", "250").await?;
        self.say(&format!("RCPT TO:<{to}>"), "250").await?;
        self.say("DATA", "354").await?;
        let mail = format!(
            "X-Didsend-Id: n{number}\r\nX-Didsend-Route: postfix\r\nFrom: shop@shop.example\r\n\
             To: {to}\r\nSubject: Hello\r\n\r\n{text}."
        );
        self.say(&mail, "250").await
    }

    async fn say(&mut self, text: &str, code: &str) -> Option<()> {
        self.0.write_all(format!("{text}\r\n").as_bytes()).await.ok()?;
        self.0.flush().await.ok()?;
        self.expect(code).await
    }

    async fn expect(&mut self, code: &str) -> Option<()> {
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).await.ok()?;
            assert!(!line.starts_with('5'), "a good mail was refused for good: {line}");
            if line.get(3..4)? == " " {
                return line.starts_with(code).then_some(());
            }
        }
    }
}

/// Settles the mail in doubt from Postfix's log, as an operator would. Returns how often that log
/// says that each notification was delivered.
pub async fn settle_from_log(rig: &Rig, postfix: &Server, sent: usize) -> HashMap<String, usize> {
    let log = wait_for_some("Postfix has emptied its queue", async || {
        let log = postfix.log();
        let removed = log.matches(": removed").count();
        (removed >= sent && removed == log.matches("(queue active)").count()).then_some(log)
    })
    .await;
    rig.write("mail.log", &log);
    rig.run_json("statement postfix mail.log --apply").await;

    let mut deliveries = HashMap::new();
    for line in log.lines().filter(|line| line.contains("status=sent")) {
        let id = line.split_once("to=<").unwrap().1.split_once('@').unwrap().0;
        *deliveries.entry(id.into()).or_default() += 1;
    }
    deliveries
}
