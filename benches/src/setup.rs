//! The setup of one run: a folder with a config, a new ledger, and a vendor to send to.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    net::TcpListener,
    ops::Range,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{
    Bench,
    database::Database,
    gateway::Gateway,
    ledger::Ledger,
    process::Process,
    vendor::{Vendor, VendorBehaviour},
};

pub const CONCURRENCY: usize = 500;
/// The field that keeps a notification from being sent during a run.
pub const FAR_FUTURE: &str = r#","send_at":"2100-01-01T00:00:00Z""#;

pub struct Setup {
    pub vendor: Vendor,
    pub ledger: Ledger,
    /// Another way to reach the ledger than its own URL, such as through a proxy.
    pub ledger_url: Option<String>,
    pub binary: PathBuf,
    /// Extra TOML for the config. It is placed inside the vendor's table.
    pub settings: String,
    pub concurrency: usize,
    /// The fields that a call carries, beside its reference.
    pub fields: &'static [&'static str],
    pub has_lookup: bool,
    pub lookup_retention: String,
    folder: TempDir,
    made: usize,
}

/// An SMS of 120 characters. Its ID and number are in no order, like real ones.
pub fn notification(number: usize, more: &str) -> String {
    let id = id(number);
    let to = recipient(number);
    format!(r#"{{"id":"{id}","to":"{to}","body":"{}"{more}}}"#, "x".repeat(120))
}

pub fn notifications(numbers: Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(|number| notification(number, ""))
}

pub fn id(number: usize) -> String {
    format!("{:016x}", fastrand::Rng::with_seed(number as u64).u64(..))
}

pub fn recipient(number: usize) -> String {
    format!("+1555{:07}", fastrand::Rng::with_seed(number as u64).u32(..10_000_000))
}

pub fn write_lines(path: &Path, lines: impl Iterator<Item = String>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for line in lines {
        writeln!(file, "{line}")?;
    }
    Ok(file.flush()?)
}

impl Setup {
    /// The ledger is in the database that `--postgres` chooses.
    pub async fn new(bench: &Bench, behaviour: VendorBehaviour) -> Result<Self> {
        let ledger = if bench.postgres {
            Ledger::Postgres(Database::new().await?)
        } else {
            Ledger::Sqlite(bench.new_folder()?)
        };
        Self::with_ledger(bench, behaviour, ledger)
    }

    pub fn with_ledger(bench: &Bench, behaviour: VendorBehaviour, ledger: Ledger) -> Result<Self> {
        Ok(Self {
            vendor: Vendor::start(behaviour)?,
            ledger,
            ledger_url: None,
            binary: bench.binary()?,
            settings: String::new(),
            concurrency: CONCURRENCY,
            fields: &["to", "body"],
            has_lookup: true,
            lookup_retention: "1d".into(),
            folder: bench.new_folder()?,
            made: 0,
        })
    }

    /// The path of a file in the run's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns `count` notification numbers that have not been used yet.
    pub fn numbers(&mut self, count: usize) -> Range<usize> {
        self.made += count;
        self.made - count..self.made
    }

    /// Stores new notifications, each with `more` fields, as `didsend send` does.
    pub async fn load(&mut self, count: usize, more: &str) -> Result<()> {
        let numbers = self.numbers(count);
        self.store("default", numbers.map(|number| notification(number, more))).await
    }

    pub async fn store(&self, tenant: &str, lines: impl Iterator<Item = String>) -> Result<()> {
        write_lines(&self.folder.path().join("load.jsonl"), lines)?;
        self.run(&["migrate"]).await?;
        self.run(&["send", "--tenant", tenant, "--file", "load.jsonl"]).await?;
        Ok(())
    }

    /// Runs a command to its end, and returns its output.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = self.command(args)?;
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        let text = String::from_utf8(output.stdout)?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{args:?} ended with {}: {text}{errors}", output.status);
        Ok(text)
    }

    /// Runs a command whose output may be too large for memory. This blocks the vendor, so no
    /// gateway may be running.
    pub fn for_each_line(
        &self,
        args: &[&str],
        mut take: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let mut child = self.command(args)?.stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("the output was not piped")?);
        let taken = output.lines().try_for_each(|line| take(&line?));
        let status = child.wait()?;
        taken?;
        ensure!(status.success(), "{args:?} ended with {status}");
        Ok(())
    }

    pub fn start(&self, args: &[&str]) -> Result<Process> {
        Process::start(self.command(args)?, self.folder.path())
    }

    /// Starts a gateway on a port of its own, so that several can run together.
    pub async fn serve(&self) -> Result<Gateway> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let name = format!("gateway-{}.toml", address.port());
        let config = format!("listen = '{address}'\n{}", self.config());
        fs::write(self.folder.path().join(&name), config)?;
        Gateway::once_ready(self.start(&["serve", "--config", &name])?, address).await
    }

    fn command(&self, args: &[&str]) -> Result<Command> {
        fs::write(self.folder.path().join("didsend.toml"), self.config())?;
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        Ok(command)
    }

    fn config(&self) -> String {
        let Self { settings, concurrency, lookup_retention, .. } = self;
        let vendor = self.vendor.address;
        let database = self.ledger_url.clone().unwrap_or_else(|| self.ledger.url());
        if matches!(self.vendor.behaviour, VendorBehaviour::Smtp) {
            return format!(
                "database = '{database}'
                 [vendors.acme]
                 kind = 'smtp'
                 host = '127.0.0.1'
                 port = {}
                 tls = 'none'
                 from = 'shop@shop.example'
                 {settings}",
                vendor.port()
            );
        }
        let lookup = format!(
            "[vendors.acme.lookup]
             url = 'http://{vendor}/messages?{{{{ idempotency_key }}}}'
             records = '$.messages'
             status = '$.status'
             sent = ['accepted']
             failed = []
             settle = '1s'
             retention = '{lookup_retention}'"
        );
        let lookup = if self.has_lookup { &lookup } else { "" };
        let fields: Vec<_> =
            self.fields.iter().map(|field| format!("{field} = '{{{{ {field} }}}}'")).collect();
        let body = format!("{{ reference = '{{{{ idempotency_key }}}}', {} }}", fields.join(", "));
        format!(
            "database = '{database}'
             reconcile.delays = ['1s']
             [vendors.acme]
             kind = 'http'
             concurrency = {concurrency}
             send = {{ url = 'http://{vendor}/send', json = {body}, message_id = '$.id' }}
             {settings}
             {lookup}"
        )
    }
}
