//! The `Operation` trait, and how an operation is run.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{context::Ops, error::Result};
use crate::config::Role;

/// A type that can be sent as JSON between the CLI and the API, and described in OpenAPI.
pub trait WireType: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> WireType for T {}

/// Something that a caller can do. It is implemented by the struct of its parameters.
pub trait Operation: WireType {
    type Output: WireType;
    /// Whether the API may drop the operation unfinished when its client disconnects.
    const IS_ABORTABLE: bool = false;

    fn endpoint() -> EndpointSpec;

    /// Does the work, with no check of the endpoint's roles. Interfaces call `Ops::run` instead.
    fn run(self, ops: &Ops) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// An operation's route in the API, and the roles that may call it through any interface.
#[derive(Clone)]
pub struct EndpointSpec {
    /// A mutation is a POST. Anything else is a GET.
    pub is_mutation: bool,
    /// Each `{name}` in the path is one of the operation's parameters.
    pub path: String,
    pub summary: String,
    pub roles: &'static [Role],
}

impl EndpointSpec {
    pub fn get(
        path: impl Into<String>,
        summary: impl Into<String>,
        roles: &'static [Role],
    ) -> Self {
        Self { is_mutation: false, path: path.into(), summary: summary.into(), roles }
    }

    pub fn post(
        path: impl Into<String>,
        summary: impl Into<String>,
        roles: &'static [Role],
    ) -> Self {
        Self { is_mutation: true, ..Self::get(path, summary, roles) }
    }
}

impl Ops {
    /// Checks the caller's role, and then runs the operation.
    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.principal.require_role(O::endpoint().roles)?;
        operation.run(self).await
    }
}

/// Runs `work` in its own task, so that it finishes even if the caller is dropped. An action that
/// was cut off could cancel only half of a campaign, or call a vendor and lose the reply.
pub async fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(anyhow::Error::from)?
}
