//! A running `didsend serve`.

use std::net::SocketAddr;

use anyhow::Result;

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
        let is_reached = async || Ok(client.counts([state]).await? == [count]);
        until(&format!("{count} are {state}"), is_reached).await
    }

    pub async fn stop(self) -> Result<()> {
        self.process.stop().await
    }
}
