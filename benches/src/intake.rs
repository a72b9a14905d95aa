//! Benchmarks of the whole path, from a producer to the vendor.

use std::{
    net::SocketAddr,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, http::StatusCode, routing::post, serve::ListenerExt};
use futures_util::future::try_join_all;
use lapin::{BasicProperties, Connection, options::QueueDeclareOptions};
use serde_json::Value;
use sqlx::{Executor, postgres::PgPoolOptions};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    Bench,
    client::Client,
    report::{Report, quantile},
    server_url,
    setup::{Setup, new_database, notification},
    vendor::VendorBehaviour,
};

const CLIENTS: usize = 64;

pub async fn rabbitmq(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(20_000);
    let url = server_url("rabbitmq")?;
    let mut report = Report::new(format!("{count} from a RabbitMQ queue to the vendor"));
    for _ in 0..bench.runs {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        let queue = format!("bench-{}", fastrand::u64(..));
        setup.settings =
            format!("[sources.orders]\nkind = 'amqp'\nurl = '{url}'\nqueue = '{queue}'");
        publish(&url, &queue, setup.numbers(count)).await?;
        let gateway = setup.serve().await?;
        gateway.until_count("SENT", count).await?;
        report.add("a second", setup.vendor.receive(count).await?);
        report.add("MiB at the peak", gateway.peak_mebibytes()?);
        gateway.stop().await?;
    }
    report.print();
    Ok(())
}

/// Publishes the notifications as persistent messages, to a durable queue.
async fn publish(url: &str, queue: &str, numbers: Range<usize>) -> Result<()> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    let mut confirms = Vec::new();
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), durable, Default::default()).await?;
    channel.confirm_select(Default::default()).await?;
    for body in numbers.map(|number| notification(number, "")) {
        let options = Default::default();
        let kept = BasicProperties::default().with_delivery_mode(2);
        let publish =
            channel.basic_publish("".into(), queue.into(), options, body.as_bytes(), kept);
        confirms.push(publish.await?);
    }
    for confirm in confirms {
        ensure!(confirm.await?.is_ack(), "the broker refused a message");
    }
    Ok(())
}

pub async fn posts(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(32_000);
    let mut report = Report::new(format!("{count} single POSTs from {CLIENTS} clients"));
    for _ in 0..bench.runs {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        let gateway = setup.serve().await?;
        let rate = post_all(gateway.address, setup.numbers(count)).await?;
        report.add("accepted a second, while sending", rate);
        let share = setup.vendor.record().arrivals.len() as f64 / count as f64;
        report.add("% sent by the last answer", 100.0 * share);
        setup.vendor.receive(count).await?;
        gateway.stop().await?;

        let plain = with_a_commit_for_each(setup.numbers(count)).await?;
        report.add("a second, with a PostgreSQL commit for each", plain);
        report.add("times that", rate / plain);
    }
    report.print();
    Ok(())
}

async fn post_all(address: SocketAddr, numbers: Range<usize>) -> Result<f64> {
    let began = Instant::now();
    let share = async |place| {
        let mut client = Client::to(address).await?;
        for number in numbers.clone().skip(place).step_by(CLIENTS) {
            client.submit(notification(number, "")).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..CLIENTS).map(share)).await?;
    Ok(numbers.len() as f64 / began.elapsed().as_secs_f64())
}

/// Measures a baseline: a service that inserts one PostgreSQL row for each POST, and sends nothing.
async fn with_a_commit_for_each(numbers: Range<usize>) -> Result<f64> {
    // The baseline gets its own threads, as the gateway does.
    let threads = Runtime::new()?;
    let rate =
        async { post_all(threads.spawn(start_plain_service()).await??, numbers).await }.await;
    threads.shutdown_background();
    rate
}

async fn start_plain_service() -> Result<SocketAddr> {
    let pool = PgPoolOptions::new().max_connections(CLIENTS as u32).test_before_acquire(false);
    let pool = pool.min_connections(CLIENTS as u32).connect(&new_database().await?).await?;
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
        let wait = |(began, answer): &(Instant, axum::body::Bytes)| {
            let answer: Value = serde_json::from_slice(answer)?;
            let key = answer["idempotency_key"].as_str().unwrap_or_default();
            let called = *setup.vendor.record().arrivals.get(key).context("one never arrived")?;
            Ok((called - *began).as_secs_f64() * 1000.0)
        };
        let waits = posted.iter().skip(WARM_UP).map(wait).collect::<Result<Vec<_>>>()?;
        report.add("ms at the median", quantile(waits.clone(), 0.5));
        report.add("ms at the 99th percentile", quantile(waits, 0.99));
        gateway.stop().await?;
    }
    report.print();
    Ok(())
}
