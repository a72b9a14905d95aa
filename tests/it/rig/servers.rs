//! Real servers, run by `scripts/server`. A server is either shared by all tests or dedicated to
//! one.

use std::{fs, path::PathBuf, process::Command};

use super::{builders::unique, database::Database};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ServerKind {
    Postgres,
    RabbitMq,
    /// This and the following kinds are only ever dedicated servers.
    Nginx,
    PgBouncer,
    Postfix,
    Mailpit,
    ActiveMq,
    #[cfg(feature = "rocketmq")]
    RocketMq,
    /// Any program. Its config is its command, which must listen at `$PORT`.
    Program,
}

/// A dedicated server is killed when this is dropped.
pub struct Server {
    kind: &'static str,
    pub folder: PathBuf,
    is_dedicated: bool,
    env: Vec<(String, String)>,
}

fn servers_folder() -> PathBuf {
    std::env::var_os("DIDSEND_SERVERS").expect("this test needs servers; run `scripts/test`").into()
}

impl Server {
    pub fn shared(kind: ServerKind) -> Self {
        let folder = servers_folder().join(<&str>::from(kind));
        Self { kind: kind.into(), folder, is_dedicated: false, env: Vec::new() }
    }

    /// Starts a server for a test that stops it, or that needs these lines in its config.
    pub async fn dedicated(kind: ServerKind, config: &str) -> Self {
        Self::dedicated_with_env(kind, config, &[]).await
    }

    /// The server gets these environment variables each time it starts. Under root, PostgreSQL runs
    /// as `nobody`, who must be able to read any file that the variables name.
    pub async fn dedicated_with_env(
        kind: ServerKind,
        config: &str,
        env: &[(&str, String)],
    ) -> Self {
        let env = env.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let folder = servers_folder().join(unique("own"));
        let server = Self { kind: kind.into(), folder, is_dedicated: true, env };
        fs::create_dir(&server.folder).unwrap();
        fs::write(server.folder.join("extra.conf"), config).unwrap();
        server.control("start").await;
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

    /// `action` is `start`, `stop` or `kill`.
    pub async fn control(&self, action: &str) {
        assert!(self.is_dedicated, "other tests are using this server");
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

    pub fn port(&self) -> u16 {
        port_in(&self.url())
    }

    pub fn tls_port(&self) -> u16 {
        port_in(&self.tls_url())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("server.log")).unwrap()
    }

    /// Creates an empty PostgreSQL database, and returns its URL.
    pub async fn create_database(&self) -> String {
        let url = self.url();
        let name = unique("test");
        let mut server = Database::connect(&format!("{url}/postgres")).await;
        server.run(&format!("CREATE DATABASE {name}")).await;
        format!("{url}/{name}")
    }
}

fn port_in(url: &str) -> u16 {
    url.rsplit(':').next().unwrap().parse().unwrap()
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.is_dedicated {
            drop(self.command("kill").output());
        }
    }
}
