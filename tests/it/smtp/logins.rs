//! AUTH PLAIN against Mailpit, and AUTH LOGIN and XOAUTH2 against aiosmtpd.

use super::*;

async fn aiosmtpd(mechanism: &str) -> Server {
    let command = format!("{} $PORT {mechanism}", python_program("smtp_auth_server"));
    Server::dedicated(ServerKind::Program, &command).await
}

/// What aiosmtpd has printed of its logins and messages.
fn events(server: &Server) -> Vec<String> {
    let is_event = |line: &&str| line.starts_with("login ") || line.starts_with("message ");
    server.log().lines().filter(is_event).map(String::from).collect()
}

#[tokio::test]
async fn auth_plain_follows_starttls_and_a_wrong_password_sends_nothing() {
    let flags = "--smtp-tls-cert server.pem --smtp-tls-key server.key --smtp-require-starttls";
    let passwords = [("MP_SMTP_AUTH", "shop:right-password".into())];
    let mailpit = Mailpit {
        server: Server::dedicated_with_env(ServerKind::Mailpit, flags, &passwords).await,
    };

    for (password, reason) in [("wrong-password", "access_refused"), ("right-password", "accepted")]
    {
        let login = format!("username = 'shop'\npassword = '{password}'");
        let rig = Rig::for_smtp(&mailpit.server, &login).await;
        let record = after_first_call(&rig.serve().await, mail_to(reason, "ada@example.com")).await;
        assert_eq!(first_call(&record).0, reason);
    }

    let [mail] = &mailpit.wait_for_messages(1).await[..] else { panic!("not one message") };
    assert_eq!(pick(mail, ["Subject", "Username"]), json!(["accepted", "shop"]));
}

#[tokio::test]
async fn auth_login_is_used_if_the_server_offers_nothing_else() {
    let server = aiosmtpd("LOGIN").await;
    for (password, reason) in [("wrong", "access_refused"), ("pässword", "accepted")] {
        let login = format!("tls = 'none'\nusername = 'shop'\npassword = '{password}'");
        let rig = Rig::for_smtp(&server, &login).await;
        let record = after_first_call(&rig.serve().await, mail_to("n", "ada@example.com")).await;
        assert_eq!(first_call(&record).0, reason);
    }

    assert_eq!(
        events(&server),
        ["login LOGIN shop", "login LOGIN shop", "message ada@example.com"]
    );
}

#[tokio::test]
async fn xoauth2_keeps_its_token_until_the_server_refuses_it_and_then_refreshes_it() {
    let server = aiosmtpd("XOAUTH2").await;
    let tokens = TokenServer::start(&["expired", "fresh", "fresh"]).await;
    let settings = format!(
        "tls = 'none'\nusername = 'shop@shop.example'\nidle_timeout = '1ms'\nretry.delays = ['50ms']
         oauth2 = {{ token_url = '{}', client_id = 'id', client_secret = 'secret', refresh_token = 'first' }}",
        tokens.url
    );
    let rig = Rig::for_smtp(&server, &settings).await;
    let gateway = rig.serve().await;

    for id in ["a", "b"] {
        gateway.accept(mail_to(id, format!("{id}@example.com"))).await;
        gateway.wait_for(id, "SENT").await;
    }

    let login = |token| format!("login XOAUTH2 user=shop@shop.example auth=Bearer {token}");
    let message = |id| format!("message {id}@example.com");
    assert_eq!(
        events(&server),
        [login("expired"), login("fresh"), message("a"), login("fresh"), message("b")]
    );
    assert_eq!(
        tokens.requests(),
        ["first", "after-expired"].map(|token| format!(
            "Basic aWQ6c2VjcmV0 grant_type=refresh_token&refresh_token={token}"
        ))
    );

    gateway.process.signal("HUP");
    wait_until("it has reloaded", async || !gateway.logged("config is in use").is_empty()).await;
    gateway.accept(mail_to("c", "c@example.com")).await;
    wait_until("it asks for a token", async || tokens.requests().len() > 2).await;
    assert!(
        tokens.requests()[2].ends_with("refresh_token=after-fresh"),
        "a reload keeps the newest"
    );
}
