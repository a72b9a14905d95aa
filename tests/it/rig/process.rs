//! A running `didsend`, and its output.

use std::{
    fs,
    io::Read,
    path::Path,
    process::{Child, Command},
};

use serde_json::Value;
use tempfile::TempDir;

use super::wait::wait_for_some;

/// The binary that cargo built for these tests, unless `DIDSEND_TEST_BINARY` names another.
fn program() -> String {
    std::env::var("DIDSEND_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_didsend").into())
}

/// The process is killed when this is dropped.
pub struct Process {
    child: Child,
    /// Holds the files `stdin`, `stdout` and `stderr`.
    streams: TempDir,
}

#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(folder: &Path, args: &[&str], env: &[(&str, String)], stdin: &[u8]) -> Self {
        Self::start(Command::new(program()), folder, args, env, stdin)
    }

    /// Runs the process under the shell's `ulimit` with these arguments, such as `-n 120`.
    pub fn spawn_limited(
        ulimit: &str,
        folder: &Path,
        args: &[&str],
        env: &[(&str, String)],
    ) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"ulimit {ulimit} && exec "$0" "$@""#), &program()]);
        Self::start(shell, folder, args, env, b"")
    }

    fn start(
        mut command: Command,
        folder: &Path,
        args: &[&str],
        env: &[(&str, String)],
        stdin: &[u8],
    ) -> Self {
        let streams = TempDir::new().unwrap();
        fs::write(streams.path().join("stdin"), stdin).unwrap();
        let child = command
            .current_dir(folder)
            .args(args)
            .env_remove("DIDSEND_CONFIG")
            .env_remove("DIDSEND_URL")
            .env_remove("DIDSEND_TOKEN")
            // No test may find this machine's own AWS credentials, or ask the network for any.
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env_remove("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            .env_remove("AWS_CONTAINER_CREDENTIALS_FULL_URI")
            .env_remove("AWS_WEB_IDENTITY_TOKEN_FILE")
            .env_remove("AWS_ACCESS_KEY_ID")
            .env_remove("AWS_PROFILE")
            .env("AWS_CONFIG_FILE", "aws-config")
            .env("AWS_SHARED_CREDENTIALS_FILE", "aws-credentials")
            // A debug build takes longer to read the system's certificates than to run most commands.
            .env(
                "SSL_CERT_FILE",
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/rig/unused-ca.pem"),
            )
            .env_remove("SSL_CERT_DIR")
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

    /// The first 8 KiB of the log, which is quick to read however long the log has grown.
    pub fn start_of_stderr(&self) -> String {
        let file = fs::File::open(self.streams.path().join("stderr")).unwrap();
        let mut start = Vec::new();
        file.take(8192).read_to_end(&mut start).unwrap();
        String::from_utf8_lossy(&start).into()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends a signal, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the process to exit.
    pub async fn finish(mut self) -> CommandOutput {
        let status = wait_for_some("didsend exits", async || self.child.try_wait().unwrap()).await;
        CommandOutput { exit_code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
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
                "the end of didsend's log:\n{}",
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn expect_exit(self, expected: i32) -> Self {
        assert_eq!(
            self.exit_code,
            Some(expected),
            "stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
