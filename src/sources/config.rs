//! How a kind of source reads its `[sources.NAME]` table, checks it, and starts from it.

use std::{any::Any, path::Path, sync::Arc};

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::{context::SourceContext, outbox::table::OutboxLocation};
use crate::{
    formats::{
        diagnostic::Diagnostic,
        kind_table::{self, RawTable, ReadKeys, TableError},
        signature::SigningKey,
    },
    model::{SourceName, Tenant},
};

/// A kind's own keys, as serde read them. `kind` and `tenant` are not among them.
pub trait SourceSettings {
    /// Whether each client names its tenant by logging in. The source then needs no `tenant`.
    fn has_logins(&self) -> bool {
        false
    }

    /// Fills in the defaults, and refuses settings that cannot work. A diagnostic's key is relative
    /// to the source's table, and its text must not quote a secret.
    fn check(self: Box<Self>, context: &CheckContext) -> Result<Arc<dyn SourceConfig>, Diagnostic>;
}

/// What a check may need from the rest of the config.
pub struct CheckContext<'a> {
    /// The folder of the config file. Relative paths start there.
    pub folder: &'a Path,
    /// The `signing_secrets` of the source's tenant.
    pub signing_keys: &'a [SigningKey],
    /// The source's `tenant`, if that key is given.
    pub named_tenant: Option<&'a Tenant>,
    pub needs_api_key: bool,
}

/// A kind's checked config. The rest of didsend knows a source only through this trait.
pub trait SourceConfig: Any + Send + Sync {
    /// Builds the kind's `Source`, and passes it to `driver::run`. `all_sources` is every source in
    /// the config, for a kind that must know what it shares with others.
    fn run<'a>(
        &'a self,
        context: &'a dyn SourceContext,
        all_sources: &[ConfiguredSource],
    ) -> BoxFuture<'a, ()>;

    /// Whether the running source takes up these settings by itself, through
    /// [`SourceContext::latest_config`]. Otherwise a reload stops it, and starts another.
    fn can_continue_as(&self, _new: &ConfiguredSource) -> bool {
        false
    }

    /// Where this source may keep copies of messages, which an erasure cannot reach.
    fn describe_copies(&self, name: &SourceName) -> String;

    /// Where the source finds the content of a message that holds only an ID.
    fn referenced_outbox(&self) -> Option<&OutboxLocation> {
        None
    }

    /// Whether a message that was archived for its signature would now be accepted. `signature`
    /// holds the values of [`crate::formats::signature::HEADERS`].
    fn accepts_signature(&self, _signature: &[Option<String>; 3], _body: &[u8]) -> bool {
        false
    }
}

/// One `[sources.NAME]` table, checked.
#[derive(Clone)]
pub struct ConfiguredSource {
    pub name: SourceName,
    pub tenant: Tenant,
    pub config: Arc<dyn SourceConfig>,
}

impl ConfiguredSource {
    /// The kind's own config, if the source is of that kind.
    pub fn config_as<C: SourceConfig>(&self) -> Option<&C> {
        let config: &dyn Any = &*self.config;
        config.downcast_ref()
    }
}

/// An entry of the registry.
pub struct SourceKind {
    /// The value of `kind` in the config.
    pub name: &'static str,
    pub read: ReadKeys<Box<dyn SourceSettings>>,
}

impl SourceKind {
    /// `S` must be a struct that derives `Deserialize` with `deny_unknown_fields`.
    pub const fn new<S: SourceSettings + DeserializeOwned + 'static>(name: &'static str) -> Self {
        Self { name, read: read::<S> }
    }
}

fn read<S>(table: RawTable) -> Result<Box<dyn SourceSettings>, TableError>
where
    S: SourceSettings + DeserializeOwned + 'static,
{
    Ok(Box::new(kind_table::deserialize::<S>(table)?))
}
