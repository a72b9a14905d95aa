//! What didsend sends to a proxy, and what it sends to the vendor behind that proxy.

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use super::{fake_vendors::*, helpers::rig_for};
use crate::rig::*;

const CREDENTIALS: &str = "us%40er:p%3Ass@";
/// The Basic authentication header for the user `us@er` and the password `p:ss`.
const ENCODED: &str = "Basic dXNAZXI6cDpzcw==";

/// Plays the proxy, and then the vendor at the other end of the tunnel.
async fn tunnel(mut client: impl AsyncRead + AsyncWrite + Unpin, tls: &TlsAcceptor, port: u16) {
    let to_proxy = read_head(&mut client).await.unwrap();
    assert_contains(to_proxy, &[&format!("CONNECT localhost:{port} HTTP/1.1\r\n"), ENCODED]);
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await.unwrap();

    let mut client = tls.accept(client).await.unwrap();
    let to_vendor = read_request(&mut client).await.unwrap();
    let host = format!("host: localhost:{port}\r\n");
    assert_contains(&to_vendor, &["POST /send HTTP/1.1\r\n", &host, "user-agent: didsend/"]);
    assert!(!to_vendor.contains(ENCODED), "{to_vendor}");
    write_reply(&mut client, 200, "").await;
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn an_https_vendor_is_reached_through_either_kind_of_proxy_and_never_sees_the_proxys_password()
 {
    for scheme in ["http", "https"] {
        let proxy = RawVendor::open();
        let (_reserved, vendor) = dead_address();
        let mut rig = rig_for(&format!("https://localhost:{}", vendor.port())).await;
        let tls = trusted_tls_acceptor(&mut rig, &[]);
        let url = format!("{scheme}://{CREDENTIALS}localhost:{}", proxy.port);
        let gateway = rig.set(&format!("vendors.acme.proxy = '{url}'")).serve().await;

        gateway.send("n", TO).await;

        let client = proxy.accept().await;
        client.set_nodelay(true).unwrap();
        if scheme == "https" {
            tunnel(tls.accept(client).await.unwrap(), &tls, vendor.port()).await;
        } else {
            tunnel(client, &tls, vendor.port()).await;
        }
        gateway.wait_for("n", "SENT").await;
    }
}

#[tokio::test]
async fn a_proxy_gets_the_whole_url_of_a_plain_http_vendor_with_its_own_credentials() {
    let proxy = RawVendor::open();
    let (_reserved, vendor) = dead_address();
    let mut rig = rig_for(&format!("http://{vendor}")).await;
    let url = format!("http://{CREDENTIALS}127.0.0.1:{}", proxy.port);
    let gateway = rig.set(&format!("vendors.acme.proxy = '{url}'")).serve().await;

    gateway.send("n", TO).await;

    let head = read_request(&mut proxy.accept().await).await.unwrap();
    let line = format!("POST http://{vendor}/send HTTP/1.1\r\n");
    assert_contains(head, &[&line, &format!("proxy-authorization: {ENCODED}\r\n")]);
}

#[tokio::test]
async fn a_proxy_that_refuses_the_tunnel_causes_no_doubt() {
    let proxy = RawVendor::open();
    let (_reserved, vendor) = dead_address();
    let mut rig = rig_for(&format!("https://{vendor}")).await;
    rig.set(&format!("vendors.acme = {{ proxy = '{}', retry.delays = ['1h'] }}", proxy.url()));
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    let mut client = proxy.accept().await;
    read_head(&mut client).await.unwrap();

    write_reply(&mut client, 502, "").await;

    gateway.wait_for("n", "connection_failed").await;
}

#[tokio::test]
async fn credentials_in_a_webhooks_url_are_sent_as_basic_authentication() {
    let server = RawVendor::open();
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let url = format!("http://{CREDENTIALS}127.0.0.1:{}/alerts?team=1#part", server.port);
    rig.set(&format!(
        "alerts = {{ webhook = '{url}', unknown_older_than = '0s', interval = '20ms' }}"
    ));

    let _gateway = rig.serve_with_unknown([lose_reply()]).await;

    let head = read_request(&mut server.accept().await).await.unwrap();
    let host = format!("host: 127.0.0.1:{}\r\n", server.port);
    let authorization = format!("\nauthorization: {ENCODED}\r\n");
    assert_contains(head, &["POST /alerts?team=1 HTTP/1.1\r\n", &host, &authorization]);
}
