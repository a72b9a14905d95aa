//! A client for the SMTP listener. It writes exactly the bytes that a test gives it.

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{fixture::Rig, gateway::Gateway, wait::wait_for_some};

impl Rig {
    /// Adds the listener `mail` on a free port, and starts a gateway.
    pub async fn serve_smtp(&mut self, settings: &str) -> Gateway {
        self.set("sources.mail = { kind = 'smtp', listen = '127.0.0.1:0' }");
        self.set(&format!("[sources.mail]\n{settings}")).serve().await
    }
}

impl Gateway {
    pub async fn smtp_port(&self, source: &str) -> u16 {
        let line = wait_for_some("it takes mail", async || {
            self.logged(&format!("`{source}` takes mail")).pop()
        })
        .await;
        line["address"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Connects to the listener `mail`, and says EHLO.
    pub async fn smtp(&self) -> SmtpClient {
        let mut client = SmtpClient::connect(self.smtp_port("mail").await).await;
        assert!(client.reply().await.starts_with("220 "));
        client.say("EHLO app").await;
        client
    }
}

pub struct SmtpClient(BufReader<TcpStream>);

impl SmtpClient {
    pub async fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Every line of the next reply. It is empty once the server has closed the connection.
    pub async fn reply(&mut self) -> String {
        let mut reply = String::new();
        loop {
            let start = reply.len();
            if self.0.read_line(&mut reply).await.unwrap_or(0) == 0
                || reply.as_bytes()[start + 3] == b' '
            {
                return reply.trim_end().into();
            }
        }
    }

    pub async fn say(&mut self, command: &str) -> String {
        self.write(format!("{command}\r\n")).await;
        self.reply().await
    }

    pub async fn log_in(&mut self, user: &str, password: &str) -> String {
        self.say(&format!("AUTH PLAIN {}", BASE64_STANDARD.encode(format!("\0{user}\0{password}"))))
            .await
    }

    /// Pipelines the envelope, up to the reply to DATA.
    pub async fn begin(&mut self, recipients: &[impl AsRef<str>]) {
        let rcpt: String =
            recipients.iter().map(|to| format!("RCPT TO:<{}>\r\n", to.as_ref())).collect();
        self.write(format!("MAIL FROM:<bounces@shop.example>\r\n{rcpt}DATA\r\n")).await;
        for _ in 0..=recipients.len() {
            assert_eq!(self.reply().await[..4], *"250 ");
        }
        assert_eq!(self.reply().await[..4], *"354 ");
    }

    /// Sends a mail whose lines end in LF, and returns the reply to its final dot.
    pub async fn send(&mut self, recipients: &[impl AsRef<str>], mail: &str) -> String {
        self.begin(recipients).await;
        self.say(&format!("{}\r\n.", mail.replace('\n', "\r\n"))).await
    }
}
