//! A running `didsend serve`.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::Value;

use crate::{client::Client, process::Process, until};

pub struct Gateway {
    pub address: SocketAddr,
    pub process: Process,
}

impl Gateway {
    pub async fn once_ready(mut process: Process, address: SocketAddr) -> Result<Self> {
        until("the gateway listens", async || {
            process.ensure_running()?;
            Ok(Client::to(address).await.is_ok())
        })
        .await?;
        Ok(Self { address, process })
    }

    pub async fn until_count(&self, state: &str, count: usize) -> Result<()> {
        until(&format!("{count} are {state}"), async || Ok(self.counts([state]).await? == [count]))
            .await
    }

    /// How many notifications are in each of these states, at one moment.
    pub async fn counts<const N: usize>(&self, states: [&str; N]) -> Result<[usize; N]> {
        let stats = Client::to(self.address).await?.get("/v1/stats").await?;
        let stats: Value = serde_json::from_slice(&stats)?;
        Ok(states.map(|state| stats["states"][state].as_u64().unwrap_or(0) as usize))
    }

    pub async fn stop(self) -> Result<()> {
        self.process.stop().await
    }
}
