//! A folder, a config and a mock vendor for each test.

pub mod adapter;
mod browser;
mod database;
mod endpoint;
mod gateway;
mod process;
mod proxy;
pub mod queue;
mod servers;
mod staff;

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

pub use mock_provider::{
    Act, Behaviour, Dialect, Faults, Lookup, MockProvider, Refusal, ResponseTemplate, Stage, Wire,
};
pub use serde_json::{Value, json};
use tempfile::TempDir;
use toml::Table;

pub use self::{
    browser::Browser,
    database::Database,
    endpoint::{Endpoint, OTHER_SECRET, SECRET},
    gateway::{Gateway, client},
    process::{Outcome, Process},
    proxy::{Flow, Proxy, at_a_distance, listen},
    queue::Queue,
    servers::{Kind, Server, unique},
};

pub const TO: &str = "+15550100";

/// What the vendor offers to settle a doubt. The mock and the config agree on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Offers {
    Both,
    Key,
    Lookup,
    Neither,
}

pub struct Rig {
    pub mock: MockProvider,
    pub env: Vec<(&'static str, String)>,
    /// Arguments of the shell's `ulimit`, for each process.
    pub ulimit: Option<&'static str>,
    folder: TempDir,
    config: Table,
}

impl Rig {
    /// On the ledger that this run is for. `scripts/test` makes a run for each.
    pub async fn new(offers: Offers) -> Self {
        match std::env::var("DIDSEND_TEST_LEDGER").as_deref() {
            Ok("postgres") => Self::on_postgres(offers).await,
            Ok("sqlite") | Err(_) => Self::on_sqlite(offers).await,
            Ok(other) => panic!("DIDSEND_TEST_LEDGER is sqlite or postgres, not {other}"),
        }
    }

    pub async fn on_postgres(offers: Offers) -> Self {
        Self::on(&Server::shared(Kind::Postgres), offers).await
    }

    pub async fn on(postgres: &Server, offers: Offers) -> Self {
        let mut rig = Self::on_sqlite(offers).await;
        rig.set(&format!("database = '{}'", postgres.database().await));
        rig
    }

