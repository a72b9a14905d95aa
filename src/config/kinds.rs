//! What each kind of vendor takes from its table, and what it then offers.

use std::{sync::Arc, time::Duration};

use url::Url;

use super::{http, lookup::Timing, vendor::Section, vendor_values};
use crate::{
    formats::{
        config_values,
        config_values::{Credential, required},
        diagnostic::Remark,
    },
    model::VendorName,
    providers::{
        Adapter, Endpoint, Kind, Lock, aliyun_sms,
        aliyun_sms::AliyunSms,
        govuk_notify,
        govuk_notify::{ApiKey, GovukNotify},
        postmark,
        postmark::Postmark,
        resend,
        resend::Resend,
        webhook::Webhook,
    },
};

pub struct Built {
    pub adapter: Arc<dyn Adapter>,
    pub origin: String,
    /// Where sends go, and where in them our key is. If either moves, old calls are not covered.
    pub endpoint: Vec<String>,
    pub secrets: Vec<String>,
    pub key_window: Option<Duration>,
    pub timing: Option<Timing>,
    pub lock: Option<Lock>,
    pub callback_has_key: bool,
}

impl Built {
    pub fn new(adapter: impl Adapter + 'static, url: &Url) -> Self {
        Self {
            adapter: Arc::new(adapter),
            origin: url.origin().ascii_serialization(),
            endpoint: vec![url.to_string()],
            secrets: Vec::new(),
            callback_has_key: true,
            key_window: None,
            timing: None,
            lock: None,
        }
    }

    /// `within` is the part of the vendor that its lookup and its keys are confined to.
    pub fn named(adapter: impl Adapter + 'static, url: &Url, within: &str, secret: String) -> Self {
        Self {
            endpoint: vec![url.to_string(), within.into()],
            secrets: vec![secret],
            ..Self::new(adapter, url)
        }
    }
}

impl Section {
    /// Takes the keys that its kind uses, and refuses any that are left.
    pub fn build(
        &mut self,
        name: &VendorName,
        callback_url: Option<Url>,
        warnings: &mut Vec<Remark>,
    ) -> Result<Built, Remark> {
        let built = match self.kind {
            Kind::Http => {
                let (send, idempotency) =
                    (required("send", self.send.take())?, self.idempotency.take());
                let tables = (self.lookup.take(), self.callback.take());
                http::check(name, self.sender(), send, idempotency, tables, warnings)?
            }
            Kind::Twilio => self.twilio(name, callback_url, warnings)?,
            Kind::Postmark => self.postmark(name)?,
            Kind::Resend => self.resend(name)?,
            Kind::GovukNotify => self.govuk_notify(name)?,
            Kind::AliyunSms => self.aliyun_sms(name)?,
            Kind::Webhook => self.webhook(name)?,
        };
        let left = [
            ("base_url", self.base_url.is_some()),
            ("url", self.url.is_some()),
            ("account_sid", self.account_sid.is_some()),
            ("auth_token", self.auth_token.is_some()),
            ("api_key_sid", self.api_key_sid.is_some()),
            ("api_key_secret", self.api_key_secret.is_some()),
            ("server_token", self.server_token.is_some()),
            ("message_stream", self.message_stream.is_some()),
            ("api_key", self.api_key.is_some()),
            ("access_key_id", self.access_key_id.is_some()),
            ("access_key_secret", self.access_key_secret.is_some()),
            ("signing_secrets", self.signing_secrets.is_some()),
            ("send", self.send.is_some()),
            ("idempotency", self.idempotency.is_some()),
            ("lookup", self.lookup.is_some()),
            ("callback", self.callback.is_some()),
        ];
        vendor_values::not_for(self.kind, left).map(|()| built)
    }

    fn postmark(&mut self, name: &VendorName) -> Result<Built, Remark> {
        let (endpoint, url) = self.endpoint(name, postmark::BASE_URL)?;
        let token = credential("server_token", &mut self.server_token)?;
        let stream = self.message_stream.take().map_or("outbound".into(), |stream| stream.0);
        let adapter =
            Postmark { endpoint, server_token: token.clone(), message_stream: stream.clone() };
        Ok(Built {
            timing: self.timing(5, 45)?,
            lock: self.lock()?,
            ..Built::named(adapter, &url, &stream, token)
        })
    }

