//! Clients that others' generators make from `/openapi.json` can submit, and read every state.

use crate::rig::*;

const STATES: [&str; 7] =
    ["FAILED", "PENDING", "PREPARED", "SENDING", "SENT", "SKIPPED", "UNKNOWN"];

/// The gateway has one notification in each state, whose ID is that state's name. Its description
/// is in the rig's `openapi.json`.
async fn serve_every_state(rig: &Rig) -> Gateway {
    rig.mock.script("FAILED", [Act::answer(status_reply(422))]);
    rig.mock.script("SENDING", [Act::deliver().over(Wire::Held)]);
    rig.mock.script("UNKNOWN", [lose_reply()]);
    let gateway = rig.serve().await;
    for state in STATES {
        let fields = match state {
            "PENDING" => json!({ "send_at": "2099-01-01T00:00:00Z" }),
            "PREPARED" => json!({ "prepare": true }),
            "SKIPPED" => json!({ "expires_at": "2020-01-01T00:00:00Z" }),
            _ => json!({}),
        };
        gateway.accept(notification_with(state, fields)).await;
        gateway.wait_for(state, state).await;
    }
    rig.write("openapi.json", gateway.fetch("/openapi.json").await.to_string());
    gateway
}

/// Each program prints the states that it has read one by one, and then those in a list.
async fn check_output(rig: &Rig, output: &str) {
    let states = STATES.join(" ");
    assert_eq!(output, format!("{states}\n{states}\n"));
    wait_until("its own message is sent", async || rig.recipients().contains(&TO.into())).await;
}

#[tokio::test]
#[ignore = "needs openapi-python-client; run scripts/test"]
async fn a_generated_python_client_reads_every_state() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_every_state(&rig).await;

    // The generator knows few media types, and would warn about the metrics and the backup.
    let overrides = json!({ "application/openmetrics-text": "text/plain", "application/x-ndjson": "text/plain", "application/vnd.sqlite3": "application/octet-stream" });
    rig.write("generator.json", json!({ "content_type_overrides": overrides }).to_string());

    rig.run_program(
        "openapi-python-client generate --path openapi.json --config generator.json --meta none --fail-on-warning",
    )
    .await;
    let program = python_program("use_generated_client");
    let output = rig.run_program(&format!("PYTHONPATH=. {program} {}", gateway.url)).await;

    check_output(&rig, &output).await;
}

#[tokio::test]
#[ignore = "needs openapi-typescript; run scripts/test"]
async fn a_generated_typescript_client_reads_every_state() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_every_state(&rig).await;
    rig.write("client.mts", include_str!("../programs/use_generated_client.mts"));

    rig.run_program(
        "ln -s \"$NODE_PATH\" node_modules && node_modules/.bin/openapi-typescript openapi.json -o didsend.d.mts &&
         node_modules/.bin/tsc --strict --skipLibCheck --target es2022 --module nodenext client.mts",
    )
    .await;
    let output = rig.run_program(&format!("node client.mjs {}", gateway.url)).await;

    check_output(&rig, &output).await;
}
