//! Two small fake vendors for the connection tests, and functions that speak raw HTTP/1.1.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Json, Router, routing::post};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::rig::*;

/// A vendor that accepts every message, and is much faster than the mock.
pub struct FastVendor {
    pub url: String,
    recipients: Arc<Mutex<Vec<String>>>,
}

impl FastVendor {
    pub fn answering_after(latency: Duration) -> Self {
        let recipients = Arc::<Mutex<Vec<String>>>::default();
        let record = recipients.clone();
        let accept = async move |Json(message): Json<Value>| {
            record.lock().unwrap().push(message["to"].as_str().unwrap().into());
            tokio::time::sleep(latency).await;
            Json(json!({ "id": message["reference"] }))
        };
        let listener = listen(TcpSocket::new_v4().unwrap());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().route("/send", post(accept));
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, recipients }
    }

    /// The recipient of each message, sorted. A duplicate appears twice.
    pub fn recipients(&self) -> Vec<String> {
        let mut recipients = self.recipients.lock().unwrap().clone();
        recipients.sort();
        recipients
    }
}

/// A listening socket on which the test itself plays the vendor, one connection at a time.
pub struct RawVendor {
    pub port: u16,
    listener: TcpListener,
}

impl RawVendor {
    /// The receive buffer is tiny, so bytes that the test has not read stay in the sender's kernel.
    pub fn open() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let listener = listen(socket);
        Self { port: listener.local_addr().unwrap().port(), listener }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn tls_url(&self) -> String {
        format!("https://localhost:{}", self.port)
    }

    pub async fn accept(&self) -> TcpStream {
        with_timeout("a connection", self.listener.accept()).await.unwrap().0
    }
}

/// The time limit only turns a hang into a failure.
pub async fn with_timeout<T>(what: &str, event: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(Duration::from_secs(90), event).await;
    result.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Makes a TLS acceptor for `localhost`, and has the rig trust it. It borrows the certificate of
/// the shared PostgreSQL server.
pub fn trusted_tls_acceptor(rig: &mut Rig, protocols: &[&str]) -> TlsAcceptor {
    let server = Server::shared(ServerKind::Postgres);
    rig.trust(&server);
    let certificate = CertificateDer::from_pem_file(server.folder.join("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(server.folder.join("server.key")).unwrap();
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let mut config = builder.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Arc::new(config).into()
}

/// Reads the request line and the headers, and no more. Returns `None` if the connection ends
/// first.
pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(with_timeout("a request", stream.read_u8()).await.ok()?);
    }
    Some(String::from_utf8(head).unwrap())
}

/// Reads a whole request, and returns its head. Returns `None` if the connection ends first.
pub async fn read_request(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let head = read_head(stream).await?;
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    with_timeout("a body", stream.read_exact(&mut body)).await.ok()?;
    Some(head)
}

/// Writes a reply with a new message ID. Each line in `headers` must end in CRLF.
pub async fn write_reply(stream: &mut (impl AsyncWrite + Unpin), status: u16, headers: &str) {
    let body = json!({ "id": unique("message") }).to_string();
    let length = body.len();
    let reply = format!("HTTP/1.1 {status} -\r\n{headers}content-length: {length}\r\n\r\n{body}");
    stream.write_all(reply.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
}
