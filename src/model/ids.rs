use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const NAME_PATTERN: &str = "^[A-Za-z0-9_-]{1,64}$";

/// Declares a text newtype that can only be made by passing `$check`. `$pattern` describes that.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr, $pattern:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        #[schemars(extend("pattern" = $pattern))]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $check(text).map(|()| Self(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked_text!(
    /// The producer's stable event ID, unique within its tenant.
    NotificationId,
    check_id,
    r"^[^\u0000]{1,255}$"
);
checked_text!(
    /// Whose notification it is.
    Tenant,
    check_name,
    NAME_PATTERN
);
checked_text!(
    /// A vendor's name in the config.
    VendorName,
    check_name,
    NAME_PATTERN
);

checked_text!(
    /// A route's name in the config. Each vendor is also a route of its own name.
    RouteName,
    check_name,
    NAME_PATTERN
);
checked_text!(
    /// A source's name in the config.
    SourceName,
    check_name,
    NAME_PATTERN
);
checked_text!(
    /// An operator's name in the config.
    OperatorName,
    check_name,
    NAME_PATTERN
);
checked_text!(
    /// A subscriber's name in the config.
    SubscriberName,
    check_name,
    NAME_PATTERN
);

impl Default for Tenant {
    fn default() -> Self {
        Self("default".into())
    }
}

impl From<&VendorName> for RouteName {
    fn from(vendor: &VendorName) -> Self {
        Self(vendor.0.clone())
    }
}

fn check_id(text: &str) -> Result<(), &'static str> {
    match text {
        "" => Err("must not be empty"),
        "." | ".." => Err("must not be `.` or `..`, which no URL can hold"),
        _ if text.chars().count() > 255 => Err("must be at most 255 characters"),
        _ if text.contains('\0') => Err("must not contain NUL (\\u0000)"),
        _ => Ok(()),
    }
}

/// Names go into metric labels and URLs as they are, so they are kept plain.
fn check_name(text: &str) -> Result<(), &'static str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if (1..=64).contains(&text.len()) && text.chars().all(plain) {
        Ok(())
    } else {
        Err("a name is 1 to 64 letters, digits, `-` or `_`")
    }
}

/// A notification's number in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Seq(pub i64);

/// A digest of the terms that a call was made under. Equal terms, equal fingerprints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub i64);

/// Keeps one ledger's keys apart from another's, so staging never collides with production.
#[derive(Clone, Copy, Debug)]
pub struct Namespace(Uuid);

impl Namespace {
    pub fn named(name: &str) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes()))
    }

    pub fn key(self, tenant: &Tenant, id: &NotificationId) -> IdempotencyKey {
        let tenant = Uuid::new_v5(&self.0, tenant.as_str().as_bytes());
        IdempotencyKey(Uuid::new_v5(&tenant, id.as_str().as_bytes()))
    }
}

/// Our name for a notification at the vendor: a lowercase UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IdempotencyKey(#[schemars(with = "String")] Uuid);

impl IdempotencyKey {
    /// A stable ID for something that happened to this notification.
    pub fn derive(self, name: &str) -> Uuid {
        Uuid::new_v5(&self.0, name.as_bytes())
    }

    /// Text that has the form of one of our keys, which a random UUID does not.
    pub fn recognise(text: &str) -> Option<Self> {
        text.parse().ok().filter(|key: &Self| key.0.get_version_num() == 5)
    }
}

impl FromStr for IdempotencyKey {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
