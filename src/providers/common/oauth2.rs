//! Gets OAuth 2 access tokens, by the client credentials grant or from a refresh token (RFC 6749).

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use anyhow::{Context, bail};
use percent_encoding::utf8_percent_encode;
use reqwest::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use super::{
    field::IN_URL,
    json::scalar_text,
    sections::required_credential,
    text::{basic_credentials, blank_out},
    token_cache::TokenCache,
};
use crate::{
    formats::{
        config_values::{self, Credential, Text, WebUrl, required},
        diagnostic::Diagnostic,
    },
    providers::transport::{Exchange, Request, Transport},
};

/// The call that needs the token usually gives up sooner.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// For a token whose reply has no `expires_in`.
const ASSUMED_LIFETIME: Duration = Duration::from_mins(10);

/// A vendor's `oauth2` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth2Section {
    token_url: Option<WebUrl>,
    client_id: Option<Credential>,
    client_secret: Option<Credential>,
    refresh_token: Option<Credential>,
    scope: Option<Text>,
    audience: Option<Text>,
    #[serde(default)]
    client_auth: ClientAuth,
}

/// Where the token request carries the client's ID and secret.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ClientAuth {
    #[default]
    Basic,
    Body,
}

pub struct OAuth2 {
    token_url: Url,
    pub client_id: String,
    client_secret: String,
    client_auth: ClientAuth,
    /// Some servers replace this with each access token.
    refresh_token: Arc<RefreshToken>,
    parameters: Vec<(&'static str, String)>,
    cache: TokenCache<String>,
}

type RefreshToken = Mutex<Option<String>>;

/// The server may have replaced the token in the config, and revoked it. So a config that is
/// reloaded with that same token goes on with the replacement.
fn shared_refresh_token(token_url: &Url, configured: Option<String>) -> Arc<RefreshToken> {
    type Entry = ((Url, Option<String>), Weak<RefreshToken>);
    static IN_USE: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    in_use.retain(|(_, token)| token.strong_count() > 0);
    let key = (token_url.clone(), configured.clone());
    let current =
        in_use.iter().find(|(other, _)| *other == key).and_then(|(_, token)| token.upgrade());
    current.unwrap_or_else(|| {
        let token = Arc::new(Mutex::new(configured));
        in_use.push((key, Arc::downgrade(&token)));
        token
    })
}

impl OAuth2Section {
    pub fn check(self) -> Result<OAuth2, Diagnostic> {
        let token_url = required("oauth2.token_url", self.token_url)?.0;
        let parameters = [("scope", self.scope), ("audience", self.audience)].into_iter();
        let refresh_token =
            shared_refresh_token(&token_url, self.refresh_token.map(|token| token.0));
        Ok(OAuth2 {
            token_url: config_values::url_without_user("oauth2.token_url", token_url)?,
            client_id: required_credential("oauth2.client_id", self.client_id)?,
            client_secret: required_credential("oauth2.client_secret", self.client_secret)?,
            client_auth: self.client_auth,
            refresh_token,
            parameters: parameters.filter_map(|(name, text)| Some((name, text?.0))).collect(),
            cache: TokenCache::default(),
        })
    }
}

impl OAuth2 {
    pub async fn access_token(&self, transport: &Transport) -> anyhow::Result<String> {
        self.cache.get(self.fetch(transport)).await.context("no OAuth 2 token could be fetched")
    }

    /// The next call fetches a new access token.
    pub fn forget(&self) {
        self.cache.forget();
    }

    pub fn secrets(&self) -> Vec<String> {
        self.refresh_token().into_iter().chain([self.client_secret.clone()]).collect()
    }

    fn refresh_token(&self) -> Option<String> {
        self.refresh_token.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn fetch(&self, transport: &Transport) -> anyhow::Result<(String, Duration)> {
        let reply = match transport.exchange(self.request()?, Instant::now() + FETCH_TIMEOUT).await
        {
            Exchange::Replied(reply) => reply,
            Exchange::NotConnected { cause } | Exchange::Broken { cause, .. } => {
                bail!("`oauth2.token_url` did not answer: {cause}")
            }
        };
        let body = reply.json();
        let token = body["access_token"]
            .as_str()
            .filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
        let (true, Some(token)) = (reply.is_success(), token) else {
            // The rest of the reply could hold a token.
            let words = ["error", "error_description"].map(|name| scalar_text(&body[name]));
            let mut why = words.into_iter().flatten().collect::<Vec<_>>().join(": ").into_bytes();
            self.secrets().iter().for_each(|secret| blank_out(&mut why, secret));
            let why = String::from_utf8_lossy(&why);
            bail!("`oauth2.token_url` answered {} with no token. {why}", reply.status);
        };
        let mut refresh_token = self.refresh_token.lock().unwrap_or_else(PoisonError::into_inner);
        if let (Some(old), Some(new)) = (&mut *refresh_token, body["refresh_token"].as_str()) {
            new.clone_into(old);
        }
        let seconds = scalar_text(&body["expires_in"]).and_then(|seconds| seconds.parse().ok());
        Ok((token.into(), seconds.map_or(ASSUMED_LIFETIME, Duration::from_secs)))
    }

    fn request(&self) -> anyhow::Result<Request> {
        let mut request = Request::new(Method::POST, self.token_url.clone());
        let mut form = form_urlencoded::Serializer::new(String::new());
        match self.refresh_token() {
            Some(token) => {
                form.extend_pairs([("grant_type", "refresh_token"), ("refresh_token", &token)])
            }
            None => form.append_pair("grant_type", "client_credentials"),
        };
        form.extend_pairs(&self.parameters);
        let headers = request.headers_mut();
        match self.client_auth {
            ClientAuth::Basic => {
                let [id, secret] = [&self.client_id, &self.client_secret]
                    .map(|text| utf8_percent_encode(text, IN_URL).to_string());
                let credentials = format!("Basic {}", basic_credentials(&id, &secret));
                headers.insert(AUTHORIZATION, credentials.try_into()?);
            }
            ClientAuth::Body => {
                form.append_pair("client_id", &self.client_id);
                form.append_pair("client_secret", &self.client_secret);
            }
        }
        headers.insert(ACCEPT, "application/json".try_into()?);
        headers.insert(CONTENT_TYPE, "application/x-www-form-urlencoded".try_into()?);
        *request.body_mut() = Some(form.finish().into());
        Ok(request)
    }
}
