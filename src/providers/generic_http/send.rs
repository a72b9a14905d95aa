//! The request that sends a message, as the config's `send` table describes it.

use reqwest::{Method, Url};

use super::{
    body::{BodyNode, Encoding},
    header::Header,
    readers::ReplyReader,
    template::Template,
};
use crate::providers::common::field::Field;

pub struct SendSpec {
    pub method: Method,
    pub url: Template,
    /// The URL, parsed once, if it has no field in it.
    pub constant_url: Option<Url>,
    pub headers: Vec<Header>,
    pub body: Option<(Encoding, BodyNode)>,
    pub reader: ReplyReader,
    /// Every field that the templates name.
    pub carried: Vec<Field>,
    /// If this is set, a list of recipients is sent as one text.
    pub list_separator: Option<String>,
}

impl SendSpec {
    /// Whether the config shows that the vendor takes several recipients in `to`. A vendor that
    /// expects one might otherwise send to the first alone.
    pub fn takes_several_recipients(&self) -> bool {
        self.list_separator.is_some()
            || self.carried.contains(&Field::Cc)
            || self.carried.contains(&Field::Bcc)
            || self.body.as_ref().is_some_and(|(_, body)| body.has_in_list(Field::To))
    }

    /// Whether a file would be sent as JSON text in a form's field, which no vendor reads as a file.
    pub fn would_mangle_files(&self) -> bool {
        let is_files = |field| matches!(field, Field::Attachments | Field::InlineImages);
        let has_files = |node: &BodyNode| {
            node.templates("").iter().any(|(_, template)| template.fields().any(is_files))
        };
        match &self.body {
            Some((Encoding::Form, body)) => has_files(body),
            Some((Encoding::Multipart, BodyNode::Table(fields))) => fields.values().any(|field| {
                let is_alone = matches!(field, BodyNode::Text(text) if text.only_field().is_some());
                has_files(field) && !is_alone
            }),
            _ => false,
        }
    }

    /// Every template in the request, with its place, such as `url` or `header/x-key`. The places
    /// of our key are part of the vendor identity, so their spelling must not change.
    pub fn templates(&self) -> Vec<(String, &Template)> {
        let headers =
            self.headers.iter().map(|header| (format!("header/{}", header.name), &header.value));
        let body =
            self.body.iter().flat_map(|(encoding, body)| body.templates(encoding.content_type()));
        [("url".to_owned(), &self.url)].into_iter().chain(headers).chain(body).collect()
    }
}
