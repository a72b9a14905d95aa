//! `/openapi.json` describes every route, and each route answers as it is described.

use crate::rig::*;

/// A valid value for the parameter `name` of this route. `target` is the ID of the notification, or
/// the number of the approval, that the route will act on.
fn sample(name: &str, path: &str, target: &str) -> Value {
    let id = if path.contains("/archive") {
        json!(1)
    } else if path.contains("/approvals") {
        json!(target.parse::<u32>().unwrap())
    } else {
        json!(target)
    };
    match name {
        "id" => id,
        "items" => json!([{ "id": id }]),
        "vendor" => json!("acme"),
        "as" => json!("sent"),
        "ids" | "recipients" => json!([id]),
        "all" => json!(true),
        "name" => json!("welcome"),
        _ => json!("text"),
    }
}

/// Calls routes, and checks each request and response against the OpenAPI document.
struct Caller {
    rig: Rig,
    gateway: Gateway,
    document: Value,
    calls: u32,
}

impl Caller {
    /// Checks a value against the schema at this JSON pointer in the document.
    fn check_schema(&self, pointer: &str, value: &Value) {
        let mut schemas = boon::Schemas::new();
        let mut compiler = boon::Compiler::new();
        compiler.add_resource("urn:didsend", self.document.clone()).unwrap();
        let pointer = pointer.replace('{', "%7B").replace('}', "%7D");
        let schema = compiler.compile(&format!("urn:didsend#{pointer}"), &mut schemas).unwrap();
        schemas
            .validate(value, schema)
            .unwrap_or_else(|error| panic!("{pointer}: {error:#}\n{value}"));
    }

    /// Creates a notification or an approval on which this route will succeed, and returns its ID.
    async fn prepare_target(&mut self, path: &str) -> String {
        self.calls += 1;
        let id = format!("n{}", self.calls);
        let is_prepared =
            ["commit", "rollback", "cancel"].iter().any(|action| path.contains(action));
        if path.contains("/notifications") || path.contains("/approvals") {
            self.rig.mock.script(&id, [Act::answer(status_reply(422))]);
            self.gateway.accept(notification_with(&id, json!({ "prepare": is_prepared }))).await;
            self.gateway.wait_until_idle(&id).await;
        }
        if path.ends_with("/repair") {
            self.gateway.accept(notification_with(&id, json!({ "prepare": true }))).await;
            let damage = format!("delivery_state = '[' WHERE id = '{id}'");
            self.rig.open_ledger().await.update_notifications(&damage).await;
        }
        if path.contains("/approvals") {
            self.gateway.run_json_as("bob", &format!("replay {id} --note x")).await["approval"]
                .to_string()
        } else {
            id
        }
    }