    pub async fn on_sqlite(offers: Offers) -> Self {
        let key = matches!(offers, Offers::Both | Offers::Key);
        let lookup = matches!(offers, Offers::Both | Offers::Lookup);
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

    /// Merges TOML into the config. `MOCK` in it stands for the mock's URL.
    pub fn set(&mut self, toml: &str) -> &mut Self {
        fn merge(into: &mut Table, from: Table) {
            for (key, value) in from {
                match (into.get_mut(&key), value) {
                    (Some(toml::Value::Table(into)), toml::Value::Table(from)) => merge(into, from),
                    (_, value) => drop(into.insert(key, value)),
                }
            }
        }
        merge(&mut self.config, toml.replace("MOCK", &self.mock.url()).parse().unwrap());
        self.save()
    }

    /// Replaces the whole config.
    pub fn reset(&mut self, toml: &str) -> &mut Self {
        self.config.clear();
        self.set(toml)
    }

    pub fn unset(&mut self, path: &str) -> &mut Self {
        let mut keys: Vec<_> = path.split('.').collect();
        let last = keys.pop().unwrap();
        let table =
            keys.iter().fold(&mut self.config, |table, key| table[*key].as_table_mut().unwrap());
        table.remove(last).unwrap();
        self.save()
    }

    /// For tests that wait for a call's deadline to pass.
    pub fn impatient(&mut self) -> &mut Self {
        self.set("vendors.acme.timeout = '1500ms'")
    }

    /// Adds a vendor with no key and no lookup.
    pub fn add_vendor(&mut self, name: &str, url: &str) -> &mut Self {
        self.set(&format!(
            r#"[vendors.{name}]
            kind = "http"
            send = {{ url = "{url}/send", json = {{ to = "{{{{ to }}}}", body = "{{{{ body }}}}" }}, message_id = "$.id" }}"#
        ))
    }

    /// Makes `acme` and then `backup` the default route, `codes`. The backup offers nothing.
    pub async fn add_backup(&mut self) -> MockProvider {
        let backup = MockProvider::start(Behaviour::default()).await.unwrap();
        self.add_vendor("backup", &backup.url());
        self.set("default_route = 'codes'\nroutes.codes.vendors = ['acme', 'backup']");
        backup
    }

    /// Stores `count` notifications, with no gateway.
    pub async fn enqueue(&self, count: usize) {
        self.write(
            "backlog.jsonl",
            ids(count).iter().map(|id| format!("{}\n", note(id))).collect::<String>(),
        );
        self.run("send --file backlog.jsonl").await.expect(0);
    }

    fn save(&mut self) -> &mut Self {
        self.write("didsend.toml", self.config.to_string());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn spawn(&self, args: &[&str], input: &[u8]) -> Process {
        match self.ulimit {
            Some(limit) => Process::spawn_limited(limit, self.folder.path(), args, &self.env),
            None => Process::spawn(self.folder.path(), args, &self.env, input),
        }
    }

    /// Runs `didsend` with these words, split at spaces.
    pub async fn run(&self, words: &str) -> Outcome {
        self.spawn(&words.split(' ').collect::<Vec<_>>(), b"").finish().await
    }

    /// The output of a command that must succeed.
    pub async fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --json")).await.expect(0).json()
    }

    pub async fn serve(&self) -> Gateway {
        Gateway::start(self).await
    }

    /// A gateway, and the notification `n`, which has met these acts and is UNKNOWN.
    pub async fn in_doubt(&self, acts: impl IntoIterator<Item = Act>) -> Gateway {
        self.mock.script(TO, acts);
        let gateway = self.serve().await;
        gateway.send("n", TO).await;
        gateway.until("n", "UNKNOWN").await;
        gateway
    }

    pub fn database(&self) -> String {
        let file = || self.path("didsend.db").display().to_string();
        self.config.get("database").and_then(|url| url.as_str()).map_or_else(file, Into::into)
    }

    pub async fn ledger(&self) -> Database {
        let mut ledger = Database::at(&self.database()).await;
        ledger.run(ledger.either("SELECT 1", "SET search_path = didsend")).await;
        ledger
    }

    /// Who got a message, once for each message, in order of name.
    pub fn recipients(&self) -> Vec<String> {
        let mut recipients = delivered(&self.mock);
        recipients.sort();
        recipients
    }

    /// Oldest first, once there are `count` entries.
    pub async fn until_archived(&self, count: usize) -> Vec<Value> {
        until(&format!("{count} messages are archived"), async || {
            let items = self.json("archive list").await["items"].as_array()?.clone();
            (items.len() >= count).then(|| items.into_iter().rev().collect())
        })
        .await
    }

    /// How many calls the vendor got for this recipient, and how many messages it sent them.
    pub fn calls_and_deliveries(&self, to: &str) -> (usize, usize) {
        let calls = self.mock.received().iter().filter(|call| call.to == to).count();
        (calls, self.mock.record().delivered.iter().filter(|message| message.to == to).count())
    }

    pub async fn until_calls(&self, calls: u64) {
        until("the vendor is called", async || (self.mock.record().calls >= calls).then_some(()))
            .await;
    }

    /// Waits for the reconciler to go round several more times.
    pub async fn until_more_lookups(&self) {
        let enough = self.mock.record().lookups + 6;
        until("more lookups", async || (self.mock.record().lookups >= enough).then_some(())).await;
    }
}

/// Waits on a condition. The limit only turns a hang into a failure.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Who got a message from this vendor, once for each message.
pub fn delivered(mock: &MockProvider) -> Vec<String> {
    mock.record().delivered.into_iter().map(|message| message.to).collect()
}

/// An address that refuses connections, and that no other test can take while the socket lives.
pub fn dead_address() -> (tokio::net::TcpSocket, std::net::SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A notification whose recipient is its ID, so that the vendor's record names it.
pub fn note(id: &str) -> Value {
    json!({ "id": id, "to": id, "body": "Hello" })
}

pub fn note_with(id: &str, fields: Value) -> Value {
    let mut note = note(id);
    note.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    note
}

/// `count` IDs, in order of name.
pub fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("n{number:05}")).collect()
}

/// A record's history entries of one kind.
pub fn entries<'a>(record: &'a Value, event: &str) -> Vec<&'a Value> {
    record["history"].as_array().unwrap().iter().filter(|entry| entry["event"] == event).collect()
}

/// These members of an object, in this order.
pub fn pick<const N: usize>(object: &Value, names: [&str; N]) -> Value {
    names.iter().map(|&name| object[name].clone()).collect()
}

pub fn status(code: u16) -> ResponseTemplate {
    ResponseTemplate::new(code)
}

pub fn reply(code: u16, body: Value) -> ResponseTemplate {
    status(code).set_body_json(body)
}

pub fn lose_reply() -> Act {
    Act::deliver().over(Wire::Closed)
}

pub fn answering(reply: ResponseTemplate) -> Lookup {
    Lookup::Answering(Box::new(reply))
}

pub fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Every state in a record's history, with repeats folded.
pub fn states(record: &Value) -> Vec<&str> {
    let history = record["history"].as_array().unwrap().iter();
    let mut states: Vec<_> = history.map(|entry| entry["state"].as_str().unwrap()).collect();
    states.dedup();
    states
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    for part in parts {
        assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
    }
}

/// These members of each of a list's items.
pub fn each<const N: usize>(list: &Value, names: [&str; N]) -> Value {
    list["items"].as_array().unwrap().iter().map(|item| pick(item, names)).collect()
}
