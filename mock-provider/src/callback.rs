//! Status callbacks, which come late, out of order and more than once.

use std::time::Duration;

use tokio::runtime::Handle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    Sent,
    Delivered,
    Bounced,
}

/// A callback, authenticated in its vendor's way.
#[derive(Clone, Debug, Default)]
pub struct Post {
    /// What follows the URL, `?` included.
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

/// It posts only to the URL that it is given, whatever a request asked for.
pub(crate) struct Caller {
    url: String,
    client: reqwest::Client,
    runtime: Handle,
}

impl Caller {
    pub fn new(url: &str) -> reqwest::Result<Self> {
        let client =
            reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(15)).build()?;
        Ok(Self { url: url.into(), client, runtime: Handle::current() })
    }

    pub fn post_soon(&self, post: &Post, dice: &mut fastrand::Rng) {
        for _ in 0..if dice.u8(..4) == 0 { 2 } else { 1 } {
            let (request, delay) = (post.request(&self.client, &self.url), dice.u64(..800));
            self.runtime.spawn(async move {
                tokio::time::sleep(Duration::from_millis(delay)).await;
                drop(request.send().await);
            });
        }
    }
}
