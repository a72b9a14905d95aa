//! Posts status callbacks the way real vendors do: late, out of order and sometimes twice.

use std::time::Duration;

use tokio::runtime::Handle;

/// The delivery status that a callback reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    Sent,
    Delivered,
    Bounced,
    /// The recipient marked the message as spam.
    Complained,
    /// The recipient unsubscribed at the vendor, or replied STOP.
    OptedOut,
}

/// The HTTP request of one callback, with the credentials or signature that its vendor uses.
#[derive(Clone, Debug, Default)]
pub struct Post {
    /// The query string to append to the URL, with its `?`.
    pub query: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Post {
    pub(crate) fn json(body: serde_json::Value, authorization: String) -> Self {
        let headers =
            vec![("content-type", "application/json".into()), ("authorization", authorization)];
        Self { query: String::new(), headers, body: body.to_string() }
    }

    pub fn request(&self, client: &reqwest::Client, url: &str) -> reqwest::RequestBuilder {
        let request = client.post(format!("{url}{}", self.query)).body(self.body.clone());
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }
}

/// Posts callbacks to one fixed URL. A callback URL in a send request is ignored, so that a request
/// cannot make the mock contact another host.
pub(crate) struct CallbackSender {
    url: String,
    client: reqwest::Client,
    runtime: Handle,
}

impl CallbackSender {
    pub fn new(url: &str) -> reqwest::Result<Self> {
        let client =
            reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(15)).build()?;
        Ok(Self { url: url.into(), client, runtime: Handle::current() })
    }

    pub fn post_soon(&self, post: &Post, rng: &mut fastrand::Rng) {
        let times = if rng.u8(..4) == 0 { 2 } else { 1 };
        for _ in 0..times {
            let request = post.request(&self.client, &self.url);
            let delay = rng.u64(..800);
            self.runtime.spawn(async move {
                tokio::time::sleep(Duration::from_millis(delay)).await;
                drop(request.send().await);
            });
        }
    }
}
