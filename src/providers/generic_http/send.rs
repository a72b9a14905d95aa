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
}

impl SendSpec {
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
