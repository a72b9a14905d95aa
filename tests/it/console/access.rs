//! Who may see the console, and who may act in it.

use reqwest::RequestBuilder;

use super::helpers::{Session, form, header, serve_with_doubts};
use crate::rig::*;

const PAGES: [&str; 13] = [
    "",
    "/triage",
    "/search",
    "/notification?id=n",
    "/archive",
    "/entry?number=1",
    "/approvals",
    "/log",
    "/mine",
    "/campaigns",
    "/suppressions",
    "/alert?alert=failed&vendor=acme",
    "/action?id=1",
];

async fn status_of(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn only_an_operators_token_opens_a_page() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().set("tenants.shop.api_keys = ['key']").serve().await;
    let sign_in = format!("{}/console/sign-in", gateway.url);
    let stranger = Session {
        cookie: "didsend_session=ada.9999999999999.0.0".into(),
        ..Session::sign_in(&gateway, "ada").await
    };

    for token in ["key", "", "Ada"] {
        let response = form(&sign_in, &[("token", token)]).send().await.unwrap();
        assert_eq!((response.status().as_u16(), response.headers().get("set-cookie")), (403, None));
    }
    for page in PAGES {
        assert!(
            header(&stranger.get(page).await, "location").starts_with("/console/sign-in?next=")
        );
    }
}

#[tokio::test]
async fn a_gateway_with_no_operators_says_how_to_add_one() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;

    let page = gateway.get("/").send().await.unwrap().text().await.unwrap();

    assert_contains(page, &["No one can sign in yet", "[operators.on-call]"]);
}

#[tokio::test]
async fn signing_in_redirects_only_within_the_console_and_sets_a_cookie_that_scripts_cannot_read() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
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
        let response = request.send().await.unwrap();

        assert_eq!(header(&response, "location"), to);
        assert_contains(
            header(&response, "set-cookie"),
            &["HttpOnly", "SameSite=Lax", "Secure", "Path=/console"],
        );
        assert_contains(
            header(&response, "content-security-policy"),
            &["default-src 'none'", "frame-ancestors 'none'"],
        );
    }
}

#[tokio::test]
async fn a_session_works_on_another_gateway_and_never_on_the_api() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let first = rig.add_operators().serve().await;
    let ada = Session::sign_in(&first, "ada").await;
    first.stop().await;
    let second = rig.serve().await;

    let ada = Session { url: format!("{}/console", second.url), ..ada };

    assert_contains(ada.page("").await, &["No alert is firing"]);
    assert_eq!(status_of(second.get("/v1/log").header("cookie", ada.cookie)).await, 401);
}

#[tokio::test]
async fn a_forged_form_or_a_form_from_a_viewer_sends_nothing() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = serve_with_doubts(rig.set("replay.approval = false"), &[("n", false)]).await;
    let ada = Session::sign_in(&gateway, "ada").await;
    let vic = Session::sign_in(&gateway, "vic").await;
    let with_another_sessions_token =
        Session { csrf_token: ada.csrf_token.clone(), ..Session::sign_in(&gateway, "ada").await };
    let without_csrf_token =
        Session { csrf_token: String::new(), ..Session::sign_in(&gateway, "ada").await };
    let replay = |who: &Session| who.confirm("replay", "n", &[("accept_duplicate_risk", "on")]);

    let forgeries = [
        replay(&vic),
        replay(&with_another_sessions_token),
        replay(&without_csrf_token),
        replay(&ada).header("sec-fetch-site", "same-site"),
        replay(&ada).header("origin", "http://127.0.0.1:1"),
        replay(&ada).header("origin", "null"),
    ];
    for forgery in forgeries {
        assert_eq!(status_of(forgery).await, 403);
    }
    let unaccepted = ada.submit(ada.confirm("replay", "n", &[])).await.text().await.unwrap();
    assert_contains(unaccepted, &["Refused", "may have it already"]);
    assert_eq!(rig.run_json("log").await["items"], json!([]));
    assert_eq!(rig.calls_and_deliveries("n"), (1, 0));

    assert_eq!(status_of(replay(&ada).header("origin", &gateway.url)).await, 303);
    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries("n"), (2, 1));
}

