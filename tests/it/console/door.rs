//! Who may see the console, and who may act in it.

use super::*;

const PAGES: [&str; 8] = [
    "",
    "/triage",
    "/search",
    "/notification?id=n",
    "/archive",
    "/entry?number=1",
    "/approvals",
    "/log",
];

async fn status_of(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn only_an_operators_token_opens_a_page() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().set("tenants.shop.api_keys = ['key']").serve().await;
    let sign_in = format!("{}/console/sign-in", gateway.url);
    let stranger = Session {
        cookie: "didsend_session=ada.9999999999999.0.0".into(),
        ..Session::of(&gateway, "ada").await
    };

    for page in PAGES {
        assert!(
            header(&stranger.get(page).await, "location").starts_with("/console/sign-in?next=")
        );
    }
    for token in ["key", "", "Ada"] {
        let answer = form(&sign_in, &[("token", token)]).send().await.unwrap();
        assert_eq!((answer.status().as_u16(), answer.headers().get("set-cookie")), (403, None));
    }
}

#[tokio::test]
async fn a_gateway_with_no_operators_says_how_to_add_one() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;

    let page = gateway.get("/").send().await.unwrap().text().await.unwrap();

    assert_has(page, &["No one can sign in yet", "[operators.on-call]"]);
}

#[tokio::test]
async fn signing_in_returns_only_to_the_console_and_gives_scripts_nothing() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().serve().await;
    let url = format!("{}/console/sign-in", gateway.url);

    for (next, to) in [
        ("/console/log?by=a", "/console/log?by=a"),
        ("//x.example", "/console"),
        ("/console\n", "/console"),
    ] {
        let request = form(&url, &[("token", "ada"), ("next", next)]);
        let request = request
            .header("origin", "https://notify.example")
            .header("sec-fetch-site", "same-origin");
        let answer = request.send().await.unwrap();

        assert_eq!(header(&answer, "location"), to);
        assert_has(
            header(&answer, "set-cookie"),
            &["HttpOnly", "SameSite=Lax", "Secure", "Path=/console"],
        );
        assert_has(
            header(&answer, "content-security-policy"),
            &["default-src 'none'", "frame-ancestors 'none'"],
        );
    }
}

#[tokio::test]
async fn a_session_works_on_another_gateway_and_never_on_the_api() {
    let mut rig = Rig::new(Offers::Neither).await;
    let first = rig.add_staff().serve().await;
    let ada = Session::of(&first, "ada").await;
    first.stop().await;
    let second = rig.serve().await;

    let ada = Session { url: format!("{}/console", second.url), ..ada };

    assert_has(ada.page("").await, &["No alert is firing"]);
    assert_eq!(status_of(second.get("/v1/log").header("cookie", ada.cookie)).await, 401);
}

#[tokio::test]
async fn a_forged_form_or_a_viewers_sends_nothing() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = with_doubts(rig.set("replay.approval = false"), &[("n", false)]).await;
    let (ada, vic) = (Session::of(&gateway, "ada").await, Session::of(&gateway, "vic").await);
    let borrowed = Session { proof: ada.proof.clone(), ..Session::of(&gateway, "ada").await };
    let unproved = Session { proof: String::new(), ..Session::of(&gateway, "ada").await };
    let replay = |who: &Session| who.confirm("replay", "n", &[("accept_duplicate_risk", "on")]);

    let forgeries = [
        replay(&vic),
        replay(&borrowed),
        replay(&unproved),
        replay(&ada).header("sec-fetch-site", "same-site"),
        replay(&ada).header("origin", "http://127.0.0.1:1"),
        replay(&ada).header("origin", "null"),
    ];
    for forgery in forgeries {
        assert_eq!(status_of(forgery).await, 403);
    }
    let unaccepted = ada.confirm("replay", "n", &[]).send().await.unwrap().text().await.unwrap();
    assert_has(unaccepted, &["Refused", "may have it already"]);
    assert_eq!(rig.json("log").await["items"], json!([]));
    assert_eq!(rig.calls_and_deliveries("n"), (1, 0));

    assert_eq!(status_of(replay(&ada).header("origin", &gateway.url)).await, 200);
    gateway.until("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("n"), (2, 1));
}

#[tokio::test]
async fn a_viewer_sees_no_content_no_reply_and_no_button() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.mock.script(TO, [Act::answer(reply(500, json!("an echo")))]);
    let gateway = rig.add_staff().serve().await;
    gateway.send("n", TO).await;
    gateway.until("n", "UNKNOWN").await;

    for (who, sees) in [("ada", true), ("vic", false)] {
        let page = Session::of(&gateway, who).await.page("/notification?id=n").await;
        let seen = ["Hello", "an echo", "/console/act"].map(|it| page.contains(it));
        assert_eq!(seen, [sees; 3], "{who}");
    }
}

#[tokio::test]
async fn a_bad_address_or_form_gets_a_page_that_names_the_cause() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_staff().serve().await;
    let ada = Session::of(&gateway, "ada").await;
    let crowd = vec![("row", "{}"); 2000];

    let answers = [
        (ada.get("/search?q=%00").await, 400, "must not contain NUL"),
        (ada.get("/search?state=lost").await, 400, "<code>state</code> cannot be used"),
        (ada.get("/triage?cursor=x").await, 400, "<code>cursor</code> cannot be used"),
        (ada.get("/notification").await, 400, "it is missing"),
        (ada.get("/notification?id=n").await, 404, "No notification has the ID"),
        (ada.get("/nowhere").await, 404, "no such page"),
        (ada.confirm("explode", "n", &[]).send().await.unwrap(), 400, "<code>verb</code>"),
        (ada.confirm("approve", "n", &[]).send().await.unwrap(), 400, "<code>row</code>"),
        (ada.confirm("note", "n", &crowd).send().await.unwrap(), 400, "too many fields"),
    ];

    for (answer, status, words) in answers {
        assert_eq!(answer.status(), status, "{words}");
        assert_has(answer.text().await.unwrap(), &[words]);
    }
}

#[tokio::test]
async fn an_action_is_finished_though_its_caller_leaves() {
    let mut rig = Rig::new(Offers::Key).await;
    let gateway =
        with_doubts(rig.set("reconcile.delays = ['1h']"), &[("a", false), ("b", false)]).await;
    let in_console = Session::of(&gateway, "ada").await.confirm("ask", "a", &[]);
    let by_api = gateway.post("/v1/notifications/b/reconcile").bearer_auth("ada");

    for (calls, (id, request)) in (3..).zip([("a", in_console), ("b", by_api)]) {
        rig.mock.script(id, [Act::deliver().over(Wire::Held)]);
        let asking = tokio::spawn(request.send());
        rig.until_calls(calls).await;
        asking.abort();
        assert!(asking.await.is_err());
        // By this answer, the gateway has seen the other connection close.
        gateway.fetch("/readyz").await;
        rig.mock.release();

        assert_eq!(gateway.until(id, "SENT").await["attempts"], 2);
    }
    assert_eq!(rig.recipients(), ["a", "b"]);
}
