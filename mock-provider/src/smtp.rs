//! An SMTP server in front of the mock. At the final dot it posts the message to the mock's HTTP
//! port, and gives the answer as its reply. So SMTP meets the same scripts and faults as any API.

use std::{io, net::SocketAddr, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::{dialects::smtp, wire};

const MESSAGE_LIMIT: u64 = 32 << 20;
const LINE_LIMIT: u64 = 4096;

/// Listens for HTTP at `address`, and for SMTP on the next port.
pub(crate) fn listen_beside(address: SocketAddr) -> io::Result<(TcpListener, TcpListener)> {
    let mut tries = if address.port() == 0 { 100 } else { 1 };
    loop {
        let http = wire::listen(address)?;
        let next_port = http.local_addr()?.port().saturating_add(1);
        tries -= 1;
        match wire::listen((address.ip(), next_port).into()) {
            Err(_) if tries > 0 => {}
            smtp => return Ok((http, smtp?)),
        }
    }
}

pub(crate) async fn serve(listener: TcpListener, client: reqwest::Client, mock: SocketAddr) {
    let mut sessions = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(sessions.spawn(converse(stream, client.clone(), mock))),
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while sessions.try_join_next().is_some() {}
    }
}

async fn converse(stream: TcpStream, client: reqwest::Client, mock: SocketAddr) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    let mut is_authenticated = false;
    let mut envelope: Vec<(&str, String)> = Vec::new();
    let mut reply = "220 mock ESMTP".to_owned();
    loop {
        stream.write_all(format!("{reply}\r\n").as_bytes()).await?;
        let mut line = String::new();
        if (&mut stream).take(LINE_LIMIT).read_line(&mut line).await? == 0 {
            return Ok(());
        }
        let line = line.trim_end();
        let address = line.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let verb = line.split(' ').next().unwrap_or_default().to_ascii_uppercase();
        reply = match verb.as_str() {
            "EHLO" => format!(
                "250-mock\r\n250-SIZE {MESSAGE_LIMIT}\r\n250-PIPELINING\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 AUTH PLAIN"
            ),
            "AUTH" => {
                let expected = STANDARD.encode(format!("\0{}\0{}", smtp::USERNAME, smtp::PASSWORD));
                is_authenticated = line.strip_prefix("AUTH PLAIN ") == Some(&expected);
                if is_authenticated { "235 2.7.0 Welcome" } else { "535 5.7.8 Bad credentials" }
                    .into()
            }
            "MAIL" if !is_authenticated => "530 5.7.0 Authentication required".into(),
            "MAIL" => {
                envelope = vec![("from", address)];
                "250 2.1.0 Ok".into()
            }
            "RCPT" if !envelope.is_empty() => {
                envelope.push(("to", address));
                "250 2.1.5 Ok".into()
            }
            "DATA" if envelope.len() > 1 => {
                stream.write_all(b"354 Go ahead\r\n").await?;
                let data = read_data(&mut stream).await?;
                let query = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(envelope.drain(..))
                    .finish();
                let post = client.post(format!("http://{mock}/smtp?{query}")).body(data).send();
                let answer = async { post.await.ok()?.text().await.ok() };
                let answer = tokio::select! {
                    answer = answer => answer,
                    _ = stream.read_u8() => None,
                };
                let Some(reply) = answer.as_deref().and_then(smtp::reply_for) else {
                    return Ok(());
                };
                reply
            }
            "RSET" => {
                envelope.clear();
                "250 2.0.0 Ok".into()
            }
            "QUIT" => return stream.write_all(b"221 2.0.0 Bye\r\n").await,
            _ => "503 5.5.1 Not now".into(),
        };
    }
}

/// Reads up to the final dot. A message that is cut off before it is an error, and is not sent.
async fn read_data(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut limited = stream.take(MESSAGE_LIMIT);
    let mut data = Vec::new();
    loop {
        let mut line = Vec::new();
        if limited.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if line == b".\r\n" {
            return Ok(data);
        }
        data.extend(line.strip_prefix(b".").unwrap_or(&line));
    }
}