    fn resend(&mut self, name: &VendorName) -> Result<Built, Remark> {
        let (endpoint, url) = self.endpoint(name, resend::BASE_URL)?;
        let api_key = credential("api_key", &mut self.api_key)?;
        let built = Built::named(Resend { endpoint, api_key: api_key.clone() }, &url, "", api_key);
        Ok(Built { key_window: Some(resend::KEY_WINDOW), lock: self.lock()?, ..built })
    }

    fn govuk_notify(&mut self, name: &VendorName) -> Result<Built, Remark> {
        let (endpoint, url) = self.endpoint(name, govuk_notify::BASE_URL)?;
        if !endpoint.default_from.as_deref().is_none_or(govuk_notify::is_uuid) {
            return Err(Remark::new(
                "from",
                "must be the ID of a text message sender in Notify, which is a UUID",
            ));
        }
        let api_key: ApiKey = credential("api_key", &mut self.api_key)?
            .parse()
            .map_err(|text| Remark::new("api_key", text))?;
        let (service, secret) = (api_key.service.clone(), api_key.secret.clone());
        let built = Built::named(GovukNotify { endpoint, api_key }, &url, &service, secret);
        Ok(Built { timing: self.timing(2, 7)?, lock: self.lock()?, ..built })
    }

    fn aliyun_sms(&mut self, name: &VendorName) -> Result<Built, Remark> {
        let (endpoint, url) = self.endpoint(name, aliyun_sms::BASE_URL)?;
        let access_key_id = credential("access_key_id", &mut self.access_key_id)?;
        let secret = credential("access_key_secret", &mut self.access_key_secret)?;
        let adapter = AliyunSms { endpoint, access_key_id, access_key_secret: secret.clone() };
        Ok(Built { timing: self.timing(10, 30)?, ..Built::named(adapter, &url, "", secret) })
    }

    fn webhook(&mut self, name: &VendorName) -> Result<Built, Remark> {
        let url = config_values::no_user("url", required("url", self.url.take())?.0)?;
        let endpoint =
            Endpoint { name: name.clone(), base: url.clone(), default_from: self.sender() };
        let secrets = config_values::secrets(self.signing_secrets.take())?;
        let idempotency = self.idempotency.take();
        vendor_values::not_for(
            self.kind,
            [("idempotency.header", idempotency.as_ref().is_some_and(|it| it.header.is_some()))],
        )?;
        Ok(Built {
            key_window: idempotency.map(|it| it.window.0),
            secrets: config_values::tokens_in(url.as_str()).collect(),
            ..Built::new(Webhook { endpoint, secrets }, &url)
        })
    }

    pub(super) fn endpoint(
        &mut self,
        name: &VendorName,
        usual: &str,
    ) -> Result<(Endpoint, Url), Remark> {
        let base =
            self.base_url.take().map_or_else(|| config_values::parse_url(usual), |url| Ok(url.0));
        let base =
            config_values::base("base_url", base.map_err(|text| Remark::new("base_url", text))?)?;
        Ok((Endpoint { name: name.clone(), base: base.clone(), default_from: self.sender() }, base))
    }

    fn timing(
        &mut self,
        settle_minutes: u64,
        retention_days: u64,
    ) -> Result<Option<Timing>, Remark> {
        let defaults =
            (Duration::from_mins(settle_minutes), Duration::from_hours(24 * retention_days));
        self.lookup.take().unwrap_or_default().timing_only(self.kind, defaults).map(Some)
    }

    fn lock(&mut self) -> Result<Option<Lock>, Remark> {
        self.callback.take().map(|section| section.lock_of(self.kind)).transpose()
    }
}

pub fn credential(key: &str, value: &mut Option<Credential>) -> Result<String, Remark> {
    Ok(required(key, value.take())?.0)
}
