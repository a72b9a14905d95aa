//! A client that guesses keys or tokens is slowed down, and locks no one else out.

use crate::rig::*;

async fn status_with(gateway: &Gateway, token: &str) -> u16 {
    status_and_json(gateway.get("/v1/stats").bearer_auth(token)).await.0
}

async fn sign_in(gateway: &Gateway, token: &str) -> reqwest::Response {
    gateway.post("/console/sign-in").body(format!("token={token}")).send().await.unwrap()
}

#[tokio::test]
async fn guesses_by_http_and_smtp_share_one_limit_and_the_right_credentials_still_work() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_operators().set("tenants.shop.api_keys = ['key']").serve_smtp("").await;
    assert_eq!(status_with(&gateway, "guess").await, 401);

    wait_until("the guesses are limited", async || status_with(&gateway, "guess").await == 429)
        .await;

    // One failure is forgotten every few seconds, so a single guess may still be answered.
    let refused = wait_for_some("sign-in is limited", async || {
        Some(sign_in(&gateway, "guess").await).filter(|response| response.status() == 429)
    })
    .await;
    assert_eq!(refused.headers()["retry-after"], "60");
    assert_contains(refused.text().await.unwrap(), &["Too many wrong keys or tokens"]);
    wait_until("AUTH is limited", async || {
        gateway.smtp().await.log_in("shop", "guess").await.starts_with("421")
    })
    .await;
    assert_eq!(
        (status_with(&gateway, "key").await, status_with(&gateway, "ada").await),
        (200, 200)
    );
    assert!(!sign_in(&gateway, "bob").await.status().is_client_error());
    assert_eq!(gateway.smtp().await.log_in("shop", "key").await[..3], *"235");
    assert_eq!(gateway.logged("too many wrong keys or tokens").len(), 1);
}
