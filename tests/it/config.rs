//! Checking the config file. An error names the file, the key and the fix.

use crate::rig::*;

#[tokio::test]
async fn each_mistake_names_the_file_the_key_and_the_fix() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let base = std::fs::read_to_string(rig.path("didsend.toml")).unwrap();
    rig.env.push(("BROKEN", "token\n".into()));
    let cases = [
        (
            "vendors.acme.timeuot = '1s'",
            "vendors.acme.timeuot: unknown key; did you mean `timeout`?",
        ),
        ("colour = 'red'", "colour: unknown key; remove it, or use one of listen,"),
        (
            "vendors.acme.timeout = 10",
            "vendors.acme.timeout: must be text in quotes; a duration needs its unit",
        ),
        (
            "vendors.acme.timeout = 'soon'",
            "vendors.acme.timeout: `soon` is not a duration; write one as",
        ),
        ("vendors.acme.timeout = '0s'", "vendors.acme.timeout: must be at least 1ms"),
        (
            "vendors.acme.kind = 'fax'",
            "vendors.acme.kind: unknown value `fax`, expected one of `http`, `smtp`",
        ),
        ("vendors.acme.concurrency = 0", "vendors.acme.concurrency: must be from 1"),
        ("vendors.acme.retry.delays = []", "vendors.acme.retry.delays: needs at least one"),
        ("vendors.acme.from = 'Shop'", "vendors.acme.from: is never sent; put `{{ from }}`"),
        ("vendors.acme.settle = '1m'", "vendors.acme.settle: this vendor has a lookup"),
        (
            "vendors.acme.idempotency.header = 'Key'",
            "vendors.acme.idempotency: `window` is missing; add it",
        ),
        (
            "vendors.acme.send.headers.Key = '${NOT_SET}'",
            "vendors.acme.send.headers.Key: the environment variable NOT_SET is not set; set it",
        ),
        (
            "vendors.acme.send.headers.Key = '${BROKEN}'",
            "vendors.acme.send.headers.Key: holds a line break",
        ),
        ("vendors.acme.send.url = 'acme.example'", "vendors.acme.send.url: must be a whole URL"),
        (
            "vendors.acme.send.url = 'https://{{ to }}.example/'",
            "vendors.acme.send.url: has a field in its host",
        ),
        (
            "vendors.acme.send.json.body = '{{ text }}'",
            "vendors.acme.send.json.body: `{{ text }}` is not a field; use one of",
        ),
        ("vendors.acme.send.json.body = 'Hi'", "vendors.acme.send: carries no content"),
        ("vendors.acme.send.json.to = 'me'", "vendors.acme.send: never carries the recipient"),
        ("vendors.acme.send.message_id = 'id'", "vendors.acme.send.message_id: is not a JSONPath"),
        (
            "vendors.acme.send.replies = [{ status = 200, means = 'refused' }]",
            "vendors.acme.send.replies[0]: gives this HTTP status the opposite",
        ),
        (
            "vendors.acme.send.json.reference = '{{ id }}'",
            "vendors.acme.lookup.url: needs the idempotency key, but",
        ),
        (
            "vendors.acme.lookup.url = 'MOCK/messages/{{ vendor_message_id }}'",
            "vendors.acme.lookup.url: `{{ vendor_message_id }}` cannot be used: when a reply is lost",
        ),
        (
            "vendors.acme.lookup.url = 'MOCK/messages?to={{ to }}'",
            "vendors.acme.lookup.url: must ask by `{{ idempotency_key }}`",
        ),
        (
            "vendors.acme.lookup.absent.status = 404",
            "vendors.acme.lookup.absent: `path` is missing",
        ),
        (
            "vendors.acme.lookup.failed = ['Queued']",
            "vendors.acme.lookup.failed: `Queued` is in `sent` too",
        ),
        (
            "alerts.webhook = '${NOT_SET}'",
            "alerts.webhook: the environment variable NOT_SET is not set",
        ),
        ("listen = '0.0.0.0:8080'", "listen: with no API keys, anyone"),
        ("database = 'sqlite::memory:'", "database: a ledger must be a file"),
        (
            "database = 'postgres://u:s3cret@h/d?sslmod=require'",
            "database: has the unknown parameter `sslmod`",
        ),
        ("database = 'mysql://h/d'", "database: must start with sqlite:// or postgres://"),
        ("listen = '0.0.0.0:8080'\ntenants.a = {}", "listen: with no API keys, anyone"),
        ("tenants.a.routes = ['fax']", "tenants.a.routes: must list one or more of acme"),
        ("tenants.a.signing_secrets = ['short']", "tenants.a.signing_secrets[0]: must be whsec_"),
        ("sources.s = { kind = 'amqp', url = 'amqp://h' }", "sources.s.queue: is missing"),
        ("sources.s = { kind = 'amqp', url = 'h', queue = 'q' }", "sources.s.url: must be a URL"),
        (
            "tenants.a = {}\nsources.s = { kind = 'amqp', url = 'amqp://h', queue = 'q' }",
            "sources.s.tenant: is missing; use one of a",
        ),
        (
            "sources.s = { kind = 'amqp', url = 'amqp://h', queue = 'q', require_signature = true }",
            "sources.s.require_signature: has nothing to check against",
        ),
        (
            "sources.s = { kind = 'outbox', url = 'postgres://h', require_signature = true }",
            "sources.s.require_signature: is only for kind = \"amqp\"",
        ),
        (
            "sources.s = { kind = 'outbox', url = 'postgres://h', table = 'a; drop' }",
            "sources.s.table: must be TABLE or SCHEMA.TABLE",
        ),
        (
            "sources.s = { kind = 'amqp', url = 'amqp://h/', queue = 'q' }",
            "sources.s.url: names no virtual host",
        ),
        ("relay = { url = 'amqp://h', outbox.url = 'postgres://h' }", "relay.queue: give either"),
        (
            "subscribers.s = { kind = 'webhook', url = 'https://h' }",
            "subscribers.s.signing_secrets: a webhook needs a signing secret",
        ),
        (
            "subscribers.s = { kind = 'webhook', url = 'https://h', events = ['sent'] }",
            "subscribers.s.events[0]: unknown value `sent`, expected one of `notification.sent`",
        ),
        (
            "allow_recipients = ['*@*.example']",
            "allow_recipients[0]: must be a recipient with at most one",
        ),
        ("public_url = 'https://shop.example/?a'", "public_url: must end with its host or path"),
        ("vendors.acme.api_key = 'k'", "vendors.acme.api_key: is not for kind = \"http\""),
        (
            "vendors.acme.lookup.pages.parameter = 'page'",
            "vendors.acme.lookup.pages: give `next` for a link",
        ),
        (
            "vendors.acme.callback.status = '$.status'",
            "vendors.acme.callback: needs exactly one way to authenticate",
        ),
        ("vendors.acme.callback.bearer_token = ''", "vendors.acme.callback.bearer_token: is empty"),
        ("vendors.acme.callback.bearer_token = []", "callback.bearer_token: is an empty list"),
        ("vendors.acme.callback.token = 1", "callback.token: must be text in quotes, or a list"),
        (
            "vendors.acme.callback.bearer_token = ['a', '${NOT_SET}']",
            "callback.bearer_token[1]: the environment variable NOT_SET is not set",
        ),
        (
            "vendors.acme.callback = { username = ['a', 'b'], password = 'c' }",
            "vendors.acme.callback.username: must be one name, or one for each password",
        ),
        (
            "vendors.acme.send.replies = [{ status = 400, means = 'refused', group = 'from' }]",
            "vendors.acme.send.replies[0].group: is only for a rule that means",
        ),
        (
            "vendors.acme.send.replies = [{ status = 429, means = 'throttled', group = 'to' }]",
            "vendors.acme.send.replies[0].group: must be \"from\"",
        ),
        (
            "vendors.acme.send.replies = [{ status = 429, means = 'throttled', group = 'from' }]",
            "vendors.acme.send.replies[0].group: is never sent; put `{{ from }}`",
        ),
        (
            "vendors.acme.send.replies = [
               { status = 429, means = 'throttled', group = 'options.a' },
               { status = 403, means = 'access_refused', group = 'options.b' },
             ]",
            "vendors.acme.send.replies[1].group: names a second option",
        ),
        (
            "vendors.v = { kind = 'twilio', account_sid = 'AC00000000000000000000000000000000', api_key_sid = 'me' }",
            "vendors.v.api_key_sid: must be an API key's SID",
        ),
        (
            "vendors.v = { kind = 'twilio', account_sid = 'AC00000000000000000000000000000000' }",
            "vendors.v.auth_token: is missing",
        ),
        ("vendors.v.kind = 'resend'", "vendors.v.api_key: is missing; add it"),
        (
            "vendors.v = { kind = 'twilio', account_sid = 'me' }",
            "vendors.v.account_sid: must be the account's SID",
        ),
        (
            "vendors.v = { kind = 'govuk-notify', api_key = 'short' }",
            "vendors.v.api_key: must be the whole key",
        ),
        (
            "vendors.v = { kind = 'postmark', server_token = 't', idempotency.window = '1d' }",
            "vendors.v.idempotency: is not for kind = \"postmark\"",
        ),
        (
            "vendors.v = { kind = 'postmark', server_token = 't', callback.username = 'u' }",
            "vendors.v.callback.password: is missing",
        ),
        ("vendors.acme.rate = '100'", "vendors.acme.rate: `100` is not a rate; write one as"),
        ("vendors.acme.rate = '0/s'", "vendors.acme.rate: `0/s` is not a rate"),
        ("routes.acme.vendors = ['acme']", "routes.acme: is already a vendor's name"),
        ("routes.r.vendors = ['acme', 'fax']", "routes.r.vendors: must list one or more of acme"),
        ("routes.r.vendors = ['acme', 'acme']", "routes.r.vendors: has `acme` twice"),
        ("tenants.default.max_backlog = 0", "tenants.default.max_backlog: must be 1 or more"),
        (
            "default_route = 'other'",
            "default_route: `other` is not a route or a vendor; use one of acme",
        ),
        (
            "tenants = { a.api_keys = ['k'], b.api_keys = ['k'] }",
            "tenants.b.api_keys: `a` has one of these keys too",
        ),
    ];
    for (mistake, message) in cases {
        rig.replace_config(&base).set(mistake);
        assert_contains(
            rig.run("config check").await.expect_exit(1).stderr,
            &["error: didsend.toml", message],
        );
    }
    assert_contains(
        rig.run("serve").await.expect_exit(1).stderr,
        &["didsend.toml: tenants.b.api_keys"],
    );
    assert_contains(
        rig.run("list --config none.toml").await.expect_exit(1).stderr,
        &["none.toml does not exist", "didsend init"],
    );
}

