//! A signed-in client for the console, and setup that the console's tests share.

use reqwest::{RequestBuilder, Response, redirect::Policy};

use crate::rig::*;

/// A signed-in HTTP client, which runs no scripts and follows no redirects.
pub struct Session {
    pub url: String,
    pub cookie: String,
    pub csrf_token: String,
}

fn client_without_redirects() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().redirect(Policy::none()).build().unwrap()
}

pub fn form(url: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    client_without_redirects().post(url).body(body)
}

pub fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

/// Every piece of the page that lies between `start` and the next `end`.
pub fn between<'a>(page: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    page.split(start).skip(1).map(|rest| rest.split_once(end).unwrap().0).collect()
}

pub fn listed_ids(page: &str) -> Vec<String> {
    between(page, "/console/notification?id=", "&").into_iter().map(Into::into).collect()
}

pub async fn open_console(gateway: &Gateway, token: &str, page: &str) -> Browser {
    Browser::signed_in(&format!("{}/console{page}", gateway.url), token).await
}

impl Session {
    pub async fn sign_in(gateway: &Gateway, token: &str) -> Self {
        let url = format!("{}/console", gateway.url);
        let response = form(&format!("{url}/sign-in"), &[("token", token)]).send().await.unwrap();
        let cookie = header(&response, "set-cookie").split(';').next().unwrap().to_owned();
        let session = Self { url, cookie, csrf_token: String::new() };
        let csrf_token =
            between(&session.page("/log").await, r#"name="proof" value=""#, "\"")[0].into();
        Self { csrf_token, ..session }
    }

    pub async fn get(&self, path: &str) -> Response {
        let request = client_without_redirects().get(format!("{}{path}", self.url));
        request.header("cookie", &self.cookie).send().await.unwrap()
    }

    pub async fn page(&self, path: &str) -> String {
        let response = self.get(path).await;
        let status = response.status();
        let page = response.text().await.unwrap();
        assert_eq!(status, 200, "{page}");
        page
    }

    /// Posts a form, and returns the page that it redirects to.
    pub async fn submit(&self, form: RequestBuilder) -> Response {
        let response = form.send().await.unwrap();
        assert_eq!(response.status(), 303);
        self.get(header(&response, "location").trim_start_matches("/console")).await
    }

    /// Builds the form that carries out an action. A user sees it as the second of two steps.
    pub fn confirm(&self, verb: &str, id: &str, extra_fields: &[(&str, &str)]) -> RequestBuilder {
        let row = json!({ "id": id }).to_string();
        let confirmation = uuid::Uuid::new_v4().to_string();
        let fields = [
            ("proof", &*self.csrf_token),
            ("verb", verb),
            ("row", &row),
            ("confirmed", &confirmation),
            ("note", "why"),
        ];
        form(&format!("{}/act", self.url), &[&fields, extra_fields].concat())
            .header("cookie", &self.cookie)
    }
}

/// Starts a gateway, and makes these notifications UNKNOWN, oldest first. Each is given as its ID
/// and whether the mock delivered it.
pub async fn serve_with_doubts(rig: &mut Rig, doubts: &[(&str, bool)]) -> Gateway {
    let gateway = rig.add_operators().serve().await;
    for &(id, went_out) in doubts {
        rig.mock.script(id, [if went_out { lose_reply() } else { Act::lose_request() }]);
        gateway.accept(notification(id)).await;
        gateway.wait_for(id, "UNKNOWN").await;
    }
    gateway
}

/// Submits notifications whose requests are all lost, and waits until they are UNKNOWN.
pub async fn lose_requests(rig: &Rig, gateway: &Gateway, ids: &[String]) {
    let before = gateway.count("UNKNOWN").await;
    ids.iter().for_each(|id| rig.mock.script(id, [Act::lose_request()]));
    gateway.submit_batch(ids.iter().map(|id| notification(id))).await;
    gateway.wait_for_count("UNKNOWN", before + ids.len()).await;
}
