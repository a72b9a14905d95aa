//! A running `didsend`, and what it prints.

use std::{
    fs,
    io::Read,
    path::Path,
    process::{Child, Command},
};

use serde_json::Value;
use tempfile::TempDir;

use super::until;

const PROGRAM: &str = env!("CARGO_BIN_EXE_didsend");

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
        Self::of(Command::new(PROGRAM), folder, args, env, input)
    }

    pub fn spawn_limited(
        ulimit: &str,
        folder: &Path,
        args: &[&str],
        env: &[(&str, String)],
    ) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"ulimit {ulimit} && exec "$0" "$@""#), PROGRAM]);
        Self::of(shell, folder, args, env, b"")
    }

    fn of(
        mut command: Command,
        folder: &Path,
        args: &[&str],
        env: &[(&str, String)],
        input: &[u8],
    ) -> Self {
        let streams = TempDir::new().unwrap();
        fs::write(streams.path().join("stdin"), input).unwrap();
        let child = command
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

    /// However long the log has grown.
    pub fn start_of_stderr(&self) -> String {
        let (file, mut start) = (fs::File::open(self.streams.path().join("stderr")), Vec::new());
        file.unwrap().take(8192).read_to_end(&mut start).unwrap();
        String::from_utf8_lossy(&start).into()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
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
        if std::thread::panicking() {
            let log = self.stderr();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("call ended")).collect();
            eprintln!(
                "didsend's last words:\n{}",
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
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
