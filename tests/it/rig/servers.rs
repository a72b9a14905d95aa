//! The PostgreSQL and RabbitMQ that `scripts/with-servers` provides.

use std::{fs, path::PathBuf, process::Command};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Postgres,
    RabbitMq,
}

pub struct Server {
    kind: &'static str,
    pub folder: PathBuf,
    is_own: bool,
}

fn root() -> PathBuf {
    std::env::var_os("DIDSEND_SERVERS").expect("this test needs servers; run `scripts/test`").into()
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}

impl Server {
    pub fn shared(kind: Kind) -> Self {
        Self { kind: kind.into(), folder: root().join(<&str>::from(kind)), is_own: false }
    }

    /// For a test that stops it, or needs these lines in its config.
    pub async fn own(kind: Kind, config: &str) -> Self {
        let server = Self { kind: kind.into(), folder: root().join(unique("own")), is_own: true };
        fs::create_dir(&server.folder).unwrap();
        fs::write(server.folder.join("extra.conf"), config).unwrap();
        server.act("start").await;
        server
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/server"));
        command.args([self.kind, action]).arg(&self.folder);
        command
    }

    /// `start`, `stop` or `kill`.
    pub async fn act(&self, action: &str) {
        assert!(self.is_own, "other tests are using this server");
        let mut command = self.command(action);
        let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn url(&self) -> String {
        fs::read_to_string(self.folder.join("url")).unwrap().trim().into()
    }

    pub fn tls_url(&self) -> String {
        fs::read_to_string(self.folder.join("tls-url")).unwrap().trim().into()
    }

    /// The URL of a new, empty database.
    pub async fn database(&self) -> String {
        let (url, name) = (self.url(), unique("test"));
        let mut server = super::Database::at(&format!("{url}/postgres")).await;
        server.run(&format!("CREATE DATABASE {name}")).await;
        format!("{url}/{name}")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.is_own {
            drop(self.command("kill").output());
        }
    }
}
