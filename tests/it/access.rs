//! Operators, their roles, and the audit log of their actions.

use crate::rig::*;

#[tokio::test]
async fn operators_need_only_a_url_and_a_token_and_their_actions_are_logged() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_unknown([lose_reply()]).await;

    gateway.run_as("ada", "assign n --assignee bob").await.expect_exit(0);
    assert_eq!(
        pick_each(&gateway.run_json_as("bob", "list --assigned-to bob").await, ["id"]),
        json!([["n"]])
    );
    gateway.run_as("bob", "note n --note asked").await.expect_exit(0);
    gateway.run_as("bob", "resolve n --as failed --note early").await.expect_exit(1);
    gateway.run_as("bob", "resolve n --as sent --note seen").await.expect_exit(0);
    gateway.run_as("ada", "vendor pause acme --note typo").await.expect_exit(0);
    rig.run("vendor resume acme").await.expect_exit(0);

    let log = pick_each(
        &gateway.run_json_as("vic", "log").await,
        ["by", "action", "id", "detail", "note"],
    );
    let expected = json!([
        [whoami::username().unwrap(), "resume", "acme", null, null],
        ["ada", "pause", "acme", null, "typo"],
        ["bob", "resolve", "n", "as sent", "seen"],
        ["bob", "note", "n", null, "asked"],
        ["ada", "assign", "n", "to bob", null],
    ]);
    assert_eq!(log, expected);
    assert_eq!(
        pick_each(&rig.run_json("log --by bob --action note").await, ["id"]),
        json!([["n"]])
    );
    assert_contains(
        gateway.run_as("vic", "show n").await.expect_exit(0).stdout,
        &["bob resolved it as sent"],
    );
    gateway.run_as("vic", "check").await.expect_exit(0);
}

#[tokio::test]
async fn a_viewer_sees_no_content_and_changes_nothing() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let echo = Act::deliver().saying(status_reply(502).set_body_string("cannot send Hello"));
    let gateway = rig.add_operators().serve_with_unknown([echo]).await;

    assert!(!gateway.run_json_as("vic", "show n").await.to_string().contains("Hello"));
    assert_eq!(gateway.run_json_as("ada", "show n").await["content"]["body"], "Hello");
    rig.write("s.csv", "reference,status\n");
    let statement = format!("statement acme {} --apply", rig.path("s.csv").display());
    let backup = format!("ledger backup {}", rig.path("b.db").display());
    let changes = [
        "cancel n",
        "note n --note x",
        "reconcile",
        "replay n --note x",
        "list --reveal",
        "erase --to x --yes",
        "vendor pause acme",
        "ledger restored",
        &statement,
        &backup,
    ];
    for command in changes {
        assert_contains(
            gateway.run_as("vic", command).await.expect_exit(1).stderr,
            &["`vic` has the role viewer"],
        );
    }
    assert_contains(rig.run("cancel n --token vic").await.expect_exit(1).stderr, &["role viewer"]);
    assert_eq!(rig.run_json("log").await["items"], json!([]));
}

#[tokio::test]
async fn a_list_masks_recipients_unless_they_are_asked_for() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve_with_unknown([lose_reply()]).await;

    assert_eq!(gateway.fetch("/v1/notifications").await["items"][0]["to"], "+1***100");
    for command in ["list", "list --json", "list --format csv", "list --format jsonl"] {
        assert!(
            !gateway.run_as("ada", command).await.expect_exit(0).stdout.contains(TO),
            "{command}"
        );
        assert_contains(gateway.run_as("ada", &format!("{command} --reveal")).await.stdout, &[TO]);
    }
    assert_eq!(gateway.run_json_as("vic", "list --to 1-555-0100").await["items"][0]["to"], TO);
}

#[tokio::test]
async fn a_tenants_key_is_not_an_operators_token_and_an_unknown_token_is_refused() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    assert_eq!(status_and_json(gateway.get("/v1/log")).await.0, 401);
    assert_contains(
        gateway.run_as("eve", "list").await.expect_exit(1).stderr,
        &["does not know that token"],
    );
    assert_contains(
        gateway.run_as("ada", "send --to a --body b").await.expect_exit(1).stderr,
        &["`ada` has the role operator"],
    );
    gateway.stop().await;

    let gateway =
        rig.set("tenants.a.api_keys = ['key-a']\ntenants.b.api_keys = ['key-b']").serve().await;
    let submit = async |key| {
        status_and_json(gateway.post("/v1/notifications").bearer_auth(key).json(&notification("n")))
            .await
            .0
    };
    assert_eq!(
        [submit("key-a").await, submit("key-b").await, submit("ada").await],
        [202, 202, 403]
    );
    for path in ["/v1/log", "/v1/archive", "/v1/notifications?tenant=b"] {
        assert_eq!(status_and_json(gateway.get(path).bearer_auth("key-a")).await.0, 403, "{path}");
    }
    assert_contains(gateway.run_as("ada", "show n").await.expect_exit(1).stderr, &["--tenant"]);
    assert_eq!(gateway.run_json_as("ada", "show n --tenant b").await["tenant"], "b");
}

#[tokio::test]
async fn any_id_can_be_acted_on_through_the_api() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    for id in ["a/b?c#d", "50%é+😀", "a\tb", "...", "{id}"] {
        gateway.send(id, TO).await;
        assert_eq!(gateway.run_json_as("ada", &format!("note {id} --note x")).await["id"], id);
    }
}

#[tokio::test]
async fn a_config_with_a_shared_token_a_bad_role_or_too_short_a_retention_is_refused() {
    let mistakes = [
        ("tenants.a.api_keys = ['ada']", "operators.ada.token: is someone else's"),
        ("operators.bob.role = 'producer'", "operators.bob.role"),
        (
            "retention.records = '23h'",
            "must be at least 1d, which is the lookup's `retention` for the vendor `acme`",
        ),
        ("retention = { personal_data = '9d', records = '8d' }", "which is `personal_data`"),
    ];
    for (toml, message) in mistakes {
        let mut rig = Rig::on_sqlite(VendorOffers::Lookup).await;
        assert_contains(
            rig.add_operators().set(toml).run("config check").await.expect_exit(1).stderr,
            &[message],
        );
    }
}
