//! Who is calling an operation, and whether their role allows it.

use subtle::ConstantTimeEq;

use super::error::{OpError, Result};
use crate::{
    config::{Config, Role},
    model::{Actor, Tenant},
};

pub const ANYONE: &[Role] = &[Role::Producer, Role::Viewer, Role::Operator];
pub const STAFF: &[Role] = &[Role::Viewer, Role::Operator];
pub const OPERATORS: &[Role] = &[Role::Operator];
pub const PRODUCERS_AND_OPERATORS: &[Role] = &[Role::Producer, Role::Operator];

/// The caller of an operation.
#[derive(Clone)]
pub struct Principal {
    /// The name that goes into the history and the audit log.
    pub actor: Actor,
    pub role: Role,
    /// Whether the caller presented the token of an operator in the config.
    pub has_token: bool,
}

impl Principal {
    /// Finds the operator in the config who has this token.
    pub fn from_token(token: &str, config: &Config) -> Option<Self> {
        let mut operators = config.operators.iter();
        let (name, operator) = operators
            .find(|(_, operator)| operator.token.0.as_bytes().ct_eq(token.as_bytes()).into())?;
        Some(Self { actor: Actor(name.as_str().into()), role: operator.role, has_token: true })
    }

    pub fn producer(tenant: &Tenant) -> Self {
        Self { actor: Actor(format!("api:{tenant}")), role: Role::Producer, has_token: false }
    }

    /// The user who runs this process. A user who can open the ledger directly can change anything
    /// in it, so they get the operator role.
    pub fn system_user() -> Self {
        let name = whoami::username().unwrap_or_else(|_| "an unnamed user".into());
        Self { actor: Actor(name), role: Role::Operator, has_token: false }
    }

    /// Fails unless the caller has one of the `allowed` roles.
    pub fn require_role(&self, allowed: &[Role]) -> Result<()> {
        let Self { actor, role, .. } = self;
        if allowed.contains(role) {
            return Ok(());
        }
        if allowed == [Role::Producer] {
            return Err(OpError::Forbidden(format!(
                "`{}` has the role {role}, and this needs a tenant's API key",
                actor.0
            )));
        }
        // An operator cannot be given the producer role, so the message does not name it.
        let needed = allowed
            .iter()
            .filter(|role| **role != Role::Producer)
            .map(Role::to_string)
            .collect::<Vec<_>>()
            .join(" or ");
        Err(OpError::Forbidden(format!(
            "`{}` has the role {role}, and this needs the role {needed}",
            actor.0
        )))
    }
}
