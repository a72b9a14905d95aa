//! A child process, and its memory and processor time. It is killed when it is dropped.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::until;

pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// Starts the command. Its output is kept in `folder`, and is shown only if it fails.
    pub fn start(mut command: Command, folder: &Path) -> Result<Self> {
        let log = NamedTempFile::new_in(folder)?;
        let output = File::options().append(true).open(&log)?;
        let child = command.stdout(output.try_clone()?).stderr(output).spawn();
        Ok(Self { child: child.with_context(|| format!("{command:?} did not start"))?, log })
    }

    /// Returns an error with its output if it has ended in failure.
    pub fn has_ended(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait()? else { return Ok(false) };
        ensure!(status.success(), "{status}: {}", fs::read_to_string(&self.log)?);
        Ok(true)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        ensure!(!self.has_ended()?, "it ended too soon: {}", fs::read_to_string(&self.log)?);
        Ok(())
    }

    pub async fn wait(mut self) -> Result<()> {
        until("the process has ended", async || self.has_ended()).await
    }

    /// Sends SIGTERM, and waits for the process to exit.
    pub async fn stop(self) -> Result<()> {
        self.signal("TERM")?;
        self.wait().await
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status()?;
        Ok(())
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the kernel reports no peak memory")?.trim().parse::<f64>()? / 1024.0)
    }

    /// The processor time of all its threads, in user and kernel mode.
    pub fn processor_time(&self) -> Result<Duration> {
        const TICK: Duration = Duration::from_millis(10);
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u32>);
        Ok(TICK * ticks.sum::<Result<u32, _>>()?)
    }

    /// The size of the files that it has unlinked and still has open, as SQLite does with its
    /// temporary files. They take disk space, but no folder lists them.
    pub fn unlinked_bytes(&self) -> f64 {
        let Ok(open) = fs::read_dir(format!("/proc/{}/fd", self.child.id())) else { return 0.0 };
        let files = open.flatten().filter_map(|entry| fs::metadata(entry.path()).ok());
        files.filter(|file| file.nlink() == 0).map(|file| file.len()).sum::<u64>() as f64
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
