//! [`Rig`]: one test's temporary folder, config and mock vendor, and the commands it runs there.

use std::{fs, path::PathBuf};

use mock_provider::{Behaviour, MockProvider};
use serde_json::Value;
use tempfile::TempDir;
use toml::Table;

use super::{
    builders::{ids, notification},
    database::Database,
    gateway::Gateway,
    inspect::recipients_of,
    process::{CommandOutput, Process},
    servers::{Server, ServerKind},
    wait::{wait_for_some, wait_until},
};

/// What the vendor offers to resolve a doubt: an idempotency key, a lookup, both or neither.
/// This sets up both the mock and the config, so that the two agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VendorOffers {
    KeyAndLookup,
    Key,
    Lookup,
    Nothing,
}

/// The config starts as `base.toml`, whose only vendor is named `acme` and is played by `mock`.
pub struct Rig {
    pub mock: MockProvider,
    /// Environment variables for each process that the rig starts.
    pub env: Vec<(&'static str, String)>,
    /// Arguments for the shell's `ulimit`, applied to each process that the rig starts.
    pub ulimit: Option<&'static str>,
    folder: TempDir,
    config: Table,
}

impl Rig {
    /// Uses the ledger that `DIDSEND_TEST_LEDGER` names. `scripts/test` runs the suite on both.
    pub async fn new(offers: VendorOffers) -> Self {
        match std::env::var("DIDSEND_TEST_LEDGER").as_deref() {
            Ok("postgres") => Self::on_postgres(offers).await,
            Ok("sqlite") | Err(_) => Self::on_sqlite(offers).await,
            Ok(other) => panic!("DIDSEND_TEST_LEDGER is sqlite or postgres, not {other}"),
        }
    }

    pub async fn on_postgres(offers: VendorOffers) -> Self {
        Self::on_server(&Server::shared(ServerKind::Postgres), offers).await
    }

    pub async fn on_server(postgres: &Server, offers: VendorOffers) -> Self {
        let mut rig = Self::on_sqlite(offers).await;
        rig.set(&format!("database = '{}'", postgres.create_database().await));
        rig
    }

    pub async fn on_sqlite(offers: VendorOffers) -> Self {
        let key = matches!(offers, VendorOffers::KeyAndLookup | VendorOffers::Key);
        let lookup = matches!(offers, VendorOffers::KeyAndLookup | VendorOffers::Lookup);
        let mock =
            MockProvider::start(Behaviour { key, lookup, ..Behaviour::default() }).await.unwrap();
        let mut rig = Self {
            mock,
            env: Vec::new(),
            ulimit: None,
            folder: TempDir::new().unwrap(),
            config: Table::new(),
        };
        rig.set(include_str!("base.toml"));
        if !key {
            rig.unset("vendors.acme.idempotency");
        }
        if !lookup {
            rig.unset("vendors.acme.lookup").set("vendors.acme.settle = '100ms'");
        }
        rig
    }

    /// Merges TOML into the config file, after replacing the word `MOCK` with the mock's URL.
    pub fn set(&mut self, toml: &str) -> &mut Self {
        merge(&mut self.config, toml.replace("MOCK", &self.mock.url()).parse().unwrap());
        self.save_config()
    }

    pub fn replace_config(&mut self, toml: &str) -> &mut Self {
        self.config.clear();
        self.set(toml)
    }

    /// Removes a key, such as `vendors.acme.lookup`, from the config file.
    pub fn unset(&mut self, path: &str) -> &mut Self {
        let mut keys: Vec<_> = path.split('.').collect();
        let last = keys.pop().unwrap();
        let mut table = &mut self.config;
        for key in keys {
            table = table[key].as_table_mut().unwrap();
        }
        table.remove(last).unwrap();
        self.save_config()
    }

    fn save_config(&mut self) -> &mut Self {
        self.write("didsend.toml", self.config.to_string());
        self
    }

    /// For tests that wait for a call's deadline to pass.
    pub fn use_short_timeout(&mut self) -> &mut Self {
        if self.config["vendors"]["acme"]["kind"].as_str() == Some("smtp") {
            self.set("vendors.acme.reply_timeout = '1500ms'");
        }
        self.set("vendors.acme.timeout = '1500ms'")
    }

    /// Adds a vendor with no idempotency key and no lookup.
    pub fn add_vendor(&mut self, name: &str, url: &str) -> &mut Self {
        self.set(&format!(
            r#"[vendors.{name}]
            kind = "http"
            send = {{ url = "{url}/send", json = {{ to = "{{{{ to }}}}", body = "{{{{ body }}}}" }}, message_id = "$.id" }}"#
        ))
    }

    /// Adds the vendor `backup`, and a default route `codes` that tries `acme` and then `backup`.
    /// Returns the backup's mock.
    pub async fn add_backup(&mut self) -> MockProvider {
        let backup = MockProvider::start(Behaviour::default()).await.unwrap();
        self.add_vendor("backup", &backup.url());
        self.set("default_route = 'codes'\nroutes.codes.vendors = ['acme', 'backup']");
        backup
    }

