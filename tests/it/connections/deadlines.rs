//! Once a call is over, no more of it reaches the vendor. A call that wrote nothing is no doubt.

use tokio::net::TcpStream;

use super::{rig_for, stand_ins::*};
use crate::rig::*;

/// The sender's kernel takes all of this at once, and the vendor's takes only the start.
const FITS_IN_THE_KERNEL: usize = 30_000;
const LARGE: usize = 4 << 20;

async fn send_sized(gateway: &Gateway, length: usize) {
    gateway.accept(note_with("n", json!({ "body": "x".repeat(length) }))).await;
}

/// Accepts a connection, and waits until a request has begun to arrive. It reads none of it.
async fn accept_unread(port: &Port) -> TcpStream {
    let connection = port.accept().await;
    in_time("a request", connection.peek(&mut [0])).await.unwrap();
    connection
}

#[tokio::test]
async fn a_vendor_that_starts_reading_after_the_deadline_never_gets_the_whole_request() {
    for length in [FITS_IN_THE_KERNEL, LARGE] {
        let port = Port::open();
        let mut rig = rig_for(&port.url()).await;
        let gateway = rig.set("vendors.acme.timeout = '3s'").serve().await;
        send_sized(&gateway, length).await;
        let mut connection = accept_unread(&port).await;

        gateway.until("n", "UNKNOWN").await;

        assert_eq!(read_request(&mut connection).await, None, "{length} bytes");
    }
}

#[tokio::test]
async fn the_kernel_sends_no_more_of_a_call_once_its_gateway_is_killed() {
    let port = Port::open();
    let rig = rig_for(&port.url()).await;
    let gateway = rig.serve().await;
    send_sized(&gateway, FITS_IN_THE_KERNEL).await;
    let mut connection = accept_unread(&port).await;

    gateway.kill();

    assert_eq!(read_request(&mut connection).await, None);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gateway_that_is_frozen_past_the_deadline_sends_no_more_before_or_after_it_wakes() {
    for (length, is_woken) in [(FITS_IN_THE_KERNEL, false), (LARGE, true)] {
        let port = Port::open();
        let mut rig = rig_for(&port.url()).await;
        let gateway = rig.set("vendors.acme.timeout = '2s'").serve().await;
        send_sized(&gateway, length).await;
        let mut connection = accept_unread(&port).await;

        gateway.process.signal("STOP");
        // Nothing shows from outside that a frozen gateway's deadline has passed.
        tokio::time::sleep(std::time::Duration::from_secs(4)).await;
        if is_woken {
            gateway.process.signal("CONT");
        }

        assert_eq!(read_request(&mut connection).await, None, "{length} bytes");
    }
}

#[tokio::test]
async fn the_rest_of_a_request_does_not_follow_an_early_answer() {
    for length in [FITS_IN_THE_KERNEL, LARGE] {
        let port = Port::open();
        let rig = rig_for(&port.url()).await;
        let gateway = rig.serve().await;
        send_sized(&gateway, length).await;
        let mut connection = accept_unread(&port).await;

        answer(&mut connection, 504, "").await;

        gateway.until("n", "UNKNOWN").await;
        assert_eq!(read_request(&mut connection).await, None, "{length} bytes");
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_vendor_that_refuses_an_upload_and_hangs_up_at_once_is_heard() {
    for has_tls in [false, true] {
        let port = Port::open();
        let mut rig = rig_for(&if has_tls { port.tls_url() } else { port.url() }).await;
        let tls = tls_for(&mut rig, &[]);
        let gateway = rig.serve().await;
        send_sized(&gateway, LARGE).await;

        // Closing with bytes unread resets the connection, right behind the answer.
        for status in [401, 401, 401, 413] {
            let mut connection = port.accept().await;
            connection.set_nodelay(true).unwrap();
            if has_tls {
                let mut connection = tls.accept(connection).await.unwrap();
                read_head(&mut connection).await.unwrap();
                answer(&mut connection, status, "").await;
            } else {
                read_head(&mut connection).await.unwrap();
                answer(&mut connection, status, "").await;
            }
        }

        let record = gateway.until("n", "FAILED").await;
        assert!(!states(&record).contains(&"UNKNOWN"), "{record}");
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_gateway_that_is_frozen_while_it_connects_writes_nothing_late_and_has_no_doubt() {
    let port = Port::open();
    let mut rig = rig_for(&port.tls_url()).await;
    let tls = tls_for(&mut rig, &[]);
    let gateway = rig.set("vendors.acme.timeout = '2s'").serve().await;
    gateway.send("n", TO).await;
    let connection = accept_unread(&port).await;

    gateway.process.signal("STOP");
    let late = tokio::spawn(tls.accept(connection));
    // Past the call's deadline, and short of the end of its lease.
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    gateway.process.signal("CONT");

    if let Ok(mut late) = in_time("the first connection", late).await.unwrap() {
        assert_eq!(read_head(&mut late).await, None);
    }
    loop {
        let Ok(mut connection) = tls.accept(port.accept().await).await else { continue };
        if read_request(&mut connection).await.is_some() {
            answer(&mut connection, 200, "").await;
            gateway.until("n", "SENT").await;
            return;
        }
    }
}

#[tokio::test]
async fn a_handshake_that_never_ends_is_a_failed_connection_and_no_doubt() {
    let port = Port::open();
    let mut rig = rig_for(&port.tls_url()).await;
    let gateway = rig.impatient().serve().await;

    gateway.send("n", TO).await;

    let record = gateway.until("n", "connection_failed").await;
    assert!(!states(&record).contains(&"UNKNOWN"), "{record}");
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_vendor_whose_certificate_is_not_trusted_or_not_its_own_gets_no_request() {
    for (host, is_trusted) in [("localhost", false), ("127.0.0.1", true)] {
        let port = Port::open();
        let mut rig = rig_for(&format!("https://{host}:{}", port.number)).await;
        let tls = tls_for(&mut rig, &[]);
        if !is_trusted {
            rig.env.clear();
        }
        let gateway = rig.set("vendors.acme.retry.delays = ['1h']").serve().await;

        gateway.send("n", TO).await;

        assert!(tls.accept(port.accept().await).await.is_err());
        gateway.until("n", "connection_failed").await;
    }
}
