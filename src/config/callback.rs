//! `[vendors.NAME.callback]`: how a callback is authenticated and, for an `http` vendor, read.

use reqwest::header::HeaderName;
use serde::Deserialize;
use serde_json::Value;

use super::{lookup::record_reading, vendor_values};
use crate::{
    formats::{
        config_values,
        config_values::{Credentials, Path, SigningSecret, Text, required},
        diagnostic::Remark,
    },
    providers::{Kind, Lock, http::CallbackReading},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallbackSection {
    bearer_token: Option<Credentials>,
    username: Option<Credentials>,
    password: Option<Credentials>,
    signing_secrets: Option<Vec<SigningSecret>>,
    header: Option<Text>,
    token: Option<Credentials>,
    hmac_secret: Option<Credentials>,
    records: Option<Path>,
    status: Option<Path>,
    message_id: Option<Path>,
    reference: Option<Path>,
    sent: Option<Vec<Value>>,
    delivered: Option<Vec<Value>>,
    undelivered: Option<Vec<Value>>,
}

impl CallbackSection {
    /// For a named vendor, which authenticates in one way and needs no describing.
    pub fn lock_of(mut self, kind: Kind) -> Result<Lock, Remark> {
        let lock = match kind {
            Kind::Postmark => self.basic(),
            Kind::Resend => self.signed(),
            _ => self.bearer(),
        };
        lock.and_then(|lock| self.refuse_the_rest(kind).map(|()| lock))
            .map_err(|it| it.within("callback"))
    }

    /// For an `http` vendor.
    pub fn describe(mut self) -> Result<(Lock, CallbackReading), Remark> {
        let has_basic = self.username.is_some() || self.password.is_some();
        let ways = [
            self.bearer_token.is_some(),
            has_basic,
            self.signing_secrets.is_some(),
            self.token.is_some(),
            self.hmac_secret.is_some(),
        ];
        let lock = match ways {
            [true, false, false, false, false] => self.bearer(),
            [false, true, false, false, false] => self.basic(),
            [false, false, true, false, false] => self.signed(),
            [false, false, false, true, false] | [false, false, false, false, true] => {
                self.in_header()
            }
            _ => {
                let text = "needs one way to tell it from a forgery: `bearer_token`, `username` and \
                            `password`, `signing_secrets`, or `header` with `token` or `hmac_secret`";
                return Err(Remark::new("callback", text));
            }
        };
        lock.and_then(|lock| Ok((lock, self.reading()?))).map_err(|it| it.within("callback"))
    }

    fn bearer(&mut self) -> Result<Lock, Remark> {
        let tokens = required("bearer_token", self.bearer_token.take())?.0;
        Ok(Lock::AnyOf(tokens.into_iter().map(Lock::bearer).collect()))
    }

    /// One user name serves every password. Several go with the passwords in order.
    fn basic(&mut self) -> Result<Lock, Remark> {
        let usernames = required("username", self.username.take())?.0;
        let passwords = required("password", self.password.take())?.0;
        if usernames.len() > 1 && usernames.len() != passwords.len() {
            return Err(Remark::new("username", "must be one name, or one for each password"));
        }
        let pairs = usernames.iter().cycle().zip(&passwords);
        Ok(Lock::AnyOf(pairs.map(|(username, password)| Lock::basic(username, password)).collect()))
    }

    fn signed(&mut self) -> Result<Lock, Remark> {
        config_values::secrets(self.signing_secrets.take()).map(Lock::Signed)
    }

    fn in_header(&mut self) -> Result<Lock, Remark> {
        let header = HeaderName::try_from(required("header", self.header.take())?.0)
            .map_err(|_| Remark::new("header", "a header's name takes letters, digits and `-`"))?;
        let locks = if let Some(tokens) = self.token.take() {
            tokens
                .0
                .into_iter()
                .map(|token| Lock::Token { header: header.clone(), token })
                .collect()
        } else {
            let secrets = required("hmac_secret", self.hmac_secret.take())?.0;
            let lock = |secret| Lock::BodyHmac { header: header.clone(), secret };
            secrets.into_iter().map(lock).collect()
        };
        Ok(Lock::AnyOf(locks))
    }

    fn reading(self) -> Result<CallbackReading, Remark> {
        if self.header.is_some() {
            return Err(Remark::new("header", "is only for `token` or `hmac_secret`; remove it"));
        }
        if self.reference.is_none() && self.message_id.is_none() {
            let text = "is missing; say where our key is, or give `message_id`, or both";
            return Err(Remark::new("reference", text));
        }
        let paths = [self.status, self.message_id, self.reference];
        let record = record_reading(paths, [self.sent, self.delivered, self.undelivered])?;
        Ok(CallbackReading { records: self.records.map(|path| path.0).unwrap_or_default(), record })
    }

    fn refuse_the_rest(&self, kind: Kind) -> Result<(), Remark> {
        let keys = [
            ("bearer_token", self.bearer_token.is_some()),
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("signing_secrets", self.signing_secrets.is_some()),
            ("header", self.header.is_some()),
            ("token", self.token.is_some()),
            ("hmac_secret", self.hmac_secret.is_some()),
            ("records", self.records.is_some()),
            ("status", self.status.is_some()),
            ("message_id", self.message_id.is_some()),
            ("reference", self.reference.is_some()),
            ("sent", self.sent.is_some()),
            ("delivered", self.delivered.is_some()),
            ("undelivered", self.undelivered.is_some()),
        ];
        vendor_values::not_for(kind, keys)
    }
}
