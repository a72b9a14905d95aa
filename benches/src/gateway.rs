//! A running `didsend serve` process, and its memory and processor time.

use std::{
    fs,
    net::SocketAddr,
    path::PathBuf,
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{client::Client, until};

pub struct Gateway {
    pub address: SocketAddr,
    process: Child,
    log: PathBuf,
}

impl Gateway {
    pub async fn once_ready(process: Child, address: SocketAddr, log: PathBuf) -> Result<Self> {
        let mut gateway = Self { address, process, log };
        until("the gateway listens", async || {
            ensure!(gateway.process.try_wait()?.is_none(), fs::read_to_string(&gateway.log)?);
            Ok(Client::to(address).await.is_ok())
        })
        .await?;
        Ok(gateway)
    }

    pub async fn until_count(&self, state: &str, count: usize) -> Result<()> {
        let mut client = Client::to(self.address).await?;
        until(&format!("{count} are {state}"), async || {
            let stats: Value = serde_json::from_slice(&client.get("/v1/stats").await?)?;
            Ok(stats["states"][state] == count)
        })
        .await
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the kernel reports no peak memory")?.trim().parse::<f64>()? / 1024.0)
    }

    /// The processor time of all its threads, in user and kernel mode.
    pub fn processor_time(&self) -> Result<Duration> {
        const TICK: Duration = Duration::from_millis(10);
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u32>);
        Ok(TICK * ticks.sum::<Result<u32, _>>()?)
    }

    /// Stops the gateway with SIGTERM, and waits for it to exit.
    pub async fn stop(mut self) -> Result<()> {
        Command::new("kill").arg(self.process.id().to_string()).status()?;
        until("the gateway has stopped", async || Ok(self.process.try_wait()?.is_some())).await?;
        ensure!(self.process.wait()?.success(), fs::read_to_string(&self.log)?);
        Ok(())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}
