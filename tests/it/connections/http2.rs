//! Vendors that offer HTTP/2. Its stream limits and GOAWAY frames must not put a call in doubt.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::TcpStream,
    sync::{Mutex, watch},
};
use tokio_rustls::server::TlsStream;

use super::{
    fake_vendors::*,
    helpers::{nginx, rig_for},
};
use crate::rig::*;

/// Waits until `count` notifications are SENT, and fails as soon as any is UNKNOWN.
async fn wait_until_all_sent(gateway: &Gateway, count: usize) {
    wait_until("every notification has an outcome", async || {
        let states = &gateway.fetch("/v1/stats").await["states"];
        assert_eq!(states["UNKNOWN"], 0, "{states}");
        states["SENT"] == count
    })
    .await;
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn ten_thousand_messages_through_stock_nginx_are_each_received_once_and_none_is_unknown() {
    let vendor = FastVendor::answering_after(Duration::ZERO);
    let nginx = nginx(&vendor.url, "").await;
    let mut rig = rig_for(&with_latency(&nginx.tls_url(), Duration::from_millis(15))).await;
    rig.trust(&nginx);
    rig.enqueue(10_000).await;

    let gateway = rig.serve().await;

    // Wait in steps, each with its own time limit, so that a busy machine does not look like a
    // hang.
    for sent in (1000..10_000).step_by(1000) {
        wait_until("more are sent", async || gateway.count("SENT").await >= sent).await;
    }
    wait_until_all_sent(&gateway, 10_000).await;
    assert_eq!(vendor.recipients(), ids(10_000));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn calls_beyond_a_vendors_stream_limit_do_not_time_out_in_a_queue() {
    let vendor = FastVendor::answering_after(Duration::from_secs(2));
    let nginx = nginx(&vendor.url, "http2_max_concurrent_streams 32;").await;
    let mut rig = rig_for(&nginx.tls_url()).await;
    rig.trust(&nginx);
    let gateway = rig.set("vendors.acme = { concurrency = 192, timeout = '9s' }").serve().await;

    gateway.submit_batch(ids(384).iter().map(|id| notification(id))).await;

    wait_until_all_sent(&gateway, 384).await;
    assert_eq!(vendor.recipients(), ids(384));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_vendor_that_allows_no_streams_for_a_while_gets_one_message() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let vendor = RawVendor::open();
    let tls = trusted_tls_acceptor(&mut rig, &["h2", "http/1.1"]);
    rig.set(&format!(
        "[vendors.acme]
        timeout = '1s'
        send.url = '{}/send'
        lookup = {{ settle = '1500ms', settle_unwitnessed = '1500ms' }}",
        vendor.tls_url()
    ));
    let (stream_limit, limit_receiver) = watch::channel(100);
    let mock = rig.mock.url().replace("http://", "");
    tokio::spawn(async move {
        loop {
            let accepting = tls.accept(vendor.accept().await);
            let mock = mock.clone();
            let limit = limit_receiver.clone();
            tokio::spawn(async move { relay(accepting.await?, &mock, limit).await });
        }
    });
    let gateway = rig.serve().await;
    gateway.send("before", "before").await;
    gateway.wait_for("before", "SENT").await;

    stream_limit.send_replace(0);
    gateway.send("n", TO).await;
    gateway
        .wait_for_record("n", "is sent, or has a second call", |record| {
            let calls = state_history(record).into_iter().filter(|state| *state == "SENDING");
            record["state"] == "SENT" || calls.count() > 1
        })
        .await;
    stream_limit.send_replace(100);

    gateway.wait_for("n", "SENT").await;
    gateway.send("after", "after").await;
    gateway.wait_for("after", "SENT").await;
    assert_eq!(rig.recipients(), [TO, "after", "before"]);
}

/// The type of an HTTP/2 SETTINGS frame, and the flag that marks its acknowledgement.
const SETTINGS: u8 = 4;
const ACK: u8 = 1;

/// Forwards a connection to the mock, which speaks HTTP/1.1 and HTTP/2. On HTTP/2, it also
/// announces each change of the stream limit, which neither nginx nor hyper can do on an open
/// connection.
async fn relay(
    mut client: TlsStream<TcpStream>,
    mock: &str,
    mut limit: watch::Receiver<u32>,
) -> io::Result<()> {
    let mut mock = TcpStream::connect(mock).await?;
    if client.get_ref().1.alpn_protocol() != Some(b"h2") {
        return copy_bidirectional(&mut client, &mut mock).await.map(drop);
    }
    let (mut from_client, to_client) = tokio::io::split(client);
    let (mut from_mock, mut to_mock) = mock.split();
    let to_client = Mutex::new(to_client);
    let up = async {
        let mut preface = [0; 24];
        from_client.read_exact(&mut preface).await?;
        to_mock.write_all(&preface).await?;
        let mut acks = 0;
        loop {
            let frame = read_frame(&mut from_client).await?;
            let is_ack = frame[3..5] == [SETTINGS, ACK];
            acks += usize::from(is_ack);
            // Only the first acknowledgement is for the mock's settings. The rest are for the
            // relay's.
            if !is_ack || acks == 1 {
                to_mock.write_all(&frame).await?;
            }
        }
    };
    let down = async {
        loop {
            let frame = read_frame(&mut from_mock).await?;
            to_client.lock().await.write_all(&frame).await?;
        }
    };
    let announce = async {
        while limit.changed().await.is_ok() {
            let max_concurrent_streams = [0, 0, 6, SETTINGS, 0, 0, 0, 0, 0, 0, 3];
            let frame = [&max_concurrent_streams[..], &limit.borrow().to_be_bytes()].concat();
            to_client.lock().await.write_all(&frame).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = up => ended,
        ended = down => ended,
        ended = announce => ended,
    }
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 9];
    stream.read_exact(&mut frame).await?;
    let length = u32::from_be_bytes([0, frame[0], frame[1], frame[2]]);
    frame.resize(9 + length as usize, 0);
    stream.read_exact(&mut frame[9..]).await?;
    Ok(frame)
}
