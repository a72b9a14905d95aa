//! The setup of one run: a folder with a config, a new ledger, and a vendor to send to.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    net::{SocketAddr, TcpListener},
    ops::Range,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;

use crate::{
    Bench,
    gateway::Gateway,
    server_url,
    vendor::{Vendor, VendorBehaviour},
};

const CONCURRENCY: usize = 500;

pub struct Setup {
    pub vendor: Vendor,
    /// The ledger's URL, if it is in PostgreSQL.
    pub postgres: Option<String>,
    /// Extra TOML for the config. It is placed inside the vendor's table.
    pub settings: String,
    pub has_lookup: bool,
    address: SocketAddr,
    folder: TempDir,
    binary: PathBuf,
    made: usize,
}

/// An SMS of 120 characters. Its ID and number are in no order, like real ones.
pub fn notification(number: usize, more: &str) -> String {
    let id = id(number);
    let to = recipient(number);
    format!(r#"{{"id":"{id}","to":"{to}","body":"{}"{more}}}"#, "x".repeat(120))
}

pub fn id(number: usize) -> String {
    format!("{:016x}", fastrand::Rng::with_seed(number as u64).u64(..))
}

pub fn recipient(number: usize) -> String {
    format!("+1555{:07}", fastrand::Rng::with_seed(number as u64).u32(..10_000_000))
}

pub async fn new_database() -> Result<String> {
    let server = server_url("postgres")?;
    let name = format!("bench_{}", fastrand::u64(..));
    let mut connection = PgConnection::connect(&format!("{server}/postgres")).await?;
    connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await?;
    Ok(format!("{server}/{name}"))
}

impl Setup {
    pub async fn new(bench: &Bench, behaviour: VendorBehaviour) -> Result<Self> {
        let binary = bench.binary()?;
        Ok(Self {
            vendor: Vendor::start(behaviour)?,
            postgres: if bench.postgres { Some(new_database().await?) } else { None },
            settings: String::new(),
            has_lookup: true,
            address: TcpListener::bind("127.0.0.1:0")?.local_addr()?,
            // Not in /tmp, which may be memory, where fsync costs nothing.
            folder: TempDir::new_in(binary.with_file_name(""))?,
            binary,
            made: 0,
        })
    }

    /// Returns `count` notification numbers that have not been used yet.
    pub fn numbers(&mut self, count: usize) -> Range<usize> {
        self.made += count;
        self.made - count..self.made
    }

    /// Stores new notifications, each with `more` fields, as `didsend send` does.
    pub async fn load(&mut self, count: usize, more: &str) -> Result<()> {
        let mut file = BufWriter::new(File::create(self.folder.path().join("load.jsonl"))?);
        for number in self.numbers(count) {
            writeln!(file, "{}", notification(number, more))?;
        }
        file.flush()?;
        self.run(&["migrate"]).await?;
        self.run(&["send", "--file", "load.jsonl"]).await
    }

    pub async fn run(&self, args: &[&str]) -> Result<()> {
        let mut command = self.command(args)?;
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{args:?} ended with {}: {errors}", output.status);
        Ok(())
    }

    pub async fn serve(&self) -> Result<Gateway> {
        let log = self.folder.path().join("serve.log");
        let process = self.command(&["serve"])?.stderr(File::create(&log)?).spawn()?;
        Gateway::once_ready(process, self.address, log).await
    }

    /// Call this while no gateway runs, so that SQLite has moved its write-ahead log into the file.
    pub async fn stored_bytes(&self) -> Result<f64> {
        let Some(url) = &self.postgres else {
            return Ok(fs::metadata(self.folder.path().join("didsend.db"))?.len() as f64);
        };
        let size = sqlx::query_scalar("SELECT pg_database_size(current_database())::float8");
        Ok(size.fetch_one(&mut PgConnection::connect(url).await?).await?)
    }

    fn command(&self, args: &[&str]) -> Result<Command> {
        fs::write(self.folder.path().join("didsend.toml"), self.config())?;
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        Ok(command)
    }

    fn config(&self) -> String {
        let Self { address, settings, vendor: Vendor { address: vendor, .. }, .. } = self;
        let database = self.postgres.as_deref().unwrap_or("sqlite://didsend.db");
        let lookup = format!(
            "[vendors.acme.lookup]
             url = 'http://{vendor}/messages?{{{{ idempotency_key }}}}'
             records = '$.messages'
             status = '$.status'
             sent = ['accepted']
             failed = []
             settle = '1s'
             retention = '1d'"
        );
        let lookup = if self.has_lookup { &lookup } else { "" };
        let body = "{ reference = '{{ idempotency_key }}', to = '{{ to }}', body = '{{ body }}' }";
        format!(
            "listen = '{address}'
             database = '{database}'
             reconcile.delays = ['1s']
             [vendors.acme]
             kind = 'http'
             concurrency = {CONCURRENCY}
             send = {{ url = 'http://{vendor}/send', json = {body}, message_id = '$.id' }}
             {settings}
             {lookup}"
        )
    }
}
