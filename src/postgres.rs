//! Reaching a PostgreSQL server, for the ledger or for an outbox.

use std::{fmt, io, str::FromStr, time::Duration};

use sqlx::{Connection, PgConnection, migrate::MigrateError, postgres::PgConnectOptions};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than a wait for a lock, so it ends only a wait for a server that has vanished.
const REPLY_PATIENCE: Duration = Duration::from_secs(20);

/// sqlx ignores any other, and a misspelled `sslmode` must not pass in silence.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

/// Displays without its password.
#[derive(Clone)]
pub struct Server(pub Box<PgConnectOptions>);

impl FromStr for Server {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "must be a URL such as \"postgres://user:password@host/database\", with any \
                    special character in the password percent-encoded";
        let url = url::Url::parse(text).ok();
        let url =
            url.filter(|url| matches!(url.scheme(), "postgres" | "postgresql")).ok_or(form)?;
        if let Some((name, _)) = url.query_pairs().find(|(name, _)| !PARAMETERS.contains(&&**name))
        {
            // With an `@` after it, the `?` is part of a password.
            let known = PARAMETERS.join(", ");
            let unknown = format!("has the unknown parameter `{name}`; use only {known}");
            return Err(if name.contains('@') { form.into() } else { unknown });
        }
        let options: PgConnectOptions = text.parse().map_err(|error| format!("{error}"))?;
        let name = options.get_application_name().unwrap_or("didsend").to_owned();
        Ok(Self(Box::new(options.application_name(&name))))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.0.get_database().unwrap_or(self.0.get_username());
        write!(f, "postgres://{}:{}/{database}", self.0.get_host(), self.0.get_port())
    }
}

impl Server {
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        within(CONNECT_PATIENCE, PgConnection::connect_with(&self.0)).await
    }
}

/// After an error from this, the connection must be dropped.
pub async fn patiently<T>(request: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    within(REPLY_PATIENCE, request).await
}

async fn within<T>(
    patience: Duration,
    request: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let silence = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {patience:?}"));
    tokio::time::timeout(patience, request).await.map_err(silence)?
}

/// The server's own words, without the line of its source that sqlx adds.
pub fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Migrate(error) => match &**error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                describe(error)
            }
            error => error.to_string(),
        },
        error if error.to_string().contains("UnknownIssuer") => {
            "its certificate is not trusted; name its authority with `sslrootcert` in the URL"
                .into()
        }
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::PoolTimedOut => "no connection could be had in time".into(),
        error => error.to_string(),
    }
}
