//! What a vendor's folder declares about its kind: its name, its config, and how to try it out.

use std::fmt;

use mock_provider::Dialect;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::build::KindSection;
use super::export::ExportLayout;
use crate::formats::kind_table::{self, RawTable, ReadKeys, TableError};

/// One value of the config's `kind` key. Each vendor's folder has one, named `KIND`.
#[derive(Clone, Copy)]
pub struct VendorKind {
    /// The name is part of the vendor identity that ledgers store, so it can never change.
    pub name: &'static str,
    /// Reads the keys of `[vendors.NAME]` that are this kind's own. See [`read_section`].
    pub read_section: ReadKeys<Box<dyn KindSection>>,
    pub init: &'static InitTemplate,
    pub mock: &'static MockSetup,
    pub export: &'static ExportLayout,
}

/// The config that `didsend init` writes, and what that config offers.
pub struct InitTemplate {
    /// A line that starts with `#+ ` is optional. It is switched on for the mock, and is left as a
    /// comment for the real vendor.
    pub toml: &'static str,
    pub has_lookup: bool,
    pub has_idempotency_key: bool,
    pub callbacks: Callbacks,
    /// The vendor sends only its own templates, and no free text.
    pub needs_vendor_template: bool,
}

/// How the vendor learns where to post its callbacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Callbacks {
    None,
    /// The user enters our URL in the vendor's own settings.
    SetUpAtVendor,
    /// Each call carries our URL, so the config needs `public_url`.
    UrlInEachCall,
}

/// How `didsend mock` and `didsend demo` play this kind.
pub struct MockSetup {
    pub dialect: Dialect,
    /// Changes the `init` template so that it uses the mock at this URL. See [`add_base_url`].
    pub point_at: fn(table: &str, mock_url: &str) -> String,
    /// A recipient and content that the vendor accepts, different for each number.
    pub sample: fn(u32) -> Value,
}

/// Reads a table into the struct `S`. A kind sets its `read_section` to `read_section::<S>`.
pub fn read_section<S>(table: RawTable) -> Result<Box<dyn KindSection>, TableError>
where
    S: KindSection + DeserializeOwned + 'static,
{
    Ok(Box::new(kind_table::deserialize::<S>(table)?))
}

/// The usual way to point a template at the mock.
pub fn add_base_url(table: &str, mock_url: &str) -> String {
    format!("{table}base_url = \"{mock_url}\"\n")
}

impl VendorKind {
    /// The `init` template with the mock's address and credentials, and its optional lines on.
    pub fn mock_table(&self, mock_url: &str) -> String {
        let mut table = self.init.toml.replace("#+ ", "");
        for (variable, value) in self.mock.dialect.settings() {
            table = table.replace(&format!("${{{variable}}}"), value);
        }
        (self.mock.point_at)(&table, mock_url)
    }

    pub fn sample(&self, number: u32) -> Value {
        (self.mock.sample)(number)
    }
}

impl PartialEq for VendorKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Display for VendorKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}
