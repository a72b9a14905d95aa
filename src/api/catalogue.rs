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
    access::Caller,
    body,
    parameters::{Arguments, ParameterSchema},
    problem::Problem,
};
use crate::{
    engine::Gateway,
    model::Tenant,
    ops::{
        EndpointSpec, OpError, Operation, Ops,
        resource::{
            Act, Action, Bulk, List, Listable, Preview, Resource, Show, export::ExportFormat,
        },
        run_to_completion,
    },
};

const BODY_LIMIT: usize = 16 << 20;

/// Runs one operation with the arguments of a request.
type OperationHandler = fn(Ops, Arguments) -> BoxFuture<'static, Result<Response, Problem>>;

#[derive(Deserialize, JsonSchema)]
pub struct TenantParameter {
    /// For an operator: act only on this tenant.
    pub tenant: Option<Tenant>,
}

#[derive(Deserialize, JsonSchema)]
struct FormatParameter {
    /// Export every match, or `limit` of them, in this format instead of returning one page.
    format: Option<ExportFormat>,
}

/// A router, and the OpenAPI description of the same routes.
pub struct Catalogue {
    pub router: Router<Arc<Gateway>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Catalogue {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .for_serialize()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    /// Returns the schema of `T`. A named type is added to the document's components.
    pub fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().to_value()
    }

    /// Adds a schema to the document's components, and returns a reference to it.
    pub fn define(&mut self, name: &str, schema: Value) -> Value {
        self.schemas.definitions_mut().insert(name.into(), schema);
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }

    /// Describes a response whose body is a `T` as JSON.
    pub fn json_response<T: JsonSchema>(&mut self, description: &str) -> Value {
        content(description, "application/json", self.schema::<T>())
    }

    /// Adds a route and describes it. `operation` is the part of the OpenAPI operation that does
    /// not follow from `endpoint`.
    pub fn add<T: 'static>(
        &mut self,
        endpoint: &EndpointSpec,
        operation: Value,
        handler: impl Handler<T, Arc<Gateway>>,
    ) {
        let method = if endpoint.is_mutation { post(handler) } else { get(handler) };
        self.router = std::mem::take(&mut self.router).route(&endpoint.path, method);
        self.describe(endpoint, operation);
    }

    /// Describes a route without adding it to the router.
    pub fn describe(
        &mut self,
        EndpointSpec { is_mutation, path, summary, roles }: &EndpointSpec,
        mut operation: Value,
    ) {
        let method = if *is_mutation { "post" } else { "get" };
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

    /// Adds the route of an operation. This is not generic, so that the compiler builds one axum
    /// handler for all the operations, which keeps the build short.
    fn add_operation_route(
        &mut self,
        endpoint: &EndpointSpec,
        accepted: ParameterSchema,
        response: Value,
        handle: OperationHandler,
    ) {
        let mut operation = describe_parameters(endpoint, &accepted, endpoint.is_mutation);
        operation["responses"]["200"] = response;
        let roles = endpoint.roles;
        let accepted = Arc::new(accepted);
        self.add(endpoint, operation, move |caller: Caller, request: Request| async move {
            // The role is checked before a byte of the body is read.
            caller.require_role(roles)?;
            let (mut parts, body) = request.into_parts();
            let body = body::read(body, BODY_LIMIT, "this request", &body::API_BUDGET).await?;
            let arguments = accepted.extract(&mut parts, &body).await?;
            let tenant = arguments.read::<TenantParameter>()?.tenant;
            let ops = caller.0.scoped_to(tenant).await?;
            handle(ops, arguments).await
        });
    }

    /// Adds the route of one operation.
    pub fn operation<O: Operation>(&mut self) {
        let response = self.json_response::<O::Output>("Done");
        let accepted = ParameterSchema::of::<O>().and::<TenantParameter>();
        self.add_operation_route(&O::endpoint(), accepted, response, |ops, arguments| {
            Box::pin(async move {
                let operation = arguments.read::<O>()?;
                let run = async move { ops.run(operation).await }.boxed();
                let output = if O::IS_ABORTABLE { run.await } else { run_to_completion(run).await };
                Ok(Json(output?).into_response())
            })
        });
    }

    /// Adds the route that returns one page of a list, or exports the whole list.
    pub fn list<L: Listable>(&mut self) {
        let mut response =
            self.json_response::<<List<L> as Operation>::Output>("A page, newest first");
        for format in [ExportFormat::Csv, ExportFormat::Jsonl] {
            response["content"][format.media_type()] = json!({ "schema": { "type": "string" } });
        }
        let accepted =
            ParameterSchema::of::<List<L>>().and::<TenantParameter>().and::<FormatParameter>();
        self.add_operation_route(&List::<L>::endpoint(), accepted, response, |ops, arguments| {
            Box::pin(async move {
                let list = arguments.read::<List<L>>()?;
                match arguments.read::<FormatParameter>()?.format {
                    Some(format) => export(ops, list, format).await,
                    None => Ok(Json(ops.run(list).await?).into_response()),
                }
            })
        });
    }

    /// Adds the routes that list a resource and show one item of it.
    pub fn resource<R: Resource>(&mut self) {
        self.list::<R>();
        self.operation::<Show<R>>();
    }

    /// Adds the three routes of an action: on one item, as a preview, and in bulk.
    pub fn action<R: Resource, A: Action<R>>(&mut self) {
        self.operation::<Act<R, A>>();
        self.operation::<Preview<R, A>>();
        self.operation::<Bulk<R, A>>();
    }

    /// The document's `paths`, and the schemas that they refer to. Call this last.
    pub(super) fn take_descriptions(&mut self) -> (Value, Value) {
        (self.paths.take(), self.schemas.take_definitions(true).into())
    }
}

