//! The flags that describe a notification. They serialize to the JSON that the API takes, so that
//! intake validates both in the same way.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Read},
};

use anyhow::Context as _;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{intake::SIZE_LIMIT, ops::parameters::parse_name_value};

#[derive(clap::Args, Serialize)]
pub struct SingleFlags {
    /// The recipient. For an e-mail, it can be given more than once
    #[arg(long, value_name = "RECIPIENT")]
    to: Vec<String>,
    /// Someone who gets a copy of an e-mail. Can be given more than once
    #[arg(long, value_name = "ADDRESS")]
    cc: Vec<String>,
    /// Someone who gets a copy that the others do not see. Can be given more than once
    #[arg(long, value_name = "ADDRESS")]
    bcc: Vec<String>,
    /// The message's text [default: standard input, if there is no other content]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// The notification's ID. Submitting the same ID again is harmless [default: a random ID]
    #[arg(long)]
    id: Option<String>,
    /// An e-mail's HTML
    #[arg(long)]
    html: Option<String>,
    /// The ID of a template that is stored at the vendor
    #[arg(long, value_name = "ID")]
    vendor_template: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = str::parse::<Value>)]
    data: Option<Value>,
}

#[derive(clap::Args, Serialize)]
pub struct SharedFlags {
    /// The name of one of the gateway's templates. With --file, the file's extra columns are the
    /// template's variables
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// The template's language, such as de-AT
    #[arg(long, value_name = "TAG")]
    locale: Option<String>,
    /// The mailing list, such as newsletter. The recipient can unsubscribe from it
    #[arg(long, value_name = "NAME")]
    list: Option<String>,
    /// An e-mail's subject
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// Where replies to an e-mail go
    #[arg(long, value_name = "ADDRESS")]
    reply_to: Option<String>,
    /// The sender [default: the one in the vendor's config]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// The route or vendor to send through
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Do not send before this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    send_at: Option<String>,
    /// Do not send after this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// high, normal or low
    #[arg(long)]
    priority: Option<String>,
    /// A label, for display and search. Can be given more than once
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_value)]
    #[serde(skip)]
    label: Vec<(String, String)>,
}

impl SharedFlags {
    /// Only the fields that were given.
    pub fn to_fields(&self) -> Map<String, Value> {
        let mut fields = json!(self).as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null());
        if !self.label.is_empty() {
            fields.insert("labels".into(), json!(BTreeMap::from_iter(self.label.clone())));
        }
        fields
    }
}

impl SingleFlags {
    /// Fills in the defaults: the body from standard input, and a random ID.
    pub fn into_json(mut self, shared: &SharedFlags) -> anyhow::Result<Vec<u8>> {
        let content =
            [&self.body, &self.html, &self.vendor_template, &shared.subject, &shared.template];
        let has_content = content.iter().any(|field| field.is_some());
        if !has_content && !self.to.is_empty() && !io::stdin().is_terminal() {
            let body = io::read_to_string(io::stdin().take(SIZE_LIMIT as u64 + 1))
                .context("the body on standard input must be UTF-8 text")?;
            self.body = Some(body.trim_end().into());
        }
        self.id.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
        let mut fields = shared.to_fields();
        fields.extend(json!(self).as_object().cloned().unwrap_or_default());
        Ok(serde_json::to_vec(&fields)?)
    }
}
