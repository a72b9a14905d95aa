//! Counts the round trips to PostgreSQL that one message takes.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Bench,
    client::Client,
    database::Database,
    ledger::Ledger,
    report::Report,
    server_url,
    setup::{Setup, notification},
    vendor::VendorBehaviour,
};

/// The first messages also open connections and prepare statements.
const WARM_UP: usize = 10;
/// A hundred messages then take 30 s, which holds exactly one of the gateway's checks for alerts.
const INTERVAL: Duration = Duration::from_millis(300);
/// How long the gateway is given to record a call, once the vendor has answered it.
const TIME_TO_RECORD: Duration = Duration::from_millis(100);

pub async fn round_trips(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(100);
    let mut report = Report::new(format!(
        "Round trips to PostgreSQL, for {count} single messages {INTERVAL:?} apart"
    ));
    for _ in 0..bench.runs {
        let proxy = Proxy::start().await?;
        let database = Database::new().await?;
        // The proxy could not read an encrypted connection.
        let url = format!("postgres://didsend@{}/{}?sslmode=disable", proxy.address, database.name);
        let ledger = Ledger::Postgres(database);
        let mut setup = Setup::with_ledger(bench, VendorBehaviour::Prompt, ledger)?;
        setup.ledger_url = Some(url);
        let gateway = setup.serve().await?;
        let mut client = Client::to(gateway.address).await?;
        post_one_by_one(&mut setup, &mut client, WARM_UP).await?;

        proxy.take_count();
        let began = Instant::now();
        post_one_by_one(&mut setup, &mut client, count).await?;
        let busy = proxy.take_count();
        let period = began.elapsed();
        sleep(period).await;
        let idle = proxy.take_count();
        ensure!(busy > 0.0, "the proxy saw no round trip");

        gateway.until_count("SENT", WARM_UP + count).await?;
        gateway.stop().await?;
        setup.vendor.receive(WARM_UP + count).await?;
        report.add("for each, net of background polling", (busy - idle) / count as f64);
        report.add("for each, gross", busy / count as f64);
        report.add("a second of background polling, when idle", idle / period.as_secs_f64());
    }
    report.print();
    Ok(())
}

/// Waits at the vendor for each message, since asking the gateway would add round trips.
async fn post_one_by_one(setup: &mut Setup, client: &mut Client, count: usize) -> Result<()> {
    for number in setup.numbers(count) {
        let next = Instant::now() + INTERVAL;
        client.submit(notification(number, "")).await?;
        setup.vendor.until_arrived(number + 1).await?;
        sleep_until(next.max(Instant::now() + TIME_TO_RECORD)).await;
    }
    Ok(())
}

/// A TCP proxy that counts the server's ReadyForQuery messages. One ends each round trip. If a
/// client pipelines several queries, each of them is counted.
struct Proxy {
    address: SocketAddr,
    count: Arc<AtomicUsize>,
    listening: JoinHandle<()>,
}

impl Proxy {
    async fn start() -> Result<Self> {
        let url = server_url("postgres")?;
        let server = url.rsplit_once('@').context("the server's URL has no user")?.1.parse()?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let count = Arc::new(AtomicUsize::new(0));
        let shared = count.clone();
        let listening = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, shared.clone()));
            }
        });
        Ok(Self { address, count, listening })
    }

    /// Returns the count since the last call.
    fn take_count(&self) -> f64 {
        self.count.swap(0, Ordering::Relaxed) as f64
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr, count: Arc<AtomicUsize>) -> Result<()> {
    const READY_FOR_QUERY: u8 = b'Z';
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    client.set_nodelay(true)?;
    let (mut from_client, to_client) = client.split();
    let (from_server, mut to_server) = server.split();
    let mut from_server = BufReader::new(from_server);
    let mut to_client = BufWriter::new(to_client);
    // Each message from the server is a type byte, a length that counts itself, and a body.
    let relay_answers = async {
        while let Ok(kind) = from_server.read_u8().await {
            let length = from_server.read_u32().await?;
            let mut body = vec![0; (length as usize).saturating_sub(4)];
            from_server.read_exact(&mut body).await?;
            count.fetch_add(usize::from(kind == READY_FOR_QUERY), Ordering::Relaxed);
            to_client.write_u8(kind).await?;
            to_client.write_u32(length).await?;
            to_client.write_all(&body).await?;
            if from_server.buffer().is_empty() {
                to_client.flush().await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_server) => Ok(()),
        ended = relay_answers => ended,
    }
}
