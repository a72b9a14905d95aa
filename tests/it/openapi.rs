//! `/openapi.json` tells the truth.

use crate::rig::*;

/// Something valid for each parameter that a route requires.
fn sample(name: &str, path: &str, fresh: &str) -> Value {
    let id = match path {
        _ if path.contains("/archive") => json!(1),
        _ if path.contains("/approvals") => json!(fresh.parse::<u32>().unwrap()),
        _ => json!(fresh),
    };
    match name {
        "id" => id,
        "items" => json!([{ "id": id }]),
        "vendor" => json!("acme"),
        "as" => json!("sent"),
        "all" => json!(true),
        _ => json!("text"),
    }
}

struct Caller {
    rig: Rig,
    gateway: Gateway,
    document: Value,
    calls: u32,
}

impl Caller {
    fn check(&self, pointer: &str, value: &Value) {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:didsend", self.document.clone()).unwrap();
        let pointer = pointer.replace('{', "%7B").replace('}', "%7D");
        let schema = compiler.compile(&format!("urn:didsend#{pointer}"), &mut schemas).unwrap();
        schemas
            .validate(value, schema)
            .unwrap_or_else(|error| panic!("{pointer}: {error:#}\n{value}"));
    }

    /// A row on which this route succeeds.
    async fn row_for(&mut self, path: &str) -> String {
        self.calls += 1;
        let id = format!("n{}", self.calls);
        let is_half = ["commit", "rollback", "cancel"].iter().any(|it| path.contains(it));
        if path.contains("/notifications") || path.contains("/approvals") {
            self.rig.mock.script(&id, [Act::answer(status(422))]);
            self.gateway.accept(note_with(&id, json!({ "prepare": is_half }))).await;
            self.gateway.until_at_rest(&id).await;
        }
        if path.ends_with("/repair") {
            self.gateway.accept(note_with(&id, json!({ "prepare": true }))).await;
            let damage = format!("UPDATE notifications SET facts = '[' WHERE id = '{id}'");
            self.rig.ledger().await.run(&damage).await;
        }
        match path.contains("/approvals") {
            true => self.gateway.json_as("bob", &format!("replay {id} --note x")).await["approval"]
                .to_string(),
            false => id,
        }
    }

    async fn call(&mut self, path: &str, method: &str, operation: &Value) -> u16 {
        let (row, at) =
            (self.row_for(path).await, format!("/paths/{}/{method}", path.replace('/', "~1")));
        let url = ["id", "vendor"].iter().fold(path.to_owned(), |url, name| {
            url.replace(
                &format!("{{{name}}}"),
                sample(name, path, &row).to_string().trim_matches('"'),
            )
        });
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
                    .map(|name| (name.into(), sample(name, path, &row)))
                    .collect(),
            );
            body.get_mut("payload")
                .into_iter()
                .for_each(|it| *it = note("mended").to_string().into());
            let body = match path {
                "/v1/notifications" => note("one"),
                "/v1/batches" => json!([note("two"), { "id": "bad" }]),
                _ => body,
            };
            self.check(&format!("{at}/requestBody/content/application~1json/schema"), &body);
            request = request.json(&body);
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
        let code = if status / 100 == 4 { "4XX".into() } else { status.to_string() };
        assert!(
            operation["responses"][&code]["content"].get(&media_type).is_some(),
            "{at}: {status} {media_type}"
        );
        if media_type.ends_with("json") {
            for line in response.text().await.unwrap().lines() {
                self.check(
                    &format!(
                        "{at}/responses/{code}/content/{}/schema",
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
    let (mut rig, queue) = (Rig::on_sqlite(Offers::Neither).await, Queue::new());
    let gateway = rig.add_staff().set(&queue.source()).set("replay.rate = '1000/s'").serve().await;
    gateway.until_source("up").await;
    queue.publish([json!("junk")]).await;
    rig.until_archived(1).await;
    let document = gateway.fetch("/openapi.json").await;
    let mut caller = Caller { rig, gateway, document: document.clone(), calls: 0 };
    let mut paths: Vec<_> = document["paths"].as_object().unwrap().iter().collect();
    // A recovery would put the later rows in doubt.
    paths.sort_by_key(|(path, _)| (path.ends_with("/recovered"), path.ends_with("/restored")));

    let mut refused = Vec::new();
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            let status = caller.call(path, method, operation).await;
            refused.extend((status >= 300).then(|| format!("{path} {status}")));
        }
    }

    // This vendor has no callbacks.
    assert_eq!(refused, ["/v1/callbacks/{vendor} 404"]);
}

#[tokio::test]
async fn every_route_that_the_docs_name_is_described() {
    let rig = Rig::new(Offers::Neither).await;
    let document = rig.serve().await.fetch("/openapi.json").await;
    let quoted =
        include_str!("../../docs/api.md").split('`').filter_map(|text| text.split_once(" /"));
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