#[tokio::test]
async fn a_viewer_sees_no_content_no_reply_and_no_button() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script(TO, [Act::answer(json_reply(500, json!("an echo")))]);
    let gateway = rig.add_operators().serve().await;
    gateway.send("n", TO).await;
    gateway.wait_for("n", "UNKNOWN").await;

    for (who, sees) in [("ada", true), ("vic", false)] {
        let page = Session::sign_in(&gateway, who).await.page("/notification?id=n").await;
        let seen = ["Hello", "an echo", "/console/act"].map(|text| page.contains(text));
        assert_eq!(seen, [sees; 3], "{who}");
    }
}

#[tokio::test]
async fn a_bad_address_or_form_gets_a_page_that_names_the_cause() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().serve().await;
    let ada = Session::sign_in(&gateway, "ada").await;
    let too_many_rows = vec![("row", "{}"); 2000];

    let responses = [
        (ada.get("/search?q=%00").await, 400, "must not contain NUL"),
        (ada.get("/search?state=lost").await, 400, "<code>state</code> cannot be used"),
        (ada.get("/triage?cursor=x").await, 400, "<code>cursor</code> cannot be used"),
        (ada.get("/notification").await, 400, "it is missing"),
        (ada.get("/notification?id=n").await, 404, "No notification has the ID"),
        (ada.get("/nowhere").await, 404, "no such page"),
        (ada.submit(ada.confirm("explode", "n", &[])).await, 400, "<code>verb</code>"),
        (ada.submit(ada.confirm("approve", "n", &[])).await, 400, "<code>row</code>"),
        (ada.confirm("note", "n", &too_many_rows).send().await.unwrap(), 400, "too many fields"),
    ];

    for (response, status, message) in responses {
        assert_eq!(response.status(), status, "{message}");
        assert_contains(response.text().await.unwrap(), &[message]);
    }
}

#[tokio::test]
async fn an_action_is_finished_even_if_its_caller_disconnects() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    let gateway =
        serve_with_doubts(rig.set("reconcile.delays = ['1h']"), &[("a", false), ("b", false)])
            .await;
    let in_console = Session::sign_in(&gateway, "ada").await.confirm("ask", "a", &[]);
    let by_api = gateway.post("/v1/notifications/b/reconcile").bearer_auth("ada");

    for (calls, (id, request)) in (3..).zip([("a", in_console), ("b", by_api)]) {
        rig.mock.script(id, [Act::deliver().over(Wire::Held)]);
        let asking = tokio::spawn(request.send());
        rig.wait_for_calls(calls).await;
        asking.abort();
        assert!(asking.await.is_err());
        // By the time this returns, the gateway has seen the aborted connection close.
        gateway.fetch("/readyz").await;
        rig.mock.release();

        assert_eq!(gateway.wait_for(id, "SENT").await["attempts"], 2);
    }
    assert_eq!(rig.recipients(), ["a", "b"]);
}

#[tokio::test]
async fn signing_out_ends_that_session_on_every_gateway_and_no_other_session() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (one, other) = (rig.add_operators().serve().await, rig.serve().await);
    let (laptop, phone) =
        (Session::sign_in(&one, "ada").await, Session::sign_in(&one, "ada").await);
    let stolen = Session {
        url: format!("{}/console", other.url),
        cookie: laptop.cookie.clone(),
        csrf_token: String::new(),
    };
    stolen.page("/log").await;

    let sign_out = form(&format!("{}/sign-out", laptop.url), &[("proof", &laptop.csrf_token)]);
    assert_eq!(sign_out.header("cookie", &laptop.cookie).send().await.unwrap().status(), 303);

    for ended in [laptop, stolen] {
        assert_contains(header(&ended.get("/log").await, "location"), &["sign-in"]);
    }
    phone.page("/log").await;
}
