//! One connection to a broker. Its own tasks read frames and send heartbeats, so it stays open
//! while the source waits for the ledger.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use tokio::{
    io::{AsyncWriteExt, BufReader, WriteHalf},
    net::TcpStream,
    sync::{Mutex, mpsc},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutReader;

use super::{
    config::{Broker, StompConfig},
    frame::{Frame, encode},
};
use crate::{formats::tls, providers::transport::Stream, sources::budget::BudgetShare};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Artemis limits a consumer's unacknowledged messages in bytes, and not by their number.
const ARTEMIS_WINDOW_BYTES: &str = "1048576";

pub struct Connection {
    /// The messages, and then the error that ended the connection.
    pub frames: mpsc::Receiver<anyhow::Result<Frame>>,
    writer: Arc<Mutex<WriteHalf<Box<dyn Stream>>>>,
    _tasks: JoinSet<()>,
}

impl Connection {
    /// Connects and subscribes.
    pub async fn open(
        broker: &Broker,
        config: &StompConfig,
        budget: &BudgetShare,
    ) -> anyhow::Result<Self> {
        let opened = timeout(TIMEOUT, Self::subscribe(broker, config, budget)).await;
        let opened = opened.unwrap_or_else(|_| Err(anyhow!("no answer in {TIMEOUT:?}")));
        opened.with_context(|| format!("{}:{}", broker.host, broker.port))
    }

    async fn subscribe(
        broker: &Broker,
        config: &StompConfig,
        budget: &BudgetShare,
    ) -> anyhow::Result<Self> {
        let (reader, mut writer) = tokio::io::split(connect(broker, config).await?);
        let mut reader = BufReader::new(Box::pin(TimeoutReader::new(reader)));
        let heartbeats = format!("{0},{0}", config.heartbeat.as_millis());
        let mut headers =
            vec![("accept-version", "1.2"), ("host", &broker.host), ("heart-beat", &heartbeats)];
        headers.extend(
            broker
                .login
                .iter()
                .flat_map(|(user, password)| [("login", &**user), ("passcode", password)]),
        );
        writer.write_all(encode("CONNECT", &headers).as_bytes()).await?;
        writer.flush().await?;
        let connected = check(Frame::read(&mut reader, budget).await?)?;
        ensure!(connected.header("version") == Some("1.2"), "the broker does not speak STOMP 1.2");

        let theirs = connected
            .header("heart-beat")
            .and_then(|pair| pair.split(',').next()?.trim().parse::<u32>().ok());
        if let Some(millis @ 1..) = theirs {
            let silence = 3 * Duration::from_millis(millis.into()).max(config.heartbeat);
            reader.get_mut().as_mut().set_timeout_pinned(Some(silence));
        }
        // Artemis takes a queue's bare name, and ActiveMQ Classic needs a prefix.
        let is_artemis =
            connected.header("server").is_some_and(|server| server.contains("Artemis"));
        let prefix = if is_artemis || config.queue.starts_with('/') { "" } else { "/queue/" };
        let subscribe = [
            ("id", "0"),
            ("destination", &format!("{prefix}{}", config.queue)),
            ("ack", "client-individual"),
            ("activemq.prefetchSize", &config.prefetch.to_string()),
            ("consumer-window-size", ARTEMIS_WINDOW_BYTES),
            ("subscription-type", "ANYCAST"),
        ];
        writer.write_all(encode("SUBSCRIBE", &subscribe).as_bytes()).await?;
        writer.flush().await?;

        let (sender, frames) = mpsc::channel(config.prefetch.into());
        let mut tasks = JoinSet::new();
        let budget = budget.clone();
        tasks.spawn(async move {
            loop {
                let frame = Frame::read(&mut reader, &budget).await.and_then(check);
                let has_failed = frame.is_err();
                if sender.send(frame).await.is_err() || has_failed {
                    return;
                }
            }
        });
        let writer = Arc::new(Mutex::new(writer));
        let shared_writer = writer.clone();
        // ActiveMQ allows no delay at all, so heartbeats go out twice as often as we promised.
        let interval = config.heartbeat / 2;
        tasks.spawn(async move {
            while write(&shared_writer, "\n").await.is_ok() {
                sleep(interval).await;
            }
        });
        Ok(Self { frames, writer, _tasks: tasks })
    }

    pub async fn write(&self, frames: &str) -> anyhow::Result<()> {
        ensure!(!self.frames.is_closed(), "the connection is lost");
        timeout(TIMEOUT, write(&self.writer, frames)).await?
    }

    /// Waits for the broker's receipt, which shows that it has read every acknowledgement.
    pub async fn close(mut self) {
        if self.write(&encode("DISCONNECT", &[("receipt", "last")])).await.is_ok() {
            let receipt = async {
                while let Some(Ok(frame)) = self.frames.recv().await
                    && frame.command != "RECEIPT"
                {}
            };
            drop(timeout(Duration::from_secs(2), receipt).await);
        }
    }
}

async fn connect(broker: &Broker, config: &StompConfig) -> anyhow::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect((broker.host.as_str(), broker.port)).await?;
    stream.set_nodelay(true)?;
    if !broker.is_tls {
        return Ok(Box::new(stream));
    }
    let connector = tls::connector(&config.extra_roots)?;
    Ok(Box::new(connector.connect(broker.host.clone().try_into()?, stream).await?))
}

async fn write(writer: &Mutex<WriteHalf<Box<dyn Stream>>>, text: &str) -> anyhow::Result<()> {
    let mut writer = writer.lock().await;
    writer.write_all(text.as_bytes()).await?;
    Ok(writer.flush().await?)
}

/// An ERROR frame's body may quote what we sent, so only its summary is kept.
fn check(frame: Frame) -> anyhow::Result<Frame> {
    if frame.command == "ERROR" {
        bail!(
            "the broker says: {:.300}",
            frame.header("message").unwrap_or("error").replace(char::is_control, " ")
        );
    }
    Ok(frame)
}
