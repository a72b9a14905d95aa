//! `didsend serve`, and its API.

use std::sync::LazyLock;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Outcome, Process, Rig, until};

/// Keeps no connection, since each test has a runtime of its own.
pub fn client() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
    });
    &CLIENT
}

pub struct Gateway {
    pub url: String,
    pub process: Process,
}

impl Gateway {
    pub async fn start(rig: &Rig) -> Self {
        Self::start_with(rig, &[]).await
    }

    pub async fn start_with(rig: &Rig, flags: &[&str]) -> Self {
        let serve = ["serve", "--log-format", "json", "--log-level", "debug"];
        let mut process = rig.spawn(&[&serve, flags].concat(), b"");
        let line = until("the gateway listens", async || {
            assert!(!process.has_exited(), "the gateway has exited:\n{}", process.stderr());
            logged(&process, "listening").pop()
        });
        Self { url: format!("http://{}", line.await["address"].as_str().unwrap()), process }
    }

    /// The log's lines whose message has these words.
    pub fn logged(&self, words: &str) -> Vec<Value> {
        logged(&self.process, words)
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        client().get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        client().post(format!("{}{path}", self.url))
    }

    pub async fn answer(request: RequestBuilder) -> (u16, Value) {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub async fn fetch(&self, path: &str) -> Value {
        let (status, body) = Self::answer(self.get(path)).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub async fn submit(&self, notification: Value) -> (u16, Value) {
        Self::answer(self.post("/v1/notifications").json(&notification)).await
    }

    pub async fn accept(&self, notification: Value) {
        let (status, body) = self.submit(notification).await;
        assert_eq!(status, 202, "{body}");
    }

    pub async fn send(&self, id: &str, to: &str) {
        self.accept(json!({ "id": id, "to": to, "body": "Hello" })).await;
    }

    pub async fn cancel(&self, id: &str) -> (u16, Value) {
        self.act(id, "cancel").await
    }

    pub async fn act(&self, id: &str, action: &str) -> (u16, Value) {
        Self::answer(self.post(&format!("/v1/notifications/{id}/{action}"))).await
    }

    /// Each item's status.
    pub async fn batch(&self, items: impl IntoIterator<Item = Value>) -> Vec<u64> {
        let request = self.post("/v1/batches").json(&items.into_iter().collect::<Value>());
        let (status, body) = Self::answer(request).await;
        assert_eq!(status, 200, "{body}");
        body["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["status"].as_u64().unwrap())
            .collect()
    }

    pub async fn until_count(&self, state: &str, count: usize) {
        let mut last = Value::Null;
        until(&format!("{count} are {state}"), async || {
            let (_, stats) = Self::answer(self.get("/v1/stats")).await;
            // Shown only if the test fails.
            if std::mem::replace(&mut last, stats.clone()) != stats {
                println!("{stats}");
            }
            (stats["states"][state] == count).then_some(())
        })
        .await;
    }

    pub async fn count(&self, state: &str) -> usize {
        usize::try_from(self.fetch("/v1/stats").await["states"][state].as_u64().unwrap()).unwrap()
    }

    /// Waits until `/readyz` says this of the source named `orders`.
    pub async fn until_source(&self, status: &str) -> Value {
        until(&format!("the source is {status}"), async || {
            let (_, ready) = Self::answer(self.get("/readyz")).await;
            Some(ready["sources"]["orders"].clone()).filter(|source| source["status"] == status)
        })
        .await
    }

    pub async fn record(&self, id: &str) -> Value {
        self.fetch(&format!("/v1/notifications/{id}")).await
    }

    pub async fn until_record(
        &self,
        id: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        until(&format!("{id} {what}"), async || {
            let (status, record) = Self::answer(self.get(&format!("/v1/notifications/{id}"))).await;
            (status == 200 && holds(&record)).then_some(record)
        })
        .await
    }

    /// Waits for a state, or for a reason.
    pub async fn until(&self, id: &str, word: &str) -> Value {
        self.until_record(id, word, |record| record["state"] == word || record["reason"] == word)
            .await
    }

    /// Waits for these words in the record's `why`.
    pub async fn until_why(&self, id: &str, words: &str) -> Value {
        self.until_record(id, words, |record| record["why"].as_str().unwrap().contains(words)).await
    }

    /// Waits until no step is planned.
    pub async fn until_at_rest(&self, id: &str) -> Value {
        self.until_record(id, "is at rest", |record| record["next_action"].is_null()).await
    }

    pub async fn metrics(&self) -> String {
        self.get("/metrics").send().await.unwrap().text().await.unwrap()
    }

    pub async fn stop(self) -> Outcome {
        self.process.signal("TERM");
        self.process.finish().await.expect(0)
    }

    /// `kill -9`.
    pub fn kill(self) {
        drop(self.process);
    }
}

fn logged(process: &Process, words: &str) -> Vec<Value> {
    let log = process.stderr();
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["message"].as_str().unwrap().contains(words)).collect()
}
