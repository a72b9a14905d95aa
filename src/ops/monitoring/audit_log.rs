//! Reading the action log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{About, LogFilter, Logged, Page},
    ops::{Ops, Result, parameters::Age, resource::Listed},
};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Log {
    /// Done by this person
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// This action, such as `replay`
    #[arg(long)]
    pub action: Option<String>,
    /// Done to this kind of thing
    #[arg(long, value_enum, ignore_case = true)]
    pub subject: Option<About>,
    /// Done to this notification, archive entry or vendor
    #[arg(long)]
    pub id: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: Age,
}

impl Listed for Log {
    const PATH: &str = "log";
    const NOUN: &str = "action";
    const COLUMNS: &str = "number at by action subject tenant id detail note";
    type Row = Logged;
    type Item = Logged;

    async fn rows(&self, ops: &Ops, cursor: Option<i64>, limit: u32) -> Result<Page<Logged>> {
        let Self { by, action, subject, id, age } = self.clone();
        let (before, after) = age.bounds(ops.ledger.now());
        let filter =
            LogFilter { by, action, subject, tenant: ops.tenant.clone(), id, before, after };
        Ok(ops.ledger.actions(&filter, cursor, limit).await?)
    }

    fn item(&self, _: &Ops, row: Logged) -> Logged {
        row
    }
}
