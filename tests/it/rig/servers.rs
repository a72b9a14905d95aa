//! The real servers that `scripts/server` runs: shared by all tests, or a test's own.

use std::{fs, path::PathBuf, process::Command};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Postgres,
    RabbitMq,
    /// Never shared, and neither is PgBouncer.
    Nginx,
    PgBouncer,
}

pub struct Server {
    kind: &'static str,
    pub folder: PathBuf,
    is_own: bool,
    env: Vec<(String, String)>,
}

fn root() -> PathBuf {
    std::env::var_os("DIDSEND_SERVERS").expect("this test needs servers; run `scripts/test`").into()
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}

impl Server {
    pub fn shared(kind: Kind) -> Self {
        let folder = root().join(<&str>::from(kind));
        Self { kind: kind.into(), folder, is_own: false, env: Vec::new() }
    }

    /// For a test that stops it, or needs these lines in its config.
    pub async fn own(kind: Kind, config: &str) -> Self {
        Self::own_with_env(kind, config, &[]).await
    }

    /// The server gets these environment variables each time it starts. Under root, PostgreSQL
    /// runs as `nobody`, who must be able to read any file that they name.
    pub async fn own_with_env(kind: Kind, config: &str, env: &[(&str, String)]) -> Self {
        let env = env.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let folder = root().join(unique("own"));
        let server = Self { kind: kind.into(), folder, is_own: true, env };
        fs::create_dir(&server.folder).unwrap();
        fs::write(server.folder.join("extra.conf"), config).unwrap();
        server.act("start").await;
        server
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/server"));
        command.args([self.kind, action]).arg(&self.folder);
        if action == "start" {
            command.envs(self.env.iter().cloned());
        }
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

    /// Makes the rig's processes trust this server's certificate, which is for `localhost`.
    pub fn be_trusted_by(&self, rig: &mut super::Rig) {
        rig.env.push(("SSL_CERT_FILE", self.folder.join("ca.pem").display().to_string()));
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
