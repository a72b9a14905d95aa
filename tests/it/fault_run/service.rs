//! A process that is started again whenever it is down, as by systemd.

use std::{cell::RefCell, time::Duration};

use crate::rig::*;

pub struct Service<'a> {
    rig: &'a Rig,
    command: &'static str,
    process: RefCell<Process>,
}

impl<'a> Service<'a> {
    pub fn start(rig: &'a Rig, command: &'static str) -> Self {
        Self { rig, command, process: spawn(rig, command).into() }
    }

    pub fn signal(&self, name: &str) {
        self.process.borrow().signal(name);
    }

    pub fn id(&self) -> u32 {
        self.process.borrow().id()
    }

    /// `kill -9`.
    pub fn kill_and_restart(&self) {
        self.revive();
        self.signal("KILL");
        self.process.replace(spawn(self.rig, self.command));
    }

    /// A gateway may fail to start while its database is down, and may never stop once it has.
    pub fn revive(&self) {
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

    fn url(&self, path: &str) -> Option<String> {
        let log = self.process.borrow().start_of_stderr();
        let address = log.split_once(r#""address":""#)?.1.split_once('"')?.0;
        Some(format!("http://{address}{path}"))
    }

    /// `Some` if it answers that it cannot write.
    pub async fn is_unready(&self) -> Option<()> {
        let request = client().get(self.url("/readyz")?).timeout(Duration::from_secs(3));
        (request.send().await.ok()?.status() == 503).then_some(())
    }

    /// Over HTTP. `None` unless every one is acknowledged.
    pub async fn submit(&self, notes: &[Value]) -> Option<()> {
        let request = client().post(self.url("/v1/batches")?).json(notes);
        let answer: Value =
            request.timeout(Duration::from_secs(3)).send().await.ok()?.json().await.ok()?;
        let is_stored = |result: &Value| result["status"] == 200 || result["status"] == 202;
        answer["results"].as_array()?.iter().all(is_stored).then_some(())
    }
}

fn spawn(rig: &Rig, command: &str) -> Process {
    rig.spawn(&[command, "--log-format", "json"], b"")
}

/// Runs `work`, and revives the services meanwhile.
pub async fn supervised<T>(services: &[Service<'_>], work: impl Future<Output = T>) -> T {
    let supervise = async {
        loop {
            services.iter().for_each(Service::revive);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        done = work => done,
        never = supervise => never,
    }
}
