//! What an operator can do, written once.
//!
//! An operation is a struct of its parameters. The same struct gives the command's flags, the
//! route's parameters and their description in `/openapi.json`.

pub mod archive;
pub mod ledger;
pub mod monitoring;
pub mod notifications;
pub mod parameters;
pub mod replays;
pub mod resource;
pub mod statements;
pub mod vendors;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use subtle::ConstantTimeEq;

pub use self::notifications::view::{EntryView, View};
use crate::{
    config::{Config, Role},
    engine::{Gateway, Lines},
    ledger::{About, Deed, Ledger, LedgerError},
    model::{Actor, NoReplay, Objection, Tenant},
};

pub const ANYONE: &[Role] = &[Role::Producer, Role::Viewer, Role::Operator];
pub const STAFF: &[Role] = &[Role::Viewer, Role::Operator];
pub const OPERATORS: &[Role] = &[Role::Operator];

#[derive(Debug, thiserror::Error)]
pub enum OpError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    /// The rules do not allow it.
    #[error("{0}")]
    Refused(String),
    /// They may allow it later.
    #[error("{0}")]
    NotYet(String),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// This machine cannot do it, as when its disk is full.
    #[error("{0:#}")]
    Broken(#[from] anyhow::Error),
}

impl From<Objection> for OpError {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::CannotReplay(why) => why.into(),
            Objection::Changed(_) => Self::NotYet(format!("nothing was changed: {objection}")),
            objection => Self::Refused(format!("nothing was changed: {objection}")),
        }
    }
}

impl From<NoReplay> for OpError {
    fn from(why: NoReplay) -> Self {
        let text = format!("it was not replayed: {why}");
        match why {
            NoReplay::InFlight | NoReplay::ResendDue => Self::NotYet(text),
            _ => Self::Refused(text),
        }
    }
}

pub type Result<T, E = OpError> = std::result::Result<T, E>;

/// What can travel between the CLI and the API.
pub trait Shape: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> Shape for T {}

/// Where the API offers an operation, and to whom.
#[derive(Clone)]
pub struct Offering {
    pub changes: bool,
    /// Each `{name}` in it is one of the parameters.
    pub path: String,
    pub summary: String,
    pub roles: &'static [Role],
}

impl Offering {
    pub fn get(
        path: impl Into<String>,
        summary: impl Into<String>,
        roles: &'static [Role],
    ) -> Self {
        Self { changes: false, path: path.into(), summary: summary.into(), roles }
    }

    pub fn post(
        path: impl Into<String>,
        summary: impl Into<String>,
        roles: &'static [Role],
    ) -> Self {
        Self { changes: true, ..Self::get(path, summary, roles) }
    }
}

pub trait Operation: Shape {
    type Answer: Shape;
    /// Whether it may be dropped unfinished, once its caller has left.
    const CAN_BE_CUT_SHORT: bool = false;

    fn offering() -> Offering;

    fn run(self, ops: &Ops) -> impl Future<Output = Result<Self::Answer>> + Send;
}

/// Goes on even if its caller leaves. Cut off, an action could stop half of a campaign, or make a
/// call and lose its reply.
pub async fn to_the_end<T: Send + 'static>(
    deed: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(deed).await.map_err(anyhow::Error::from)?
}

#[derive(Clone)]
pub struct Who {
    pub actor: Actor,
    pub role: Role,
    /// Whether it is one of the config's operators, known by a token.
    pub has_token: bool,
}

impl Who {
    pub fn holding(token: &str, config: &Config) -> Option<Self> {
        let mut operators = config.operators.iter();
        let (name, operator) =
            operators.find(|(_, it)| it.token.0.as_bytes().ct_eq(token.as_bytes()).into())?;
        Some(Self { actor: Actor(name.as_str().into()), role: operator.role, has_token: true })
    }

    pub fn producer(tenant: &Tenant) -> Self {
        Self { actor: Actor(format!("api:{tenant}")), role: Role::Producer, has_token: false }
    }

    /// Whoever can open the ledger can do anything to it.
    pub fn system_user() -> Self {
        let name = whoami::username().unwrap_or_else(|_| "an unnamed user".into());
        Self { actor: Actor(name), role: Role::Operator, has_token: false }
    }

    pub fn expect(&self, roles: &[Role]) -> Result<()> {
        let Self { actor, role, .. } = self;
        // No one can be given the role of a producer, so it is named only where no other will do.
        let needs = roles
            .iter()
            .filter(|it| **it != Role::Producer || roles.len() == 1)
            .map(Role::to_string)
            .collect::<Vec<_>>()
            .join(" or ");
        match roles.contains(role) {
            true => Ok(()),
            false => Err(OpError::Forbidden(format!(
                "`{}` has the role {role}, and this needs the role {needs}",
                actor.0
            ))),
        }
    }
}

/// Someone at work on one tenant's notifications, or on everyone's.
#[derive(Clone)]
pub struct Ops {
    pub config: Arc<Config>,
    pub ledger: Ledger,
    pub lines: Arc<Lines>,
    pub who: Who,
    pub tenant: Option<Tenant>,
}

impl Ops {
    pub fn at(gateway: &Gateway, who: Who, tenant: Option<Tenant>) -> Self {
        Self {
            config: gateway.config(),
            ledger: gateway.ledger.clone(),
            lines: gateway.lines.clone(),
            who,
            tenant,
        }
    }

    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Answer> {
        self.who.expect(O::offering().roles)?;
        operation.run(self).await
    }

    /// The same, for one tenant if one is named.
    pub async fn narrowed(self, tenant: Option<Tenant>) -> Result<Self> {
        let Some(tenant) = tenant.filter(|it| self.tenant.as_ref() != Some(it)) else {
            return Ok(self);
        };
        if let Some(own) = &self.tenant {
            return Err(OpError::Forbidden(format!(
                "only the tenant `{own}` can be acted on here"
            )));
        }
        // A tenant that has left the config still has rows to look at.
        if !self.config.tenants.contains_key(&tenant)
            && !self.ledger.tallies().await?.iter().any(|tally| tally.tenant == tenant)
        {
            return Err(OpError::NotFound(format!(
                "there is no tenant `{tenant}`; check [tenants] in the config"
            )));
        }
        Ok(Self { tenant: Some(tenant), ..self })
    }

    /// Puts in doubt the calls of a gateway that died, in case no other is running to do it.
    pub async fn catch_up(&self) -> Result<(), LedgerError> {
        self.ledger.pass_time(&self.ledger.lapsed().await?).await
    }

    fn expect_every_tenant(&self, what: &str) -> Result<()> {
        match self.tenant {
            Some(_) => {
                Err(OpError::Invalid(format!("{what} covers every tenant; leave out --tenant")))
            }
            None => Ok(()),
        }
    }

    fn actor(&self) -> Actor {
        self.who.actor.clone()
    }

    fn deed(&self, action: &str, subject: About, note: Option<&String>) -> Result<Deed> {
        let (note, tenant) =
            (note.map(|it| parameters::note(it)).transpose()?, self.tenant.clone());
        Ok(Deed {
            by: self.actor(),
            action: action.into(),
            subject,
            tenant,
            id: None,
            detail: None,
            note,
            on_request: Default::default(),
        })
    }
}
