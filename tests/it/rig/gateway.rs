//! A running `didsend serve`, and a client for its API.

use mock_provider::Post;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    network::{client, status_and_json},
    process::{CommandOutput, Process},
    wait::{wait_for_some, wait_until},
};

/// The process is killed when this is dropped.
pub struct Gateway {
    pub url: String,
    pub process: Process,
}

impl Gateway {
    /// Waits until a `didsend serve` that logs JSON reports the address that it listens on.
    pub async fn once_listening(mut process: Process) -> Self {
        let line = wait_for_some("the gateway listens", async || {
            assert!(!process.has_exited(), "the gateway has exited:\n{}", process.stderr());
            logged(&process, "listening").pop()
        })
        .await;
        Self { url: format!("http://{}", line["address"].as_str().unwrap()), process }
    }

    /// The log lines whose message contains this text.
    pub fn logged(&self, text: &str) -> Vec<Value> {
        logged(&self.process, text)
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        client().get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        client().post(format!("{}{path}", self.url))
    }

    /// Makes a GET request, checks that its status is 200, and returns the body.
    pub async fn fetch(&self, path: &str) -> Value {
        let (status, body) = status_and_json(self.get(path)).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    /// A notification's record, with its history.
    pub async fn fetch_record(&self, id: &str) -> Value {
        self.fetch(&format!("/v1/notifications/{id}")).await
    }

    /// How many notifications are in this state.
    pub async fn count(&self, state: &str) -> usize {
        usize::try_from(self.fetch("/v1/stats").await["states"][state].as_u64().unwrap()).unwrap()
    }

    pub async fn metrics(&self) -> String {
        self.get("/metrics").send().await.unwrap().text().await.unwrap()
    }

    pub async fn submit(&self, notification: Value) -> (u16, Value) {
        status_and_json(self.post("/v1/notifications").json(&notification)).await
    }

    /// Submits a notification, and checks that the gateway accepts it as new.
    pub async fn accept(&self, notification: Value) {
        let (status, body) = self.submit(notification).await;
        assert_eq!(status, 202, "{body}");
    }

    /// Like [`Self::accept`], for a notification that has only an ID, a recipient and a body.
    pub async fn send(&self, id: &str, to: &str) {
        self.accept(json!({ "id": id, "to": to, "body": "Hello" })).await;
    }

    /// Submits the items in one request, and returns the status of each.
    pub async fn submit_batch(&self, items: impl IntoIterator<Item = Value>) -> Vec<u64> {
        let request = self.post("/v1/batches").json(&items.into_iter().collect::<Value>());
        let (status, body) = status_and_json(request).await;
        assert_eq!(status, 200, "{body}");
        let results = body["results"].as_array().unwrap();
        results.iter().map(|result| result["status"].as_u64().unwrap()).collect()
    }

    pub async fn cancel(&self, id: &str) -> (u16, Value) {
        self.post_action(id, "cancel").await
    }

    /// Applies an action that takes no parameters, such as `commit`, to a notification.
    pub async fn post_action(&self, id: &str, action: &str) -> (u16, Value) {
        status_and_json(self.post(&format!("/v1/notifications/{id}/{action}"))).await
    }

    /// Posts a callback as the vendor `acme`, and returns the response's status.
    pub async fn call_back(&self, post: &Post) -> u16 {
        let request = post.request(client(), &format!("{}/v1/callbacks/acme", self.url));
        request.send().await.unwrap().status().as_u16()
    }

    /// Waits until exactly `count` notifications are in this state.
    pub async fn wait_for_count(&self, state: &str, count: usize) {
        let mut last_stats = Value::Null;
        wait_until(&format!("{count} are {state}"), async || {
            let (_, stats) = status_and_json(self.get("/v1/stats")).await;
            if stats != last_stats {
                // The test harness shows this only if the test fails.
                println!("{stats}");
                last_stats = stats.clone();
            }
            stats["states"][state] == count
        })
        .await;
    }

    /// Waits until `/readyz` gives this status for the source `orders`, and returns its entry.
    pub async fn wait_for_source(&self, status: &str) -> Value {
        wait_for_some(&format!("the source is {status}"), async || {
            let (_, ready) = status_and_json(self.get("/readyz")).await;
            let source = &ready["sources"]["orders"];
            if source["status"] == status { Some(source.clone()) } else { None }
        })
        .await
    }

    /// Waits until a notification exists and its record meets `condition`, and returns the record.
    pub async fn wait_for_record(
        &self,
        id: &str,
        what: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        wait_for_some(&format!("{id} {what}"), async || {
            let request = self.get(&format!("/v1/notifications/{id}"));
            let (status, record) = status_and_json(request).await;
            if status == 200 && condition(&record) { Some(record) } else { None }
        })
        .await
    }

    /// Waits until a notification has a state, such as `SENT`, or a reason, such as `throttled`.
    pub async fn wait_for(&self, id: &str, state_or_reason: &str) -> Value {
        self.wait_for_record(id, state_or_reason, |record| {
            record["state"] == state_or_reason || record["reason"] == state_or_reason
        })
        .await
    }

    /// Waits until the record's `why` field contains this text.
    pub async fn wait_for_why(&self, id: &str, text: &str) -> Value {
        self.wait_for_record(id, text, |record| record["why"].as_str().unwrap().contains(text))
            .await
    }

    /// Waits until the gateway plans no further step for a notification.
    pub async fn wait_until_idle(&self, id: &str) -> Value {
        self.wait_for_record(id, "is idle", |record| record["next_action"].is_null()).await
    }

    /// Sends SIGTERM, and checks that the gateway exits cleanly.
    pub async fn stop(self) -> CommandOutput {
        self.process.signal("TERM");
        self.process.finish().await.expect_exit(0)
    }

    /// Sends SIGKILL.
    pub fn kill(self) {
        drop(self.process);
    }
}

fn logged(process: &Process, text: &str) -> Vec<Value> {
    let log = process.stderr();
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["message"].as_str().unwrap().contains(text)).collect()
}
