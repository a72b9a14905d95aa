//! The files that ship with the program: examples, deployment files and shell completions.

use std::process::Command;

use crate::rig::*;

/// Runs a line of shell in the repository, and returns what it printed.
async fn shell(line: &str, env: &[(&str, &str)]) -> String {
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-ec", line]).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("DIDSEND", env!("CARGO_BIN_EXE_didsend")).envs(env.iter().copied());
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs servers and pika; run scripts/test"]
async fn each_producer_example_sends_once_though_it_runs_twice() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let queue = Queue::new();
    let shop = Server::shared(ServerKind::Postgres).create_database().await;
    let psql = r#""$(scripts/server postgres find)/psql" -X -v ON_ERROR_STOP=1 "$SHOP""#;
    shell(&format!(r#""$DIDSEND" outbox sql | {psql}"#), &[("SHOP", &shop)]).await;
    rig.set(&queue.source_config())
        .set(&format!("sources.shop = {{ kind = 'outbox', url = '{shop}' }}"));
    let gateway = rig.serve().await;
    gateway.wait_for_source("up").await;
    let env = [
        ("SHOP", &*shop),
        ("DIDSEND_URL", &gateway.url),
        ("BROKER", &queue.url),
        ("QUEUE", &queue.name),
    ];

    for _ in 0..2 {
        shell("examples/producers/curl.sh", &env).await;
        shell(r#"python3 examples/producers/rabbitmq.py "$BROKER" "$QUEUE""#, &env).await;
        shell(&format!("{psql} -f examples/producers/outbox.sql"), &env).await;
    }

    gateway
        .wait_for_record("shipped-1043", "has come twice", |record| {
            history_entries(record, "delivery").len() == 2
        })
        .await;
    gateway.wait_for_count("SENT", 3).await;
    assert_eq!(rig.recipients(), ["+15550100", "+15550101", "+15550102"]);
}

#[tokio::test]
async fn the_configs_under_deploy_cause_no_warning() {
    let mut rig = Rig::on_sqlite(VendorOffers::Nothing).await;
    let secrets =
        ["SHOP_KEY", "ON_CALL_TOKEN", "SECOND_TOKEN", "STACK_PASSWORD", "POSTMARK_SERVER_TOKEN"];
    rig.env.extend(secrets.map(|name| (name, format!("{name}-0123456789abcdef"))));
    rig.env.push(("DATABASE_URL", "postgres://didsend@127.0.0.1/didsend".into()));
    let manifest = include_str!("../../deploy/kubernetes/didsend.yaml");
    let in_manifest =
        manifest.split_once("didsend.toml: |").unwrap().1.split_once("\n---").unwrap().0;

    for config in [include_str!("../../deploy/compose/didsend.toml"), in_manifest] {
        rig.write("didsend.toml", config);
        assert_eq!(rig.run_json("config check").await["warnings"], json!([]), "{config}");
    }
}

#[tokio::test]
async fn the_compose_stack_creates_the_current_outbox_table() {
    let table =
        Rig::on_sqlite(VendorOffers::Nothing).await.run("outbox sql").await.expect_exit(0).stdout;

    assert_eq!(table, include_str!("../../deploy/compose/outbox.sql"));
}

#[tokio::test]
async fn bash_completes_commands_flags_and_their_values() {
    let complete = r#"source <("$DIDSEND" completions bash); read -ra COMP_WORDS <<<"didsend $TYPED"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _didsend didsend "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;

    for (typed, offered) in [
        ("reso", "resolve"),
        ("replay --acc", "--accept-duplicate-risk"),
        ("init --vendor tw", "twilio"),
    ] {
        assert_eq!(shell(complete, &[("TYPED", typed)]).await.trim(), offered);
    }
}