    async fn call(&mut self, path: &str, method: &str, operation: &Value) -> u16 {
        let target = self.prepare_target(path).await;
        let pointer = format!("/paths/{}/{method}", path.replace('/', "~1"));
        let mut url = path.to_owned();
        for name in ["id", "vendor", "token"] {
            let value = sample(name, path, &target).to_string();
            url = url.replace(&format!("{{{name}}}"), value.trim_matches('"'));
        }
        let mut request =
            if method == "get" { self.gateway.get(&url) } else { self.gateway.post(&url) };
        if operation["x-roles"].as_array().unwrap().contains(&json!("operator")) {
            request = request.bearer_auth("ada");
        }
        if let Some(schema) = operation["requestBody"]["content"]["application/json"].get("schema")
        {
            let required =
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let optional = ["all", "assignee", "payload"]
                .into_iter()
                .filter(|name| schema["properties"].get(name).is_some());
            let mut body: Value = Value::Object(
                required
                    .chain(optional)
                    .map(|name| (name.into(), sample(name, path, &target)))
                    .collect(),
            );
            if let Some(payload) = body.get_mut("payload") {
                *payload = notification("corrected").to_string().into();
            }
            let body = match path {
                "/v1/notifications" => notification("one"),
                "/v1/batches" => json!([notification("two"), { "id": "bad" }]),
                "/v1/batches/preview" => {
                    json!({ "notifications": [notification("three"), { "id": "bad" }] })
                }
                _ => body,
            };
            self.check_schema(
                &format!("{pointer}/requestBody/content/application~1json/schema"),
                &body,
            );
            request = request.json(&body);
        } else if path.ends_with("/import") {
            request = request.body("ada@example.com\nnonsense\n");
        } else if path.ends_with("/statement") {
            request = request.body("reference,status\nstranger,sent\n");
        }

        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let media_type = response.headers()["content-type"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .to_owned();
        let is_listed = operation["responses"].get(status.to_string()).is_some();
        let code = if is_listed { status.to_string() } else { "4XX".into() };
        assert!(
            operation["responses"][&code]["content"].get(&media_type).is_some(),
            "{pointer}: {status} {media_type}"
        );
        if media_type.ends_with("json") {
            for line in response.text().await.unwrap().lines() {
                self.check_schema(
                    &format!(
                        "{pointer}/responses/{code}/content/{}/schema",
                        media_type.replace('/', "~1")
                    ),
                    &line.parse().unwrap(),
                );
            }
        }
        status
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn every_described_route_answers_as_it_is_described() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    rig.write("templates/welcome/body.txt", "Hello");
    rig.set("templates = 'templates'");
    let queue = Queue::new();
    let gateway =
        rig.add_operators().set(&queue.source_config()).set("replay.rate = '1000/s'").serve().await;
    gateway.wait_for_source("up").await;
    queue.publish([json!("junk")]).await;
    rig.wait_for_archived(1).await;
    let document = gateway.fetch("/openapi.json").await;
    let mut caller = Caller { rig, gateway, document: document.clone(), calls: 0 };
    let mut paths: Vec<_> = document["paths"].as_object().unwrap().iter().collect();
    // Call the recovery routes last, because a recovery would put later notifications in doubt.
    paths.sort_by_key(|(path, _)| (path.ends_with("/recovered"), path.ends_with("/restored")));

    let mut refused = Vec::new();
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            let status = caller.call(path, method, operation).await;
            if status >= 300 {
                refused.push(format!("{path} {status}"));
            }
        }
    }

    // This vendor has no callbacks, there is no outbox, and the token is made up.
    let no_link = "/v1/unsubscribe/{token} 404";
    assert_eq!(refused, ["/v1/callbacks/{vendor} 404", "/v1/outbox/rewind 400", no_link, no_link]);
}

#[tokio::test]
async fn every_route_that_the_docs_name_is_described() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let document = rig.serve().await.fetch("/openapi.json").await;
    let quoted = include_str!("../../docs/reference/api.md")
        .split('`')
        .filter_map(|text| text.split_once(" /"));
    let routes: Vec<_> = quoted
        .filter(|(method, path)| {
            ["GET", "POST"].contains(method) && !path.contains(char::is_uppercase)
        })
        .collect();

    assert!(routes.len() > 15);
    for (method, path) in routes {
        assert!(
            document["paths"][format!("/{path}")][method.to_lowercase()].is_object(),
            "{method} /{path}"
        );
    }
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn each_kind_of_event_is_as_it_is_described() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let subscriber = rig.add_subscriber().await;
    let (gateway, _queue) = rig.serve_with_archived(&[json!("junk")]).await;
    gateway.send("n", TO).await;
    rig.run("suppression add ada@example.com").await.expect_exit(0);

    let events = subscriber.wait_for_accepted(3).await;

    let document = gateway.fetch("/openapi.json").await;
    let caller = Caller { rig, gateway, document, calls: 0 };
    for event in events {
        let topic = event["type"].as_str().unwrap();
        caller.check_schema(
            &format!("/webhooks/{topic}/post/requestBody/content/application~1json/schema"),
            &event,
        );
    }
}