/// Describes the body of a request or a response.
pub fn content(description: &str, media_type: &str, schema: Value) -> Value {
    json!({ "description": description, "content": { media_type: { "schema": schema } } })
}

/// Describes an operation's parameters. Those that the path does not name go in the body if
/// `has_body` is set, and otherwise in the query.
pub fn describe_parameters(
    endpoint: &EndpointSpec,
    accepted: &ParameterSchema,
    has_body: bool,
) -> Value {
    let mut in_url = Vec::new();
    let mut in_body = json!({});
    let mut required_in_body = Vec::new();
    for (name, schema) in &accepted.properties {
        let is_in_path = endpoint.path.contains(&format!("{{{name}}}"));
        let is_required = accepted.required.contains(&json!(name));
        if is_in_path || !has_body {
            let place = if is_in_path { "path" } else { "query" };
            in_url.push(
                json!({ "name": name, "in": place, "required": is_required, "schema": schema }),
            );
        } else {
            in_body[name] = schema.clone();
            if is_required {
                required_in_body.push(name);
            }
        }
    }
    let mut operation = json!({ "parameters": in_url });
    if has_body {
        let schema = json!({
            "type": "object",
            "properties": in_body,
            "required": required_in_body,
            "additionalProperties": false,
        });
        operation["requestBody"] = json!({
            "required": !required_in_body.is_empty(),
            "content": { "application/json": { "schema": schema } },
        });
    }
    operation
}

/// Streams a whole list. A failure on the first page gives an error response. A later failure
/// breaks the connection, so that a partial export cannot be mistaken for a whole one.
pub async fn export<L: Listable>(
    ops: Ops,
    list: List<L>,
    format: ExportFormat,
) -> Result<Response, Problem> {
    let pages = stream::try_unfold((ops, Some(list)), move |(ops, list)| async move {
        let Some(list) = list else { return Ok::<_, OpError>(None) };
        let page = ops.run(list.with_largest_page()).await?;
        let lines = format.lines::<L>(&page.items);
        let rest = list.remaining_after(&page);
        Ok(Some((lines, (ops, rest))))
    });
    let mut pages = pages.boxed();
    let start = format.header::<L>() + &pages.try_next().await?.unwrap_or_default();
    let body = Body::from_stream(stream::iter([Ok(start)]).chain(pages));
    Ok(([(CONTENT_TYPE, format.media_type())], body).into_response())
}
