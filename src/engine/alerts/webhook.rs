//! Posts alerts to `alerts.webhook`.

use std::time::Duration;

use url::Url;

use crate::providers::{Network, Transport};

const POST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct WebhookClient(Transport);

impl WebhookClient {
    pub fn new(network: &dyn Network) -> anyhow::Result<Self> {
        Transport::direct(network, POST_TIMEOUT).map(Self)
    }

    /// Fails unless the webhook answers with a 2xx.
    pub async fn post(&self, url: &Url, body: String) -> anyhow::Result<()> {
        let exchange = self.0.post(url, Vec::new(), body.into(), POST_TIMEOUT).await;
        exchange.success().map_err(anyhow::Error::msg)
    }
}
