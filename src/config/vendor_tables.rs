//! Reads each `[vendors.NAME]` table into two structs: the keys that every vendor has, and the keys
//! of its `kind`.

use std::collections::BTreeMap;

use super::vendor::{CommonSection, VendorSection};
use crate::{
    formats::kind_table::{self, Mistake, UnreadTables},
    model::VendorName,
    providers::KINDS,
};

/// `text` is the whole config file.
pub fn read(
    text: &str,
    unread: &UnreadTables<VendorName>,
) -> Result<BTreeMap<VendorName, VendorSection>, Mistake> {
    kind_table::read_each(text, "vendors", unread, CommonSection::KEYS, |table| {
        let common: CommonSection = table.read_common()?;
        let kind = common.kind;
        let of_kind = table.read_own(kind.read_section, |key| {
            if !KINDS.iter().any(|other| kind_table::has_key(other.read_section, key)) {
                return None;
            }
            Some(format!("is not for kind = \"{kind}\"; remove it"))
        })?;
        Ok(VendorSection { common, of_kind })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line and the text of the mistake in a vendor's table, whose keys start on line 2.
    fn mistake(keys: &str) -> (Option<usize>, String) {
        let unread = BTreeMap::from([("acme".parse().unwrap(), BTreeMap::new())]);
        let Err(mistake) = read(&format!("[vendors.acme]\n{keys}"), &unread) else {
            panic!("no mistake was found in {keys}");
        };
        (mistake.line, mistake.diagnostic.to_string())
    }

    #[track_caller]
    fn assert_mistake(keys: &str, line: usize, start: &str) {
        let (found_line, text) = mistake(keys);
        assert!(text.starts_with(start) && !text.contains("s3cret"), "{text}");
        assert_eq!(found_line, Some(line), "{text}");
    }

    #[test]
    fn an_unknown_kind_is_reported_before_any_key_that_only_that_kind_would_have() {
        let expected = "vendors.acme.kind: unknown value `fax`, expected one of `http`, ";
        assert_mistake("baud = 9600\nkind = 'fax'", 3, expected);
        assert_eq!(mistake("baud = 9600").1, "vendors.acme: `kind` is missing; add it");
    }

    #[test]
    fn a_mistake_in_a_kinds_own_keys_gives_its_path_and_line_and_not_its_value() {
        let keys = "kind = 'http'\n\ncallback.signing_secrets = 's3cret'";
        assert_mistake(keys, 4, "vendors.acme.callback.signing_secrets: must be a list");
    }

    #[test]
    fn a_misspelt_key_is_matched_with_both_the_common_keys_and_the_kinds_own() {
        for (written, meant) in [("timeuot", "timeout"), ("lookpu", "lookup")] {
            let expected = format!("vendors.acme.{written}: unknown key; did you mean `{meant}`?");
            assert_mistake(&format!("kind = 'http'\n{written} = 1"), 3, &expected);
        }
    }

    #[test]
    fn a_key_of_another_kind_is_reported_as_that_at_any_depth() {
        let cases = [
            ("http", "base_url"),
            ("postmark", "lookup.url"),
            ("resend", "callback.bearer_token"),
            ("webhook", "idempotency.header"),
        ];
        for (kind, key) in cases {
            let expected = format!("vendors.acme.{key}: is not for kind = \"{kind}\"; remove it");
            assert_mistake(&format!("kind = '{kind}'\n{key} = 's3cret'"), 3, &expected);
        }
    }

    #[test]
    fn the_list_of_common_keys_is_the_same_as_the_structs_fields() {
        let error = toml::from_str::<CommonSection>("nonsense = 1").err().unwrap();
        let fields: Vec<_> = error.message().split('`').skip(3).step_by(2).collect();
        assert_eq!(fields, CommonSection::KEYS);
    }
}
