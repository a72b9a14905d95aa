//! What every write batch needs, apart from the database.

use std::sync::Arc;

use crate::{
    ledger::local_calls::LocalCalls,
    model::{Namespace, Policies, Subscription},
};

pub(in crate::ledger) struct WriteContext {
    pub namespace: Namespace,
    pub policies: Arc<Policies>,
    pub subscriptions: Vec<Subscription>,
    pub local_calls: LocalCalls,
}
