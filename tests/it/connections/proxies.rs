//! What is said to a proxy, and what to the vendor behind it.

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use super::{rig_for, stand_ins::*};
use crate::rig::*;

const CREDENTIALS: &str = "us%40er:p%3Ass@";
/// `us@er:p:ss`
const ENCODED: &str = "Basic dXNAZXI6cDpzcw==";

/// Plays the proxy, and then the vendor at the far end of its tunnel.
async fn tunnel(mut client: impl AsyncRead + AsyncWrite + Unpin, tls: &TlsAcceptor, port: u16) {
    let to_proxy = read_head(&mut client).await.unwrap();
    assert_has(to_proxy, &[&format!("CONNECT localhost:{port} HTTP/1.1\r\n"), ENCODED]);
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await.unwrap();

    let mut client = tls.accept(client).await.unwrap();
    let to_vendor = read_request(&mut client).await.unwrap();
    let host = format!("host: localhost:{port}\r\n");
    assert_has(&to_vendor, &["POST /send HTTP/1.1\r\n", &host, "user-agent: didsend/"]);
    assert!(!to_vendor.contains(ENCODED), "{to_vendor}");
    answer(&mut client, 200, "").await;
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_https_vendor_is_reached_through_either_kind_of_proxy_and_never_sees_its_password() {
    for scheme in ["http", "https"] {
        let (proxy, (_reserved, vendor)) = (Port::open(), dead_address());
        let mut rig = rig_for(&format!("https://localhost:{}", vendor.port())).await;
        let tls = tls_for(&mut rig, &[]);
        let url = format!("{scheme}://{CREDENTIALS}localhost:{}", proxy.number);
        let gateway = rig.set(&format!("vendors.acme.proxy = '{url}'")).serve().await;

        gateway.send("n", TO).await;

        let client = proxy.accept().await;
        client.set_nodelay(true).unwrap();
        if scheme == "https" {
            tunnel(tls.accept(client).await.unwrap(), &tls, vendor.port()).await;
        } else {
            tunnel(client, &tls, vendor.port()).await;
        }
        gateway.until("n", "SENT").await;
    }
}

#[tokio::test]
async fn a_proxy_gets_the_whole_url_of_a_plain_http_vendor_with_its_own_credentials() {
    let (proxy, (_reserved, vendor)) = (Port::open(), dead_address());
    let mut rig = rig_for(&format!("http://{vendor}")).await;
    let url = format!("http://{CREDENTIALS}127.0.0.1:{}", proxy.number);
    let gateway = rig.set(&format!("vendors.acme.proxy = '{url}'")).serve().await;

    gateway.send("n", TO).await;

    let head = read_request(&mut proxy.accept().await).await.unwrap();
    let line = format!("POST http://{vendor}/send HTTP/1.1\r\n");
    assert_has(head, &[&line, &format!("proxy-authorization: {ENCODED}\r\n")]);
}

#[tokio::test]
async fn a_proxy_that_refuses_the_tunnel_causes_no_doubt() {
    let (proxy, (_reserved, vendor)) = (Port::open(), dead_address());
    let mut rig = rig_for(&format!("https://{vendor}")).await;
    rig.set(&format!("vendors.acme = {{ proxy = '{}', retry.delays = ['1h'] }}", proxy.url()));
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    let mut client = proxy.accept().await;
    read_head(&mut client).await.unwrap();

    answer(&mut client, 502, "").await;

    gateway.until("n", "connection_failed").await;
}

#[tokio::test]
async fn credentials_in_a_webhooks_url_are_sent_as_basic_authentication() {
    let port = Port::open();
    let mut rig = Rig::new(Offers::Neither).await;
    let url = format!("http://{CREDENTIALS}127.0.0.1:{}/alerts?team=1#part", port.number);
    rig.set(&format!(
        "alerts = {{ webhook = '{url}', unknown_older_than = '0s', interval = '20ms' }}"
    ));

    let _gateway = rig.in_doubt([lose_reply()]).await;

    let head = read_request(&mut port.accept().await).await.unwrap();
    let host = format!("host: 127.0.0.1:{}\r\n", port.number);
    let authorization = format!("\nauthorization: {ENCODED}\r\n");
    assert_has(head, &["POST /alerts?team=1 HTTP/1.1\r\n", &host, &authorization]);
}
