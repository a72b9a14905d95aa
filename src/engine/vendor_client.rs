//! A vendor's config together with our connections to it.
//!
//! `dispatcher/call.rs` adds the methods that send, and `reconciler/lookup.rs` those that look up.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    model::VendorName,
    providers::{Network, RealNetwork, Vendor, VendorConfig},
};

/// Calls one vendor, under the rules that are the same for every vendor.
pub struct VendorClient {
    pub config: Arc<VendorConfig>,
    pub(super) vendor: Box<dyn Vendor>,
}

impl VendorClient {
    pub fn new(network: &dyn Network, config: Arc<VendorConfig>) -> anyhow::Result<Self> {
        Ok(Self { vendor: config.create_vendor(network)?, config })
    }
}

/// One client for each vendor, created when it is first needed.
pub struct VendorClients {
    network: Arc<dyn Network>,
    clients: Mutex<BTreeMap<VendorName, Arc<VendorClient>>>,
}

impl Default for VendorClients {
    fn default() -> Self {
        Self::new(Arc::new(RealNetwork))
    }
}

impl VendorClients {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self { network, clients: Mutex::default() }
    }

    pub fn get_or_create(&self, config: &Arc<VendorConfig>) -> anyhow::Result<Arc<VendorClient>> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        // After a reload, the stored client has the old credentials.
        if let Some(client) = clients.get(&config.name)
            && Arc::ptr_eq(&client.config, config)
        {
            return Ok(client.clone());
        }
        let client = Arc::new(VendorClient::new(&*self.network, config.clone())?);
        clients.insert(config.name.clone(), client.clone());
        Ok(client)
    }
}
