//! Names and identifiers, each with a type of its own so that they cannot be mixed up.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const NAME_PATTERN: &str = "^[A-Za-z0-9_-]{1,64}$";

/// Declares a text newtype whose values have all passed `$check`. `$pattern` is the same rule as a
/// regular expression, for the JSON schema.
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
    /// The tenant that a notification belongs to.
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

checked_text!(
    /// A mailing list, such as `newsletter`.
    ListName,
    check_name,
    NAME_PATTERN
);

impl ListName {
    /// Letter case makes no difference to who has unsubscribed.
    pub fn to_lowercase(&self) -> Self {
        Self(self.0.to_ascii_lowercase().into())
    }
}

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

/// An identity fingerprint: a hash of a vendor's name, kind, account, URL and key window. Each call
/// stores it, so that the rules can tell whether the config still means the account that got the
/// call. See `VendorIdentity`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IdentityFingerprint(pub i64);

/// Keeps one ledger's keys apart from another's, so staging never collides with production.
#[derive(Clone, Copy, Debug)]
pub struct Namespace(Uuid);

impl Namespace {
    pub fn named(name: &str) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes()))
    }

    /// The key is derived, so it is the same after a retry, a restart or a restore.
    pub fn key(self, tenant: &Tenant, id: &NotificationId) -> IdempotencyKey {
        let tenant = Uuid::new_v5(&self.0, tenant.as_str().as_bytes());
        IdempotencyKey(Uuid::new_v5(&tenant, id.as_str().as_bytes()))
    }
}

/// Our key for a notification at the vendor: a lowercase UUID.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct IdempotencyKey(#[schemars(with = "String")] Uuid);

impl From<[u8; 16]> for IdempotencyKey {
    fn from(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }
}

impl IdempotencyKey {
    /// `None` unless there are 16 bytes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Uuid::from_slice(bytes).ok().map(Self)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// A stable ID for something that happened to this notification.
    pub fn derive(self, name: &str) -> Uuid {
        Uuid::new_v5(&self.0, name.as_bytes())
    }

    /// Parses text that could be one of our keys. Ours are version 5 UUIDs, so a random UUID is
    /// refused.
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
