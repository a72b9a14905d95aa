//! Large messages delay neither each other nor short messages.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, extract::RawQuery, routing::post};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep_until};

use crate::rig::*;

const MIB: usize = 1 << 20;

/// Points `acme` at a vendor whose connections share one link of 8 MiB a second. Returns the
/// recipient of each request that the vendor has read in full.
async fn use_vendor_behind_slow_link(rig: &mut Rig) -> Arc<Mutex<Vec<String>>> {
    let received = Arc::new(Mutex::new(Vec::new()));
    let free_at = Arc::new(Mutex::new(Instant::now()));
    let record = received.clone();
    let receive = async move |RawQuery(to): RawQuery, body: Body| {
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let Ok(chunk) = chunk else { return "" };
            let passed_at = {
                let mut free_at = free_at.lock().unwrap();
                let transfer_time = Duration::from_secs_f64(chunk.len() as f64 / (8 * MIB) as f64);
                *free_at = Instant::now().max(*free_at) + transfer_time;
                *free_at
            };
            sleep_until(passed_at).await;
        }
        record.lock().unwrap().push(to.unwrap());
        r#"{"id": "m1"}"#
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
    rig.set(&format!("vendors.acme.send.url = 'http://{address}/?{{{{ to }}}}'"));
    received
}

/// Pauses the vendor and stores large notifications, so that all are due at once when it is
/// resumed.
async fn store_large(rig: &Rig, gateway: &Gateway, count: usize, size: usize) {
    rig.run("vendor pause acme").await.expect_exit(0);
    for id in ids(count) {
        gateway.accept(notification_with(&id, json!({ "body": "x".repeat(size) }))).await;
    }
}

#[tokio::test]
async fn large_uploads_that_share_an_uplink_do_not_time_each_other_out() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let received = use_vendor_behind_slow_link(&mut rig).await;
    let gateway = rig.set("vendors.acme.timeout = '10s'").serve().await;
    store_large(&rig, &gateway, 64, 2 * MIB).await;
    gateway.accept(notification("sms")).await;

    rig.run("vendor resume acme").await.expect_exit(0);

    // Wait in steps, each with its own time limit, so that a busy machine does not look like a
    // hang.
    for pending in [48, 32, 16] {
        wait_until("more are sent", async || gateway.count("PENDING").await <= pending).await;
    }
    gateway.wait_for_count("PENDING", 0).await;
    gateway.wait_for_count("SENDING", 0).await;
    assert_eq!((gateway.count("SENT").await, gateway.count("UNKNOWN").await), (65, 0));
    let mut received = received.lock().unwrap().clone();
    let sms = received.iter().position(|to| to == "sms").unwrap();
    assert!(sms < 8, "the short message waited behind {sms} large ones");
    received.remove(sms);
    received.sort();
    assert_eq!(received, ids(64));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_statement_timeout_that_is_too_short_for_large_requests_stops_nothing() {
    let rig = Rig::on_postgres(VendorOffers::Key).await;
    let gateway = rig.serve().await;
    store_large(&rig, &gateway, 4, 4 * MIB).await;
    gateway.accept(notification("sms")).await;
    gateway.stop().await;
    // The trigger simulates a slow disk, so that storing even one large request exceeds the timeout on any
    // machine.
    let slow_disk = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_sleep(length(NEW.request) / 3e6); RETURN NEW; END $$;
        CREATE TRIGGER slow BEFORE INSERT ON requests FOR EACH ROW EXECUTE FUNCTION slow();
        DO $$ BEGIN
            EXECUTE format('ALTER DATABASE %I SET statement_timeout = 1000', current_database());
        END $$";
    rig.open_ledger().await.run(slow_disk).await;
    rig.run("vendor resume acme").await.expect_exit(0);

    rig.serve().await.wait_for_count("SENT", 5).await;

    assert_eq!(rig.recipients(), [ids(4), vec!["sms".into()]].concat());
}
