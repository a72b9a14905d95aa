//! An endpoint that receives a gateway's alerts.

use serde_json::Value;

use super::{endpoint::Endpoint, fixture::Rig};

pub struct AlertWebhook {
    pub endpoint: Endpoint,
}

impl AlertWebhook {
    /// Makes a new endpoint the config's `alerts.webhook`, and shortens the alerts' delays.
    pub async fn attach(rig: &mut Rig) -> Self {
        let endpoint = Endpoint::start().await;
        rig.set("alerts = { unknown_older_than = '200ms', interval = '50ms' }");
        rig.set(&format!("alerts.webhook = '{}'", endpoint.url));
        Self { endpoint }
    }

    /// Waits until the endpoint has accepted at least `count` posts, and returns all of them.
    pub async fn wait_for_posts(&self, count: usize) -> Vec<Value> {
        self.endpoint.wait_for_accepted(count).await
    }

    /// Like [`Self::wait_for_posts`], with each post as a line such as `acme aged_unknown firing`.
    pub async fn wait_for_summaries(&self, count: usize) -> Vec<String> {
        self.wait_for_posts(count).await.iter().map(summary).collect()
    }
}

fn summary(post: &Value) -> String {
    let mut fields = ["vendor", "source", "subscriber"].into_iter();
    let subject = fields.find_map(|field| post[field].as_str()).unwrap_or("didsend");
    let alert = post["alert"].as_str().unwrap();
    let status = post["status"].as_str().unwrap();
    format!("{subject} {alert} {status}")
}
