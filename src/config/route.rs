//! `[routes.NAME]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    formats::{config_values::one_of, diagnostic::Remark},
    model::{OnDoubt, Route, RouteName, VendorName},
};

pub type Routes = BTreeMap<RouteName, Route>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    vendors: Vec<VendorName>,
    #[serde(default)]
    on_doubt: OnDoubt,
}

/// Each vendor is also a route of its own name.
pub fn check(
    sections: BTreeMap<RouteName, Section>,
    known: &[VendorName],
) -> Result<Routes, Remark> {
    let own =
        |it: &VendorName| (it.into(), Route { vendors: vec![it.clone()], on_doubt: OnDoubt::Wait });
    let mut routes: Routes = known.iter().map(own).collect();
    for (name, Section { vendors, on_doubt }) in sections {
        let refuse = |key, text: String| Err(Remark::new(format!("routes.{name}{key}"), text));
        if routes.contains_key(&name) {
            return refuse(
                "",
                "is a vendor's name, and so a route already; give this one another".into(),
            );
        }
        if vendors.is_empty() || !vendors.iter().all(|vendor| known.contains(vendor)) {
            return refuse(".vendors", format!("must list one or more of {}", one_of(known)));
        }
        if let Some((_, twice)) =
            vendors.iter().enumerate().find(|(index, it)| vendors[..*index].contains(it))
        {
            return refuse(
                ".vendors",
                format!("has `{twice}` twice; after the last vendor comes the first again"),
            );
        }
        routes.insert(name, Route { vendors, on_doubt });
    }
    Ok(routes)
}

pub fn check_default(
    route: Option<RouteName>,
    routes: &Routes,
) -> Result<Option<RouteName>, Remark> {
    match route {
        Some(route) if !routes.contains_key(&route) => {
            let text =
                format!("`{route}` is no route or vendor; use one of {}", one_of(routes.keys()));
            Err(Remark::new("default_route", text))
        }
        None if routes.len() == 1 => Ok(routes.keys().next().cloned()),
        route => Ok(route),
    }
}