#[tokio::test]
async fn a_mistake_gives_its_line_and_never_quotes_a_secret() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    for (toml, line) in
        [("\n[tenants.a]\napi_keys = \"s3cret\"", 3), ("\n\n\nnamespace = \"s3cret", 4)]
    {
        rig.write("didsend.toml", toml);
        let error = rig.run("config check").await.expect_exit(1).stderr;
        assert_contains(&error, &[&format!("didsend.toml:{line}: ")]);
        assert!(!error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn short_times_are_allowed_with_a_warning() {
    let rig = Rig::new(VendorOffers::Lookup).await;
    assert_contains(
        rig.run("config check").await.expect_exit(0).stderr,
        &["warning: didsend.toml: vendors.acme.lookup.settle"],
    );
}

#[tokio::test]
async fn a_lookup_for_another_spelling_of_the_key_causes_a_warning() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.set("vendors.acme.send.json.reference = 'ds:{{ idempotency_key }}'");
    assert_contains(
        rig.run("config check").await.stderr,
        &["lookup.url: searches for the idempotency key alone"],
    );

    rig.set("vendors.acme.lookup.url = 'MOCK/messages?reference=ds%3A{{ idempotency_key }}'");
    assert!(!rig.run("config check").await.expect_exit(0).stderr.contains("lookup.url"));
}

#[tokio::test]
async fn the_config_that_init_writes_works_with_the_mock_command() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    assert_contains(rig.run("init").await.expect_exit(1).stderr, &["exists already"]);
    std::fs::remove_file(rig.path("didsend.toml")).unwrap();
    rig.run("init").await.expect_exit(0);
    assert_eq!(rig.run_json("config check").await["warnings"], json!([]));
    let mock = rig.spawn(&["mock", "--listen", "127.0.0.1:0", "--reply-lost", "1", "--json"], b"");
    let started: Value =
        wait_for_some("the mock listens", async || serde_json::from_str(&mock.stdout()).ok()).await;
    let written = std::fs::read_to_string(rig.path("didsend.toml")).unwrap();
    assert_contains(rig.run("mock --help").await.stdout, &["[default: 127.0.0.1:8090]"]);
    let on_free_ports = written
        .replace("http://127.0.0.1:8090", started["url"].as_str().unwrap())
        .replace(":8080", ":0");
    rig.write("didsend.toml", on_free_ports);
    let _gateway = rig.serve().await;

    assert_eq!(
        rig.run_json("send --to +15550100 --body Hello --wait").await["reason"],
        "found_by_lookup"
    );

    mock.signal("INT");
    assert_contains(
        mock.finish().await.expect_exit(0).stdout,
        &[r#"{"calls":1,"delivered":1,"duplicates":0}"#],
    );
}

#[tokio::test]
async fn every_config_in_the_docs_is_valid_and_causes_no_warning() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let names = [
        "ACME_TOKEN",
        "SHOP_KEY",
        "PGPASSWORD",
        "BROKER_PASSWORD",
        "AMQP_PASSWORD",
        "SHOP_SECRET",
        "CRM_SECRET",
    ];
    rig.env.extend(names.map(|name| (name, SECRET.to_owned())));
    rig.env.extend(
        ["OAUTH_CLIENT_SECRET", "ADA_TOKEN", "BOB_TOKEN", "SUPPORT_TOKEN", "MARKETING_KEY"]
            .map(|name| (name, name.to_owned())),
    );
    let settings = ADAPTERS.iter().flat_map(|adapter| adapter.dialect.settings());
    rig.env.extend(settings.map(|&(name, value)| (name, value.to_owned())));
    // The guides' configs are run by their own tests.
    let pages = pages_in(&["docs/explanations", "docs/reference"]);
    let pages = pages.iter().map(|page| std::fs::read_to_string(page).unwrap());
    let text = include_str!("../../README.md").to_owned() + &pages.collect::<String>();
    let blocks = text.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap());
    let blocks: Vec<_> = blocks.collect();
    assert!(blocks.len() > 5);
    let blocks_to_check =
        blocks.iter().filter(|block| cfg!(feature = "rocketmq") || !block.contains("rocketmq"));
    for block in blocks_to_check {
        // A snippet may show only some tables, so merge it into the README's config.
        rig.replace_config(blocks[0]).set(block);
        assert_eq!(rig.run_json("config check").await["warnings"], json!([]), "{block}");
    }
}

#[tokio::test]
async fn config_check_names_each_route_that_may_send_a_message_twice() {
    let mut rig = Rig::on_sqlite(VendorOffers::Lookup).await;
    rig.set("default_route = 'acme'\nroutes.codes = { vendors = ['acme'], on_doubt = 'resend' }");

    let output = rig.run("config check").await.expect_exit(0).stdout;

    assert_contains(&output, &["On the route `codes`", "may arrive twice"]);
    assert_eq!(output.matches("On the route").count(), 1);
}
