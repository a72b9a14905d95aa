//! Benchmarks of the whole path, from a producer to the vendor.

use std::{
    net::SocketAddr,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{Json, Router, body::Bytes, http::StatusCode, routing::post, serve::ListenerExt};
use futures_util::future::try_join_all;
use serde_json::Value;
use sqlx::{Executor, postgres::PgPoolOptions};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    Bench,
    client::Client,
    database::Database,
    queue,
    report::{Report, quantile},
    setup::{FAR_FUTURE, Setup, notification, notifications},
    vendor::VendorBehaviour,
};

const CLIENTS: usize = 64;

pub async fn rabbitmq(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(20_000);
    let mut report = Report::new(format!("{count} from a RabbitMQ queue to the vendor"));
    for _ in 0..bench.runs {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        setup.settings = queue::fill(notifications(setup.numbers(count))).await?;
        let gateway = setup.serve().await?;
        gateway.until_count("SENT", count).await?;
        report.add("a second", setup.vendor.receive(count).await?);
        report.add("MiB at the peak", gateway.process.peak_mebibytes()?);
        gateway.stop().await?;
    }
    report.print();
    Ok(())
}

pub async fn posts(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(32_000);
    let mut report = Report::new(format!("{count} single POSTs from {CLIENTS} clients"));
    for _ in 0..bench.runs {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        let gateway = setup.serve().await?;
        let began = Instant::now();
        let rate = post_all(gateway.address, setup.numbers(count), "").await?;
        report.add("accepted a second, while sending", rate);
        let share = setup.vendor.record().arrivals.len() as f64 / count as f64;
        report.add("% sent by the last answer", 100.0 * share);
        setup.vendor.until_arrived(count).await?;
        gateway.until_count("SENT", count).await?;
        let sent_rate = count as f64 / began.elapsed().as_secs_f64();
        report.add("accepted and SENT a second", sent_rate);
        // Like the baseline, the gateway now has nothing to send.
        let stored_rate = post_all(gateway.address, setup.numbers(count), FAR_FUTURE).await?;
        report.add("accepted a second, scheduled for later", stored_rate);
        gateway.stop().await?;
        setup.vendor.receive(count).await?;

        let plain = with_a_commit_for_each(setup.numbers(count)).await?;
        report.add("a second, with a PostgreSQL commit for each", plain);
        report.add("times that, accepted", rate / plain);
        report.add("times that, accepted and SENT", sent_rate / plain);
        report.add("times that, scheduled for later", stored_rate / plain);
    }
    report.print();
    Ok(())
}

async fn post_all(address: SocketAddr, numbers: Range<usize>, more: &str) -> Result<f64> {
    let began = Instant::now();
    let share = async |place| {
        let mut client = Client::to(address).await?;
        for number in numbers.clone().skip(place).step_by(CLIENTS) {
            client.submit(notification(number, more)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..CLIENTS).map(share)).await?;
    Ok(numbers.len() as f64 / began.elapsed().as_secs_f64())
}

/// Measures a baseline: a service that inserts one PostgreSQL row for each POST, and sends nothing.
async fn with_a_commit_for_each(numbers: Range<usize>) -> Result<f64> {
    let database = Database::new().await?;
    // The baseline gets its own threads, as the gateway does.
    let threads = Runtime::new()?;
    let service = threads.spawn(start_plain_service(database.url.clone()));
    let rate = async { post_all(service.await??, numbers, "").await }.await;
    threads.shutdown_background();
    rate
}

async fn start_plain_service(url: String) -> Result<SocketAddr> {
    let pool = PgPoolOptions::new().max_connections(CLIENTS as u32).test_before_acquire(false);
    let pool = pool.min_connections(CLIENTS as u32).connect(&url).await?;
    pool.execute("CREATE TABLE jobs (id text PRIMARY KEY, payload text NOT NULL)").await?;
    let store = async move |Json(job): Json<Value>| {
        let insert = sqlx::query("INSERT INTO jobs VALUES ($1, $2)");
        let stored = insert.bind(job["id"].as_str()).bind(job.to_string()).execute(&pool).await;
        stored.map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::ACCEPTED)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let routes = Router::new().route("/v1/notifications", post(store));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

pub async fn latency(bench: &Bench) -> Result<()> {
    // The first commit waits for the gateway to finish starting.
    const WARM_UP: usize = 100;
    let count = bench.rows_or(1000);
    let mut report =
        Report::new(format!("From when a POST is due to its call, {count} at 100 a second"));
    for _ in 0..bench.runs {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        let gateway = setup.serve().await?;
        let mut client = Client::to(gateway.address).await?;
        let mut posted = Vec::new();
        let mut ticker = tokio::time::interval(Duration::from_millis(10));
        for number in setup.numbers(WARM_UP + count) {
            // Time each POST from when it was due, so that a stall also counts against the
            // POSTs that waited behind it.
            let due = ticker.tick().await.into_std();
            posted.push((due, client.submit(notification(number, "")).await?));
        }
        gateway.until_count("SENT", WARM_UP + count).await?;
        let wait = |(began, answer): &(Instant, Bytes)| setup.vendor.millis_to_call(*began, answer);
        let waits = posted.iter().skip(WARM_UP).map(wait).collect::<Result<Vec<_>>>()?;
        report.add("ms at the median", quantile(waits.clone(), 0.5));
        report.add("ms at the 99th percentile", quantile(waits, 0.99));
        gateway.stop().await?;
    }
    report.print();
    Ok(())
}