    /// Writes a new `server.pem` and `server.key` for 127.0.0.1, and returns the certificate.
    pub fn new_certificate(&self) -> reqwest::Certificate {
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout server.key -out server.pem";
        let mut openssl = std::process::Command::new("openssl");
        let made = openssl.args(arguments.split(' ')).current_dir(self.path("")).output();
        assert!(made.unwrap().status.success());
        reqwest::Certificate::from_pem(&fs::read(self.path("server.pem")).unwrap()).unwrap()
    }

    /// Makes the rig's processes trust this server's TLS certificate, which is for `localhost`.
    pub fn trust(&mut self, server: &Server) {
        self.env.push(("SSL_CERT_FILE", server.folder.join("ca.pem").display().to_string()));
    }

    /// The path of a file in the rig's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Starts `didsend` in the rig's folder, and does not wait for it.
    pub fn spawn(&self, args: &[&str], stdin: &[u8]) -> Process {
        match self.ulimit {
            Some(limit) => Process::spawn_limited(limit, self.folder.path(), args, &self.env),
            None => Process::spawn(self.folder.path(), args, &self.env, stdin),
        }
    }

    /// Runs a `didsend` command to its end. The command is split into arguments at each space.
    pub async fn run(&self, command: &str) -> CommandOutput {
        self.spawn(&command.split(' ').collect::<Vec<_>>(), b"").finish().await
    }

    /// Runs a command with `--json`, checks that it succeeds, and parses its output.
    pub async fn run_json(&self, command: &str) -> Value {
        self.run(&format!("{command} --json")).await.expect_exit(0).json()
    }

    /// Runs a command again and again until it succeeds. Some, such as `resolve --as failed`, are
    /// refused until enough time has passed.
    pub async fn run_until_allowed(&self, command: &str) {
        wait_until(command, async || self.run(command).await.exit_code == Some(0)).await;
    }

    /// Stores notifications with the first `count` [`ids`]. This needs no gateway.
    pub async fn enqueue(&self, count: usize) {
        let lines: String = ids(count).iter().map(|id| format!("{}\n", notification(id))).collect();
        self.write("backlog.jsonl", lines);
        self.run("send --file backlog.jsonl").await.expect_exit(0);
    }

    /// Starts a gateway, and waits until it is listening.
    pub async fn serve(&self) -> Gateway {
        self.serve_with_flags(&[]).await
    }

    pub async fn serve_with_flags(&self, flags: &[&str]) -> Gateway {
        let serve = ["serve", "--log-format", "json", "--log-level", "debug"];
        Gateway::once_listening(self.spawn(&[&serve, flags].concat(), b"")).await
    }

    /// The config's `database`, or else the path of the default SQLite file.
    pub fn ledger_url(&self) -> String {
        match self.config.get("database").and_then(|url| url.as_str()) {
            Some(url) => url.into(),
            None => self.path("didsend.db").display().to_string(),
        }
    }

    /// Opens a new SQL connection to the ledger.
    pub async fn open_ledger(&self) -> Database {
        let mut ledger = Database::connect(&self.ledger_url()).await;
        ledger.run(ledger.sqlite_or_postgres("SELECT 1", "SET search_path = didsend")).await;
        ledger
    }

    /// The recipient of each message that the mock delivered, sorted. A duplicate appears twice.
    pub fn recipients(&self) -> Vec<String> {
        let mut recipients = recipients_of(&self.mock);
        recipients.sort();
        recipients
    }

    /// How many calls the mock received for this recipient, and how many messages it delivered.
    pub fn calls_and_deliveries(&self, to: &str) -> (usize, usize) {
        let calls = self.mock.received().iter().filter(|call| call.to == to).count();
        (calls, self.mock.record().delivered.iter().filter(|message| message.to == to).count())
    }

    /// Waits until the archive has at least `count` entries, and returns them oldest first.
    pub async fn wait_for_archived(&self, count: usize) -> Vec<Value> {
        wait_for_some(&format!("{count} messages are archived"), async || {
            let mut entries = self.run_json("archive list").await["items"].as_array()?.clone();
            entries.reverse();
            if entries.len() >= count { Some(entries) } else { None }
        })
        .await
    }

    /// Waits until the mock has received at least this many calls in all.
    pub async fn wait_for_calls(&self, calls: u64) {
        wait_until("the vendor is called", async || self.mock.record().calls >= calls).await;
    }

    /// Waits for several more lookups, which gives the reconciler the chance to act wrongly.
    pub async fn wait_for_more_lookups(&self) {
        let enough = self.mock.record().lookups + 6;
        wait_until("more lookups are made", async || self.mock.record().lookups >= enough).await;
    }
}

/// Merges nested tables key by key. Any other value in `from` replaces the value in `into`.
fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(into)), toml::Value::Table(from)) => merge(into, from),
            (_, value) => {
                into.insert(key, value);
            }
        }
    }
}
