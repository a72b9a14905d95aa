//! Reads the config again on SIGHUP, or once its files have changed.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use anyhow::ensure;
use tokio::{signal::unix::Signal, task::spawn_blocking, time::sleep};

use super::gateway::Gateway;
use crate::{
    config::{Config, NO_VENDOR, ReloadOn},
    formats::config_files::FileVersions,
};

/// Changed files are read once they look the same twice in a row, this far apart. So a certificate
/// and its key can be written one after the other.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub struct ConfigWatch {
    pub path: PathBuf,
    /// The files as they were when the config was last read, even if it was then refused.
    pub files: FileVersions,
    pub sighup: Signal,
}

impl ConfigWatch {
    /// Returns only if reading the config panics.
    pub async fn run(mut self, gateway: &Gateway) -> anyhow::Result<Infallible> {
        loop {
            tokio::select! {
                _ = self.sighup.recv() => {}
                result = until_changed(&self.files, gateway) => result?,
            }
            let path = self.path.clone();
            let config;
            (config, self.files) = spawn_blocking(move || Config::load_with_files(&path)).await?;
            match config.map_err(Into::into).and_then(|config| self.check(config, gateway)) {
                Ok(config) => gateway.reload(config),
                Err(error) => gateway.refuse_config(error),
            }
        }
    }

    fn check(&self, config: Config, gateway: &Gateway) -> anyhow::Result<Config> {
        let file = self.path.display();
        ensure!(!config.vendors.is_empty(), "{file}: vendors: {NO_VENDOR}");
        let keys = gateway.config().keys_needing_restart(&config).join("` or `");
        ensure!(
            keys.is_empty(),
            "{file}: a change to `{keys}` needs a restart; undo it, or restart the gateway"
        );
        for warning in &config.warnings {
            tracing::warn!("{file}: {warning}");
        }
        Ok(config)
    }
}

async fn until_changed(as_read: &FileVersions, gateway: &Gateway) -> anyhow::Result<()> {
    let mut previous = as_read.clone();
    loop {
        sleep(WATCH_INTERVAL).await;
        if gateway.config().reload_on != ReloadOn::Watch {
            continue;
        }
        let files = as_read.clone();
        let current = spawn_blocking(move || files.look_again()).await?;
        if current != *as_read && current == previous {
            return Ok(());
        }
        previous = current;
    }
}
