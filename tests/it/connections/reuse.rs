//! A connection is reused only while the vendor is sure to keep it open.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
};

use super::{
    fake_vendors::*,
    helpers::{nginx, rig_for, send_without_doubt},
};
use crate::rig::*;

/// nginx is 80 ms away, and closes a connection that has been idle for 1 s. So a request that
/// leaves between 840 and 1,000 ms after the last reply is still on its way when nginx closes the
/// connection.
async fn send_about_one_a_second(nginx_settings: &str, config: &str) {
    let vendor = FastVendor::answering_after(Duration::ZERO);
    let nginx = nginx(&vendor.url, nginx_settings).await;
    let mut rig = rig_for(&with_latency(&nginx.url(), Duration::from_millis(80))).await;
    let gateway = rig.set(config).serve().await;

    for (id, pause) in ids(6).iter().zip([0, 720, 780, 840, 900, 960]) {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        send_without_doubt(&gateway, id).await;
    }

    assert_eq!(vendor.recipients(), ids(6));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_vendor_that_announces_a_short_keep_alive_causes_no_doubt() {
    send_about_one_a_second("keepalive_timeout 1s 1s;", "").await;
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn idle_timeout_prevents_doubt_when_a_vendor_closes_idle_connections_without_warning() {
    send_about_one_a_second("keepalive_timeout 1s;", "vendors.acme.idle_timeout = '500ms'").await;
}

/// Sends four messages, one after another, to a vendor that adds these headers to its replies and
/// never closes a connection. Returns the number of the connection that each message came on.
async fn connections_used(idle_timeout: &str, headers: &'static str) -> Vec<usize> {
    let vendor = RawVendor::open();
    let mut rig = rig_for(&vendor.url()).await;
    let (used, mut record) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        for number in 1.. {
            let mut connection = vendor.accept().await;
            let used = used.clone();
            tokio::spawn(async move {
                while read_request(&mut connection).await.is_some() {
                    used.send(number).unwrap();
                    write_reply(&mut connection, 200, headers).await;
                }
            });
        }
    });
    let gateway = rig.set(&format!("vendors.acme.idle_timeout = '{idle_timeout}'")).serve().await;
    for id in ids(4) {
        send_without_doubt(&gateway, &id).await;
    }
    std::iter::from_fn(|| record.try_recv().ok()).collect()
}

#[tokio::test]
async fn a_connection_is_reused_as_far_as_the_config_and_the_vendor_allow() {
    for (idle_timeout, headers, connections) in [
        ("1h", "", [1, 1, 1, 1]),
        ("0s", "", [1, 2, 3, 4]),
        ("0s", "Keep-Alive: timeout=600\r\n", [1, 2, 3, 4]),
        ("1h", "Connection: close\r\n", [1, 2, 3, 4]),
        ("1h", "Keep-Alive: timeout=0\r\n", [1, 2, 3, 4]),
        ("1h", "Keep-Alive: Timeout = 600, MAX=\"2\"\r\n", [1, 1, 2, 2]),
        ("1h", "Keep-Alive: timeout=-1, max=99999999999999999999, soon\r\n", [1, 1, 1, 1]),
    ] {
        assert_eq!(connections_used(idle_timeout, headers).await, connections, "{headers}");
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_connection_that_the_vendor_is_closing_is_not_used_and_costs_no_call() {
    let vendor = RawVendor::open();
    let mut rig = rig_for(&vendor.tls_url()).await;
    let tls = trusted_tls_acceptor(&mut rig, &[]);
    let gateway = rig.set("vendors.acme.idle_timeout = '1h'").serve().await;
    let mut kept_open = Vec::new();

    for id in ["closed", "reset", "alert", "408", "last"] {
        let serve = async {
            let mut connection = tls.accept(vendor.accept().await).await.unwrap();
            connection.get_ref().0.set_nodelay(true).unwrap();
            read_request(&mut connection).await.unwrap();
            write_reply(&mut connection, 200, "").await;
            connection
        };
        let (record, mut connection) = tokio::join!(send_without_doubt(&gateway, id), serve);
        assert_eq!(state_history(&record), ["PENDING", "SENDING", "SENT"]);

        match id {
            "closed" => connection.shutdown().await.unwrap(),
            "reset" => connection.get_ref().0.set_zero_linger().unwrap(),
            "alert" => {
                connection.get_mut().1.send_close_notify();
                connection.flush().await.unwrap();
                kept_open.push(connection);
            }
            _ => {
                write_reply(&mut connection, 408, "").await;
                kept_open.push(connection);
            }
        }
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_not_reset() {
    let vendor = RawVendor::open();
    let mut rig = rig_for(&vendor.url()).await;
    let gateway = rig.set("vendors.acme.idle_timeout = '100ms'").serve().await;
    gateway.send("n", TO).await;
    let mut connection = vendor.accept().await;
    read_request(&mut connection).await.unwrap();

    write_reply(&mut connection, 200, "").await;

    assert_eq!(with_timeout("the close", connection.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn a_request_that_was_written_to_a_reused_connection_is_never_written_again() {
    let vendor = RawVendor::open();
    let mut rig = rig_for(&vendor.url()).await;
    let gateway = rig.set("vendors.acme.idle_timeout = '1h'").serve().await;
    gateway.send("first", "first").await;
    let mut connection = vendor.accept().await;
    read_request(&mut connection).await.unwrap();
    write_reply(&mut connection, 200, "").await;
    gateway.wait_for("first", "SENT").await;

    gateway.send("n", TO).await;
    read_request(&mut connection).await.unwrap();
    drop(connection);

    tokio::select! {
        biased;
        _ = vendor.accept() => panic!("the request was made again"),
        record = gateway.wait_for("n", "UNKNOWN") => {
            assert_contains(record.to_string(), &["the connection had been idle for"]);
        }
    }
}
