//! Fills in a template for one notification.

use std::io;

use minijinja::{ErrorKind, Value as Variable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::catalogue::{BODY, HTML, SUBJECT, Templates, fallbacks, normal_locale};
use crate::formats::config_values::one_of;

const UNSUBSCRIBE_URL: &str = "unsubscribe_url";
/// The most bytes in one rendered part.
const PART_LIMIT: usize = 4 << 20;

pub struct TemplateInput<'a> {
    pub name: &'a str,
    pub locale: Option<&'a str>,
    pub data: &'a Map<String, Value>,
    /// Present if the notification has a `list`.
    pub unsubscribe_url: Option<&'a str>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RenderedTemplate")]
pub struct Rendered {
    pub subject: Option<String>,
    pub body: Option<String>,
    pub html: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{field}` {why}")]
pub struct TemplateError {
    /// The field of the notification that has to change.
    pub field: String,
    pub why: String,
}

fn error(field: impl Into<String>, why: impl Into<String>) -> TemplateError {
    TemplateError { field: field.into(), why: why.into() }
}

impl Templates {
    pub fn render(&self, input: &TemplateInput) -> Result<Rendered, TemplateError> {
        let files = self.by_name.get(input.name).ok_or_else(|| match self.by_name.is_empty() {
            true => error("template", "cannot be used, because the gateway has no templates; see `templates` in its config"),
            false => error("template", format!("is not known; use one of {}", one_of(self.names()))),
        })?;
        let locale = match input.locale {
            Some(locale) => normal_locale(locale)
                .ok_or(error("locale", "must be a language tag, such as de or de-AT"))?,
            None => String::new(),
        };
        let variables = variables(input);
        let [subject, body, html] = [SUBJECT, BODY, HTML].map(|part| {
            let path = fallbacks(&locale).find_map(|locale| files.get(&(locale.into(), part)));
            path.map(|path| self.render_file(path, &variables)).transpose()
        });
        let rendered = Rendered { subject: subject?, body: body?, html: html? };
        if [&rendered.body, &rendered.html].into_iter().flatten().all(|text| text.trim().is_empty())
        {
            let why = format!(
                "gives no text, because the body of `{}` is empty, or is missing for both this \
                 locale and the default one",
                input.name
            );
            return Err(error("locale", why));
        }
        let is_line_break = |c: char| {
            matches!(c, '\n' | '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}')
        };
        if rendered.subject.as_ref().is_some_and(|subject| subject.contains(is_line_break)) {
            return Err(error(
                "subject",
                "has a line break once it is rendered; remove that from `data`",
            ));
        }
        Ok(rendered)
    }

    fn render_file(&self, path: &str, variables: &Variable) -> Result<String, TemplateError> {
        let mut output = LimitedOutput(Vec::new());
        let template = self.environment.get_template(path);
        match template.and_then(|template| {
            template.render_captured_to(variables.clone(), &mut output).map(drop)
        }) {
            Ok(()) => Ok(String::from_utf8_lossy(&output.0).replace('\0', "")),
            Err(cause) => Err(self.explain(path, &cause, variables)),
        }
    }

    fn explain(
        &self,
        path: &str,
        mut cause: &minijinja::Error,
        variables: &Variable,
    ) -> TemplateError {
        // An error in an included file is wrapped in one about the include.
        while let Some(inner) =
            std::error::Error::source(cause).and_then(|inner| inner.downcast_ref())
        {
            cause = inner;
        }
        let path = cause.name().unwrap_or(path);
        let place = format!("{path}, line {}", cause.line().unwrap_or(1));
        match (cause.kind(), self.missing_variable(path, cause, variables)) {
            (ErrorKind::WriteFailure, _) => {
                error("data", format!("makes {path} larger than 4 MiB"))
            }
            (ErrorKind::OutOfFuel, _) => {
                error("data", format!("makes {path} take too long to render"))
            }
            (_, Some(name)) if name == UNSUBSCRIBE_URL => error(
                "list",
                format!("is required, because the template has an unsubscribe link ({place})"),
            ),
            (_, Some(name)) => error(
                format!("data.{name}"),
                format!("is missing, and the template needs it ({place})"),
            ),
            (kind, None) => {
                let detail = cause.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
                error("data", format!("does not fit the template ({place}): {kind}{detail}"))
            }
        }
    }

    /// The engine gives only the place of the error, so this looks there for a variable with no value.
    fn missing_variable(
        &self,
        path: &str,
        cause: &minijinja::Error,
        variables: &Variable,
    ) -> Option<String> {
        let template = self.environment.get_template(path).ok()?;
        let source = template.source();
        let expression = cause.range().and_then(|range| source.get(range)).unwrap_or_default();
        let line = source.lines().nth(cause.line()?.checked_sub(1)?)?;
        let has_value = |name: &str| {
            let value =
                name.split('.').try_fold(variables.clone(), |value, member| value.get_attr(member));
            value.is_ok_and(|value| !value.is_undefined())
                || self.environment.globals().any(|(global, _)| global == name)
        };
        let mut missing: Vec<_> = template
            .undeclared_variables(true)
            .into_iter()
            .filter(|name| !has_value(name))
            .collect();
        missing.sort();
        let named_in = |text: &str| {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
            words.find(|word| missing.iter().any(|name| name == word)).map(String::from)
        };
        // A member of a loop's item is not among the undeclared variables, but the expression names it.
        let is_path = !expression.is_empty()
            && expression.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        let as_written = (is_path && cause.kind() == ErrorKind::UndefinedError)
            .then(|| expression.trim_start_matches('.').to_owned());
        named_in(expression).or(as_written).or_else(|| named_in(line))
    }
}

fn variables(input: &TemplateInput) -> Variable {
    let data = input
        .data
        .iter()
        .filter(|(name, _)| *name != UNSUBSCRIBE_URL || input.unsubscribe_url.is_none());
    let link =
        input.unsubscribe_url.map(|url| (UNSUBSCRIBE_URL, Variable::from_safe_string(url.into())));
    Variable::from_pairs(data.map(|(name, value)| (name.as_str(), to_variable(value))).chain(link))
}

/// A null counts as missing, so that no customer is greeted as "None".
fn to_variable(value: &Value) -> Variable {
    match value {
        Value::Null => Variable::UNDEFINED,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number
            .as_i128()
            .map_or_else(|| number.as_f64().unwrap_or_default().into(), Variable::from),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_variable).collect::<Vec<_>>().into(),
        Value::Object(members) => Variable::from_pairs(
            members.iter().map(|(name, value)| (name.as_str(), to_variable(value))),
        ),
    }
}

struct LimitedOutput(Vec<u8>);

impl io::Write for LimitedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > PART_LIMIT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
