//! Renders a template with sample data, and sends nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    context::Ops,
    error::{OpError, Result},
    operation::{EndpointSpec, Operation},
    principal::ANYONE,
};
use crate::config::{
    Config,
    templates::{Rendered, TemplateInput},
};

const SAMPLE_LINK: &str = "https://notify.example/v1/unsubscribe/SAMPLE";

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct PreviewTemplate {
    /// The template's name
    pub name: String,
    /// The language, such as de-AT
    #[arg(long, value_name = "TAG")]
    locale: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = str::parse::<Map<String, Value>>)]
    #[serde(default)]
    data: Map<String, Value>,
}

impl PreviewTemplate {
    /// This needs no ledger.
    pub fn render(&self, config: &Config) -> Result<Rendered> {
        let input = TemplateInput {
            name: &self.name,
            locale: self.locale.as_deref(),
            data: &self.data,
            unsubscribe_url: Some(SAMPLE_LINK),
        };
        config.templates.render(&input).map_err(|error| OpError::Invalid(error.to_string()))
    }
}

impl Operation for PreviewTemplate {
    type Output = Rendered;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post("/v1/templates/preview", "Render a template, and send nothing", ANYONE)
    }

    async fn run(self, ops: &Ops) -> Result<Rendered> {
        self.render(&ops.config)
    }
}
