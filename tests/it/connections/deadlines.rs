//! Once a call is over, no more of its request reaches the vendor. A call that wrote nothing causes
//! no doubt.

use tokio::net::TcpStream;

use super::{fake_vendors::*, helpers::rig_for};
use crate::rig::*;

/// A body of this size fits in the gateway's socket buffer, but not in the vendor's.
const FITS_IN_THE_KERNEL: usize = 30_000;
const LARGE: usize = 4 << 20;
/// Eight times what the gateway lets the kernel hold. A debug build on a busy machine can prepare
/// this within a short `timeout`, which it cannot always do for `LARGE`.
const EXCEEDS_THE_KERNEL: usize = 1 << 20;

async fn send_sized(gateway: &Gateway, length: usize) {
    gateway.accept(notification_with("n", json!({ "body": "x".repeat(length) }))).await;
}

/// Accepts a connection, and waits until a request has begun to arrive, without reading any of it.
async fn accept_unread(vendor: &RawVendor) -> TcpStream {
    let connection = vendor.accept().await;
    with_timeout("a request", connection.peek(&mut [0])).await.unwrap();
    connection
}

#[tokio::test]
async fn a_vendor_that_starts_reading_after_the_deadline_never_gets_the_whole_request() {
    for length in [FITS_IN_THE_KERNEL, EXCEEDS_THE_KERNEL] {
        let vendor = RawVendor::open();
        let mut rig = rig_for(&vendor.url()).await;
        let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
        send_sized(&gateway, length).await;
        let mut connection = accept_unread(&vendor).await;

        gateway.wait_for("n", "UNKNOWN").await;

        assert_eq!(read_request(&mut connection).await, None, "{length} bytes");
    }
}

#[tokio::test]
async fn the_kernel_sends_no_more_of_a_call_once_its_gateway_is_killed() {
    let vendor = RawVendor::open();
    let rig = rig_for(&vendor.url()).await;
    let gateway = rig.serve().await;
    send_sized(&gateway, FITS_IN_THE_KERNEL).await;
    let mut connection = accept_unread(&vendor).await;

    gateway.kill();

    assert_eq!(read_request(&mut connection).await, None);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gateway_that_is_frozen_past_the_deadline_sends_no_more_before_or_after_it_wakes() {
    for (length, is_woken) in [(FITS_IN_THE_KERNEL, false), (EXCEEDS_THE_KERNEL, true)] {
        let vendor = RawVendor::open();
        let mut rig = rig_for(&vendor.url()).await;
        let gateway = rig.set("vendors.acme.timeout = '2s'").serve().await;
        send_sized(&gateway, length).await;
        let mut connection = accept_unread(&vendor).await;

        gateway.process.signal("STOP");
        // This must be a sleep, because a frozen gateway gives no sign that its deadline has
        // passed.
        tokio::time::sleep(std::time::Duration::from_secs(4)).await;
        if is_woken {
            gateway.process.signal("CONT");
        }

        assert_eq!(read_request(&mut connection).await, None, "{length} bytes");
    }
}

#[tokio::test]
async fn the_rest_of_a_request_is_not_sent_after_an_early_reply() {
    for length in [FITS_IN_THE_KERNEL, LARGE] {
        let vendor = RawVendor::open();
        let rig = rig_for(&vendor.url()).await;
        let gateway = rig.serve().await;
        send_sized(&gateway, length).await;
        let mut connection = accept_unread(&vendor).await;

        write_reply(&mut connection, 504, "").await;

        gateway.wait_for("n", "UNKNOWN").await;
        assert_eq!(read_request(&mut connection).await, None, "{length} bytes");
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_refusal_is_read_even_if_the_vendor_resets_the_connection_during_the_upload() {
    for has_tls in [false, true] {
        let vendor = RawVendor::open();
        let mut rig = rig_for(&if has_tls { vendor.tls_url() } else { vendor.url() }).await;
        let tls = trusted_tls_acceptor(&mut rig, &[]);
        let gateway = rig.serve().await;
        send_sized(&gateway, LARGE).await;

        // Closing a socket that has unread bytes resets the connection, right after the reply.
        for status in [401, 401, 401, 413] {
            let mut connection = vendor.accept().await;
            connection.set_nodelay(true).unwrap();
            if has_tls {
                let mut connection = tls.accept(connection).await.unwrap();
                read_head(&mut connection).await.unwrap();
                write_reply(&mut connection, status, "").await;
            } else {
                read_head(&mut connection).await.unwrap();
                write_reply(&mut connection, status, "").await;
            }
        }

        let record = gateway.wait_for("n", "FAILED").await;
        assert!(!state_history(&record).contains(&"UNKNOWN"), "{record}");
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_gateway_that_is_frozen_while_it_connects_writes_nothing_late_and_has_no_doubt() {
    let vendor = RawVendor::open();
    let mut rig = rig_for(&vendor.tls_url()).await;
    let tls = trusted_tls_acceptor(&mut rig, &[]);
    let gateway = rig.set("vendors.acme.timeout = '2s'").serve().await;
    gateway.send("n", TO).await;
    let connection = accept_unread(&vendor).await;

    gateway.process.signal("STOP");
    let late = tokio::spawn(tls.accept(connection));
    // Sleep past the call's deadline, but not to the end of its lease.
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    gateway.process.signal("CONT");

    if let Ok(mut late) = with_timeout("the first connection", late).await.unwrap() {
        assert_eq!(read_head(&mut late).await, None);
    }
    loop {
        let Ok(mut connection) = tls.accept(vendor.accept().await).await else { continue };
        if read_request(&mut connection).await.is_some() {
            write_reply(&mut connection, 200, "").await;
            gateway.wait_for("n", "SENT").await;
            return;
        }
    }
}

#[tokio::test]
async fn a_handshake_that_never_ends_is_a_failed_connection_and_no_doubt() {
    let vendor = RawVendor::open();
    let mut rig = rig_for(&vendor.tls_url()).await;
    let gateway = rig.use_short_timeout().serve().await;

    gateway.send("n", TO).await;

    let record = gateway.wait_for("n", "connection_failed").await;
    assert!(!state_history(&record).contains(&"UNKNOWN"), "{record}");
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_vendor_whose_certificate_is_untrusted_or_for_another_host_gets_no_request() {
    for (host, is_trusted) in [("localhost", false), ("127.0.0.1", true)] {
        let vendor = RawVendor::open();
        let mut rig = rig_for(&format!("https://{host}:{}", vendor.port)).await;
        let tls = trusted_tls_acceptor(&mut rig, &[]);
        if !is_trusted {
            rig.env.clear();
        }
        let gateway = rig.set("vendors.acme.retry.delays = ['1h']").serve().await;

        gateway.send("n", TO).await;

        assert!(tls.accept(vendor.accept().await).await.is_err());
        gateway.wait_for("n", "connection_failed").await;
    }
}
