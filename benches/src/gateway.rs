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
        let mut client = Client::to(self.address).await?;
        until(&format!("{count} are {state}"), async || {
            let stats: Value = serde_json::from_slice(&client.get("/v1/stats").await?)?;
            Ok(stats["states"][state] == count)
        })
        .await
    }

    pub async fn stop(self) -> Result<()> {
        self.process.stop().await
    }
}
