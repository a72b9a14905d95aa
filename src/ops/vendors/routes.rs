//! Lists the routes, each with the vendors that it tries.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    ledger::ResultPage,
    model::{DuringRecovery, OnDoubt, RouteName, VendorName},
    ops::{context::Ops, error::Result, resource::Listable},
};

/// The list of routes, which has no filters and only one page.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Routes {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Route")]
pub struct RouteView {
    pub name: RouteName,
    pub vendors: Vec<VendorName>,
    pub on_doubt: OnDoubt,
    #[serde(default)]
    pub sensitive: bool,
    #[serde(default)]
    pub during_recovery: DuringRecovery,
}

impl Listable for Routes {
    const PATH: &str = "routes";
    const NOUN: &str = "route";
    const EXPORT_COLUMNS: &str = "name vendors on_doubt";
    type Stored = RouteView;
    type Item = RouteView;

    async fn fetch_page(&self, ops: &Ops, _: Option<i64>, _: u32) -> Result<ResultPage<RouteView>> {
        Ok(ResultPage { items: route_views(&ops.config), next: None })
    }

    fn to_item(&self, _: &Ops, view: RouteView) -> RouteView {
        view
    }
}

/// Describes the routes. Each vendor also serves as a route under its own name, and those routes
/// are left out.
pub fn route_views(config: &Config) -> Vec<RouteView> {
    let routes = config.policies.routes.iter();
    routes
        .filter(|(name, route)| route.vendors.iter().all(|vendor| vendor.as_str() != name.as_str()))
        .map(|(name, route)| RouteView {
            name: name.clone(),
            vendors: route.vendors.clone(),
            on_doubt: route.on_doubt,
            sensitive: route.is_sensitive,
            during_recovery: route.during_recovery,
        })
        .collect()
}
