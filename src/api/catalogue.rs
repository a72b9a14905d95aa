//! Adds a route to the router and to its OpenAPI description in one step, so that the two agree.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::Request,
    handler::Handler,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Problem,
    access::Caller,
    body,
    parameters::{Form, Given},
};
use crate::{
    engine::Gateway,
    model::Tenant,
    ops::{
        Offering, OpError, Operation, Ops,
        resource::{Act, Action, Bulk, List, Listed, Preview, Show, Subject, export::Format},
        to_the_end,
    },
};

const BODY_LIMIT: usize = 16 << 20;

type Perform = fn(Ops, Given) -> BoxFuture<'static, Result<Response, Problem>>;

#[derive(Deserialize, JsonSchema)]
struct Scope {
    /// For an operator: only this tenant's.
    tenant: Option<Tenant>,
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    /// Every row that matches, or `limit` of them, in place of one page.
    format: Option<Format>,
}

pub struct Catalogue {
    pub router: Router<Arc<Gateway>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Catalogue {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .for_serialize()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    pub fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().to_value()
    }

    /// A response of JSON.
    pub fn answer<T: JsonSchema>(&mut self, description: &str) -> Value {
        content(description, "application/json", self.schema::<T>())
    }

    /// `operation` is the part of the description that does not follow from `offering`.
    pub fn add<T: 'static>(
        &mut self,
        offering: &Offering,
        operation: Value,
        handler: impl Handler<T, Arc<Gateway>>,
    ) {
        let method = if offering.changes { post(handler) } else { get(handler) };
        self.router = std::mem::take(&mut self.router).route(&offering.path, method);
        self.describe(offering, operation);
    }

    pub fn describe(
        &mut self,
        Offering { changes, path, summary, roles }: &Offering,
        mut operation: Value,
    ) {
        let method = if *changes { "post" } else { "get" };
        let words = path.split(['/', '{', '}', '.']).filter(|word| !["", "v1"].contains(word));
        operation["operationId"] =
            [method].into_iter().chain(words).collect::<Vec<_>>().join("_").into();
        operation["summary"] = summary.as_str().into();
        operation["security"] =
            if roles.is_empty() { json!([]) } else { json!([{ "bearer": [] }]) };
        operation["x-roles"] = roles.iter().map(ToString::to_string).collect();
        for (status, meaning) in [("4XX", "It is refused"), ("503", "It can be repeated later")] {
            operation["responses"][status] =
                content(meaning, "application/problem+json", self.schema::<Problem>());
        }
        self.paths[path][method] = operation;
    }

    /// One handler serves every operation, which keeps the build short.
    fn serve(&mut self, offering: &Offering, form: Form, answer: Value, perform: Perform) {
        let mut operation = parameters(offering, &form, offering.changes);
        operation["responses"]["200"] = answer;
        let (roles, form) = (offering.roles, Arc::new(form));
        self.add(offering, operation, move |caller: Caller, request: Request| async move {
            // The role is checked before a byte of the body is read.
            caller.expect(roles)?;
            let (mut parts, body) = request.into_parts();
            let body = body::read(body, BODY_LIMIT, "this request", &body::API).await?;
            let given = form.fill(&mut parts, &body).await?;
            perform(caller.0.narrowed(given.read::<Scope>()?.tenant).await?, given).await
        });
    }

    pub fn operation<O: Operation>(&mut self) {
        let answer = self.answer::<O::Answer>("Done");
        self.serve(&O::offering(), Form::of::<O>().and::<Scope>(), answer, |ops, given| {
            Box::pin(async move {
                let operation = given.read::<O>()?;
                let run = async move { ops.run(operation).await }.boxed();
                let answer = if O::CAN_BE_CUT_SHORT { run.await } else { to_the_end(run).await };
                Ok(Json(answer?).into_response())
            })
        });
    }

    pub fn list<L: Listed>(&mut self) {
        let mut answer = self.answer::<<List<L> as Operation>::Answer>("A page, newest first");
        for format in [Format::Csv, Format::Jsonl] {
            answer["content"][format.media_type()] = json!({ "schema": { "type": "string" } });
        }
        let form = Form::of::<List<L>>().and::<Scope>().and::<Export>();
        self.serve(&List::<L>::offering(), form, answer, |ops, given| {
            Box::pin(async move {
                match (given.read::<List<L>>()?, given.read::<Export>()?.format) {
                    (list, Some(format)) => export(ops, list, format).await,
                    (list, None) => Ok(Json(ops.run(list).await?).into_response()),
                }
            })
        });
    }

    pub fn subject<S: Subject>(&mut self) {
        self.list::<S>();
        self.operation::<Show<S>>();
    }

    pub fn action<S: Subject, A: Action<S>>(&mut self) {
        self.operation::<Act<S, A>>();
        self.operation::<Preview<S, A>>();
        self.operation::<Bulk<S, A>>();
    }

    pub fn document(&mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "didsend", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION") },
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": { "bearer": {
                    "type": "http", "scheme": "bearer",
                    "description": "A tenant's API key for the role producer, or an operator's token. `x-roles` lists who may call a route.",
                } },
            },
        })
    }
}

pub fn content(description: &str, media_type: &str, schema: Value) -> Value {
    json!({ "description": description, "content": { media_type: { "schema": schema } } })
}

/// Those that the path does not name are in the body, or else in the query.
pub fn parameters(offering: &Offering, form: &Form, has_body: bool) -> Value {
    let (mut listed, mut members, mut required) = (Vec::new(), json!({}), Vec::new());
    for (name, schema) in &form.properties {
        let (in_path, is_required) =
            (offering.path.contains(&format!("{{{name}}}")), form.required.contains(&json!(name)));
        if in_path || !has_body {
            listed.push(json!({ "name": name, "in": if in_path { "path" } else { "query" }, "required": is_required, "schema": schema }));
        } else {
            members[name] = schema.clone();
            required.extend(is_required.then_some(name));
        }
    }
    let mut operation = json!({ "parameters": listed });
    if has_body {
        let schema = json!({ "type": "object", "properties": members, "required": required, "additionalProperties": false });
        operation["requestBody"] = json!({ "required": !required.is_empty(), "content": { "application/json": { "schema": schema } } });
    }
    operation
}

/// A failure after the first page breaks the connection, so a cut export cannot pass for a whole one.
async fn export<L: Listed>(ops: Ops, list: List<L>, format: Format) -> Result<Response, Problem> {
    let pages = stream::try_unfold((ops, Some(list)), move |(ops, list)| async move {
        let Some(list) = list else { return Ok::<_, OpError>(None) };
        let page = ops.run(list.next_page()).await?;
        Ok(Some((format.rows::<L>(&page.items), (ops, list.after(&page)))))
    });
    let mut pages = pages.boxed();
    let start = format.header::<L>() + &pages.try_next().await?.unwrap_or_default();
    let body = Body::from_stream(stream::iter([Ok(start)]).chain(pages));
    Ok(([(CONTENT_TYPE, format.media_type())], body).into_response())
}
