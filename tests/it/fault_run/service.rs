//! A process that is restarted whenever it is down, as systemd would do.

use std::{cell::RefCell, time::Duration};

use crate::rig::*;

pub struct Service<'a> {
    rig: &'a Rig,
    command: &'static str,
    process: RefCell<Process>,
    /// Trusts the gateways' certificate.
    client: reqwest::Client,
}

impl<'a> Service<'a> {
    pub fn start(rig: &'a Rig, command: &'static str) -> Self {
        let certificate = std::fs::read(rig.path("server.pem")).unwrap();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(&certificate).unwrap()])
            .timeout(Duration::from_secs(3))
            .build();
        Self { rig, command, process: spawn(rig, command).into(), client: client.unwrap() }
    }

    pub fn signal(&self, name: &str) {
        self.process.borrow().signal(name);
    }

    pub fn id(&self) -> u32 {
        self.process.borrow().id()
    }

    /// Sends SIGKILL, and starts a new process.
    pub fn kill_and_restart(&self) {
        self.restart_if_down();
        self.signal("KILL");
        self.process.replace(spawn(self.rig, self.command));
    }

    /// Sends SIGHUP, and waits until the gateway uses the new config.
    pub async fn reload(&self) {
        wait_for_some("the gateway listens", async || self.url("")).await;
        let reloads = || self.process.borrow().stderr().matches("the new config is in use").count();
        let before = reloads();
        self.signal("HUP");
        wait_until("the gateway has reloaded", async || reloads() > before).await;
    }

    /// A gateway may fail to start while its database is down. Any other exit fails the test.
    pub fn restart_if_down(&self) {
        let mut process = self.process.borrow_mut();
        if process.has_exited() {
            let log = process.stderr();
            assert!(
                self.command == "serve" && !log.contains("listening"),
                "it stopped by itself:\n{log}"
            );
            *process = spawn(self.rig, self.command);
        }
    }

    /// The address in the log line that has these words, once the process has logged that line.
    pub fn logged_address(&self, words: &str) -> Option<String> {
        let log = self.process.borrow().start_of_stderr();
        let line = log.lines().find(|line| line.contains(words))?;
        Some(line.split_once(r#""address":""#)?.1.split_once('"')?.0.into())
    }

    fn url(&self, path: &str) -> Option<String> {
        Some(format!("https://{}{path}", self.logged_address("listening")?))
    }

    /// Whether `/readyz` answers 503, which means that the gateway cannot write its ledger.
    pub async fn is_unready(&self) -> bool {
        let Some(url) = self.url("/readyz") else { return false };
        self.client.get(url).send().await.is_ok_and(|response| response.status() == 503)
    }

    /// Submits a batch over HTTPS. Returns `None` unless every notification in it is stored.
    pub async fn submit(&self, api_key: &str, notifications: &[Value]) -> Option<()> {
        let request = self.client.post(self.url("/v1/batches")?).bearer_auth(api_key);
        let answer: Value = request.json(notifications).send().await.ok()?.json().await.ok()?;
        let is_stored = |result: &Value| result["status"] == 200 || result["status"] == 202;
        if answer["results"].as_array()?.iter().all(is_stored) { Some(()) } else { None }
    }
}

fn spawn(rig: &Rig, command: &str) -> Process {
    rig.spawn(&[command, "--log-format", "json"], b"")
}

/// Runs `work`, and meanwhile restarts any service that is down.
pub async fn supervised<T>(services: &[Service<'_>], work: impl Future<Output = T>) -> T {
    let supervise = async {
        loop {
            for service in services {
                service.restart_if_down();
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        done = work => done,
        never = supervise => never,
    }
}
