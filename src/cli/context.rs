//! The global options, and how a command gets its config, ledger or client from them.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context as _, Result, bail};

use super::{
    client::{Client, RemoteClient},
    output::{self, Output},
};
use crate::{
    config::Config,
    ledger::OpenMode,
    model::Tenant,
    ops::{Ops, Principal},
};

/// The options that every command has.
pub struct Context {
    /// The path of the config file.
    pub config: PathBuf,
    pub tenant: Option<Tenant>,
    pub url: Option<url::Url>,
    pub token: Option<String>,
    pub output: Output,
}

impl Context {
    /// Returns a remote client if `--url` was given, and otherwise opens the ledger.
    pub async fn client(&self) -> Result<Client> {
        let Some(url) = self.url.clone() else {
            return Ok(Client::Local(self.open_local(OpenMode::Existing).await?));
        };
        let token = self.token.clone().context(
            "--url or DIDSEND_URL is set, so you need a token; set DIDSEND_TOKEN, or pass --token",
        )?;
        Ok(Client::Remote(RemoteClient::new(url, Some(token), self.tenant.clone())?))
    }

    /// Like [`Self::client`], for a command that may be the first to write to the ledger.
    pub async fn client_or_new_ledger(&self) -> Result<Client> {
        match self.url {
            Some(_) => self.client().await,
            None => Ok(Client::Local(self.open_local(OpenMode::CreateIfMissing).await?)),
        }
    }

    /// Loads the config for a command that cannot go through the API. With `--url` this fails, so
    /// that the command does not act on the local ledger when the user meant a remote gateway.
    pub fn local_config(&self) -> Result<Config> {
        if self.url.is_some() {
            bail!(
                "this command works on the ledger directly, and cannot go through --url; run it on \
                 a machine that has the config file, without --url or DIDSEND_URL"
            );
        }
        Ok(Config::load(&self.config)?)
    }

    /// The operator who has the token, or the system user if no token was given.
    pub fn principal(&self, config: &Config) -> Result<Principal> {
        let Some(token) = &self.token else { return Ok(Principal::system_user()) };
        Principal::from_token(token, config)
            .context("no operator in the config has that token; check DIDSEND_TOKEN or --token")
    }

    /// Opens the ledger that the config names. Operations run as [`Self::principal`].
    pub async fn open_local(&self, mode: OpenMode) -> Result<Ops> {
        let config = Arc::new(self.local_config()?);
        let principal = self.principal(&config)?;
        let ledger = config.open_ledger(mode).await?;
        let ops = Ops { config, ledger, vendor_clients: Arc::default(), principal, tenant: None };
        let ops = ops.scoped_to(self.tenant.clone()).await?;
        // If no gateway is running, nothing else marks the calls whose lease has lapsed.
        if let Err(error) = ops.mark_lapsed_calls().await {
            output::warn(&format!(
                "some notifications shown as SENDING are really UNKNOWN, and could not be updated: \
                 {error}"
            ));
        }
        Ok(ops)
    }

    /// Formats an ID as `order-7 (shop)`. The tenant is left out if it is the default tenant, or
    /// if `--tenant` was given.
    pub fn id_with_tenant(&self, id: &str, tenant: Option<&Tenant>) -> String {
        match tenant {
            Some(tenant) if self.tenant.is_none() && *tenant != Tenant::default() => {
                format!("{id} ({tenant})")
            }
            _ => id.into(),
        }
    }
}
