//! A vendor and the connections to it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    model::VendorName,
    providers::{Network, RealNetwork, Transport, Vendor},
};

/// A vendor, and the connections to it.
pub struct Line {
    pub vendor: Arc<Vendor>,
    pub(super) transport: Transport,
}

/// Lines that are set up when they are first needed.
pub struct Lines {
    network: Arc<dyn Network>,
    clients: Mutex<BTreeMap<VendorName, Arc<Line>>>,
}

impl Default for Lines {
    fn default() -> Self {
        Self::new(Arc::new(RealNetwork))
    }
}

impl Lines {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self { network, clients: Mutex::default() }
    }

    pub fn to(&self, vendor: &Arc<Vendor>) -> anyhow::Result<Arc<Line>> {
        let mut lines = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        let line = match lines.get(&vendor.name) {
            Some(line) => line.clone(),
            None => Arc::new(Line::new(&*self.network, vendor.clone())?),
        };
        lines.insert(vendor.name.clone(), line.clone());
        Ok(line)
    }
}

impl Line {
    pub fn new(network: &dyn Network, vendor: Arc<Vendor>) -> anyhow::Result<Self> {
        Ok(Self { transport: Transport::new(network, &vendor)?, vendor })
    }
}
