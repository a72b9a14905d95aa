//! Reads each `[sources.NAME]` table: `kind` and `tenant` here, and the other keys through the
//! struct of that kind.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use serde::{Deserialize, Deserializer, de};

use super::tenant::{self, Tenants};
use crate::{
    formats::{
        diagnostic::Diagnostic,
        kind_table::{self, Mistake, UnreadTables},
    },
    model::{SourceName, Tenant},
    sources::{CheckContext, ConfiguredSource, KINDS, SourceKind, SourceSettings},
};

const COMMON_KEYS: [&str; 2] = ["kind", "tenant"];

/// The keys that every kind of source has.
#[derive(Deserialize)]
struct CommonKeys {
    #[serde(deserialize_with = "find_kind")]
    kind: &'static SourceKind,
    tenant: Option<Tenant>,
}

fn find_kind<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'static SourceKind, D::Error> {
    static NAMES: LazyLock<Vec<&str>> =
        LazyLock::new(|| KINDS.iter().map(|kind| kind.name).collect());
    let name = String::deserialize(deserializer)?;
    let kind = KINDS.iter().find(|kind| kind.name == name);
    kind.ok_or_else(|| de::Error::unknown_variant(&name, &NAMES))
}

/// A source's table, read but not yet checked.
pub struct SourceSection {
    tenant: Option<Tenant>,
    settings: Box<dyn SourceSettings>,
}

impl SourceSection {
    pub fn check(
        self,
        name: SourceName,
        tenants: &Tenants,
        folder: &Path,
    ) -> Result<ConfiguredSource, Diagnostic> {
        let named_tenant = self.tenant.as_ref();
        let tenant = match named_tenant {
            None if self.settings.has_logins() => Tenant::default(),
            named => tenant::check_reference(named.cloned(), tenants)?,
        };
        let needs_api_key = tenant::needs_api_key(tenants);
        let signing_keys =
            tenants.get(&tenant).map_or(&[][..], |settings| &settings.signing_secrets);
        let config = self.settings.check(&CheckContext {
            folder,
            signing_keys,
            named_tenant,
            needs_api_key,
        })?;
        Ok(ConfiguredSource { name, tenant, config })
    }
}

/// `text` is the whole config file.
pub fn read(
    text: &str,
    unread: &UnreadTables<SourceName>,
) -> Result<BTreeMap<SourceName, SourceSection>, Mistake> {
    kind_table::read_each(text, "sources", unread, &COMMON_KEYS, |table| {
        let CommonKeys { kind, tenant } = table.read_common()?;
        let settings = table.read_own(kind.read, |key| {
            let owner = KINDS.iter().find(|other| kind_table::has_key(other.read, key))?;
            Some(format!("is only for kind = \"{}\"; remove it", owner.name))
        })?;
        Ok(SourceSection { tenant, settings })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn error_for(keys: &str) -> String {
        let text = format!("\n[sources.s]\n{keys}");
        Config::parse(&text, Path::new("didsend.toml")).err().unwrap().to_string()
    }

    #[test]
    fn an_unknown_kind_is_reported_before_its_keys_and_with_the_known_kinds() {
        let error = error_for("address = 'a'\nkind = 'fax'");
        assert!(
            error.starts_with("didsend.toml:4: sources.s.kind: unknown value `fax`"),
            "{error}"
        );
        assert!(KINDS.iter().all(|kind| error.contains(&format!("`{}`", kind.name))), "{error}");
    }

    #[test]
    fn an_error_in_a_kinds_own_key_has_its_path_and_its_line_and_quotes_no_value() {
        let cases = [
            ("kind = 'amqp'", "2: sources.s: `url` is missing; add it"),
            (
                "kind = 'amqp'\ntenent = 'a'",
                "4: sources.s.tenent: unknown key; did you mean `tenant`?",
            ),
            (
                "kind = 'amqp'\nkeep = '1d'",
                "4: sources.s.keep: is only for kind = \"outbox\"; remove it",
            ),
            (
                "kind = 'amqp'\nurl = 'amqp://h'\nprefetch = 's3cret'",
                "5: sources.s.prefetch: must be a whole number, with no quotes",
            ),
            (
                "kind = 'amqp'\nurl = 'amqp://h'\noutbox.url = 'postgres://h'\noutbox.retries = 's3cret'",
                "6: sources.s.outbox.retries: must be a list, in [ and ]",
            ),
        ];
        for (keys, expected) in cases {
            assert_eq!(error_for(keys), format!("didsend.toml:{expected}"));
        }
    }

    #[test]
    fn every_kind_refuses_a_key_that_it_does_not_have() {
        for kind in KINDS {
            let error = error_for(&format!("kind = '{}'\nnonsense = 1", kind.name));
            assert!(error.contains("4: sources.s.nonsense: unknown key"), "{error}");
        }
    }
}
