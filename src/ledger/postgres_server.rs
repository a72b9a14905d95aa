//! Parses a PostgreSQL URL and connects to its server, for the ledger or for an outbox.

use std::{fmt, io, str::FromStr, time::Duration};

use sqlx::{Connection, PgConnection, migrate::MigrateError, postgres::PgConnectOptions};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// This is longer than `lock_timeout`, so it expires only if the server has vanished.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

/// The parameters that a URL may have. sqlx would silently ignore a misspelled `sslmode`.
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

/// A server and the credentials for it. It displays without the password.
#[derive(Clone)]
pub struct PostgresServer {
    options: Box<PgConnectOptions>,
    /// Present if the URL has `options` that consist of settings.
    behind_pooler: Option<Box<BehindPooler>>,
}

/// PgBouncer refuses a connection that has `options`, so those settings are made after connecting.
#[derive(Clone)]
struct BehindPooler {
    options: PgConnectOptions,
    settings: Vec<(String, String)>,
}

impl FromStr for PostgresServer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected_form = "must be a URL such as \"postgres://user:password@host/database\", with any \
                    special character in the password percent-encoded";
        let url = Url::parse(text).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))
            .ok_or(expected_form)?;
        if let Some((name, _)) = url.query_pairs().find(|(name, _)| !PARAMETERS.contains(&&**name))
        {
            // If an `@` follows, the `?` was part of a password, which must not be shown.
            let known = PARAMETERS.join(", ");
            let unknown = format!("has the unknown parameter `{name}`; use only {known}");
            return Err(if name.contains('@') { expected_form.into() } else { unknown });
        }
        let options = Box::new(connect_options(&url)?);
        Ok(Self { options, behind_pooler: BehindPooler::from_url(&url).map(Box::new) })
    }
}

fn connect_options(url: &Url) -> Result<PgConnectOptions, String> {
    let options: PgConnectOptions = url.as_str().parse().map_err(|error| format!("{error}"))?;
    let name = options.get_application_name().unwrap_or("didsend").to_owned();
    // PgBouncer refuses `extra_float_digits`. It affects only floats sent as text, and we read
    // none.
    Ok(options.application_name(&name).extra_float_digits(None))
}

impl fmt::Display for PostgresServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.options;
        let database = options.get_database().unwrap_or(options.get_username());
        write!(f, "postgres://{}:{}/{database}", options.get_host(), options.get_port())
    }
}

impl PostgresServer {
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let connected = within(CONNECT_TIMEOUT, PgConnection::connect_with(&self.options)).await;
        match (connected, &self.behind_pooler) {
            (Err(error), Some(behind_pooler)) if is_refused_parameter(&error) => {
                within(CONNECT_TIMEOUT, behind_pooler.connect()).await
            }
            (connected, _) => connected,
        }
    }
}

impl BehindPooler {
    fn from_url(url: &Url) -> Option<Self> {
        let (given, others): (Vec<_>, Vec<_>) =
            url.query_pairs().partition(|(name, _)| name == "options");
        if given.is_empty() {
            return None;
        }
        let mut settings = Vec::new();
        for (_, text) in given {
            settings.extend(parse_settings(&text)?);
        }
        let mut without_options = url.clone();
        without_options.query_pairs_mut().clear().extend_pairs(others);
        Some(Self { options: connect_options(&without_options).ok()?, settings })
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = PgConnection::connect_with(&self.options).await?;
        for (name, value) in &self.settings {
            set_config(&mut connection, name, value).await?;
            // The ledger overrides a search path that was set in the session, unless
            // `didsend.search_path` names it too.
            if name == "search_path" {
                set_config(&mut connection, "didsend.search_path", value).await?;
            }
        }
        Ok(connection)
    }
}

async fn set_config(connection: &mut PgConnection, name: &str, value: &str) -> sqlx::Result<()> {
    let query = sqlx::query("SELECT set_config($1, $2, false)").bind(name).bind(value);
    query.execute(connection).await.map(drop)
}

/// Reads `-c NAME=VALUE` and `--NAME=VALUE` as the server does. `None` if there is anything else.
fn parse_settings(options: &str) -> Option<Vec<(String, String)>> {
    let mut words = split_words(options).into_iter();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.as_str() {
            "-c" => words.next()?,
            word => word.strip_prefix("-c").or(word.strip_prefix("--"))?.to_owned(),
        };
        let (name, value) = setting.split_once('=')?;
        settings.push((name.replace('-', "_").to_ascii_lowercase(), value.to_owned()));
    }
    Some(settings)
}

/// Splits at white space. A backslash makes the next character part of the word.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == '\\' {
            word.extend(characters.next());
        } else if character.is_ascii_whitespace() {
            words.push(std::mem::take(&mut word));
        } else {
            word.push(character);
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// PgBouncer gives all its errors one code, so only the message identifies this error.
fn is_refused_parameter(error: &sqlx::Error) -> bool {
    let refusal = "unsupported startup parameter";
    error.as_database_error().is_some_and(|error| error.message().starts_with(refusal))
}

/// Limits the wait for the server's reply. After an error, the connection must be dropped.
pub async fn with_timeout<T>(request: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    within(REPLY_TIMEOUT, request).await
}

async fn within<T>(
    limit: Duration,
    request: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}"));
    tokio::time::timeout(limit, request).await.map_err(timed_out)?
}

/// Describes an error in the server's own words, without the source line that sqlx adds.
pub fn describe_error(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(refusal) if is_refused_parameter(error) => format!(
            "{}; through a pooler, leave PGOPTIONS unset, and put only `-c NAME=VALUE` in the \
             URL's `options`",
            refusal.message()
        ),
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Migrate(error) => match &**error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                describe_error(error)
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
