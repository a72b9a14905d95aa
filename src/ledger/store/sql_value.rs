//! The values that can be bound to a statement.

use std::borrow::Cow;

use crate::model::{
    IdempotencyKey, IdentityFingerprint, NotificationId, Rank, RouteName, Seq, SourceName,
    SubscriberName, Tenant, Time, VendorName,
};

/// A parameter, or one value of a row set. A null has a type too, because PostgreSQL needs one.
pub enum SqlValue<'a> {
    Integer(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<Cow<'a, [u8]>>),
}

impl SqlValue<'_> {
    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { *integer } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { text.as_deref() } else { None }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { bytes.as_deref() } else { None }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Integer(None) | Self::Text(None) | Self::Bytes(None))
    }

    /// About how many bytes it takes to send the value.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Bytes(Some(bytes)) => bytes.len(),
            _ => size_of::<i64>(),
        }
    }

    pub(super) fn postgres_type(&self) -> &'static str {
        match self {
            Self::Integer(_) => "bigint",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytea",
        }
    }

    pub(super) fn into_owned(self) -> SqlValue<'static> {
        match self {
            Self::Integer(integer) => SqlValue::Integer(integer),
            Self::Text(text) => text.map(Cow::into_owned).into(),
            Self::Bytes(bytes) => bytes.map(Cow::into_owned).into(),
        }
    }
}

/// Implements `From<T>` and `From<Option<T>>` for each type that is listed.
macro_rules! values_from {
    ($variant:ident: $($type:ty => $convert:expr),+ $(,)?) => {$(
        impl<'a> From<$type> for SqlValue<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$type>> for SqlValue<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

values_from!(Integer:
    i64 => i64::from,
    u32 => i64::from,
    bool => i64::from,
    usize => |count| i64::try_from(count).unwrap_or(i64::MAX),
    Time => Time::millis,
    Seq => |seq| seq.0,
    Rank => |rank| rank.0,
    IdentityFingerprint => |fingerprint| fingerprint.0,
);
values_from!(Text:
    String => Cow::Owned,
    &'a str => Cow::Borrowed,
    &'a String => Cow::from,
    &'a Tenant => |tenant| tenant.as_str().into(),
    &'a NotificationId => |id| id.as_str().into(),
    &'a VendorName => |name| name.as_str().into(),
    &'a RouteName => |name| name.as_str().into(),
    &'a SourceName => |name| name.as_str().into(),
    &'a SubscriberName => |name| name.as_str().into(),
);

values_from!(Bytes:
    Vec<u8> => Cow::Owned,
    &'a [u8] => Cow::Borrowed,
    &'a IdempotencyKey => |key| Cow::Borrowed(key.as_bytes()),
);

/// Makes one row of a row set: `row! { seq: record.seq, id: &record.id }`. The names become SQL
/// column names.
macro_rules! row {
    ($($column:ident: $value:expr),+ $(,)?) => {
        [$((stringify!($column), $crate::ledger::store::SqlValue::from($value))),+]
    };
}
pub(in crate::ledger) use row;
