//! A running `didsend`, and what it prints.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
};

use serde_json::Value;
use tempfile::TempDir;

use super::until;

/// Killed when dropped.
pub struct Process {
    child: Child,
    streams: TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(folder: &Path, args: &[&str], env: &[(&str, String)], input: &[u8]) -> Self {
        let streams = TempDir::new().unwrap();
        fs::write(streams.path().join("stdin"), input).unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_didsend"))
            .current_dir(folder)
            .args(args)
            .env_remove("DIDSEND_CONFIG")
            .env_remove("DIDSEND_URL")
            .env_remove("DIDSEND_TOKEN")
            .envs(env.iter().cloned())
            .stdin(fs::File::open(streams.path().join("stdin")).unwrap())
            .stdout(fs::File::create(streams.path().join("stdout")).unwrap())
            .stderr(fs::File::create(streams.path().join("stderr")).unwrap())
            .spawn();
        Self { child: child.unwrap(), streams }
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.streams.path().join("stdout")).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.streams.path().join("stderr")).unwrap()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub async fn finish(mut self) -> Outcome {
        let status = until("didsend exits", async || self.child.try_wait().unwrap()).await;
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
