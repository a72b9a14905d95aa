//! The console.

mod browsing;
mod door;
mod reading;

use reqwest::{RequestBuilder, Response, redirect::Policy};

use crate::rig::*;

/// A signed-in client that is no browser, and follows no redirect.
struct Session {
    url: String,
    cookie: String,
    proof: String,
}

fn bare_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().redirect(Policy::none()).build().unwrap()
}

fn form(url: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    bare_client().post(url).body(body)
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

/// Each text that stands between the two.
fn between<'a>(page: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    page.split(start).skip(1).map(|rest| rest.split_once(end).unwrap().0).collect()
}

impl Session {
    async fn of(gateway: &Gateway, token: &str) -> Self {
        let url = format!("{}/console", gateway.url);
        let answer = form(&format!("{url}/sign-in"), &[("token", token)]).send().await.unwrap();
        let cookie = header(&answer, "set-cookie").split(';').next().unwrap().to_owned();
        let session = Self { url, cookie, proof: String::new() };
        let proof = between(&session.page("/log").await, r#"name="proof" value=""#, "\"")[0].into();
        Self { proof, ..session }
    }

    async fn get(&self, path: &str) -> Response {
        let request = bare_client().get(format!("{}{path}", self.url));
        request.header("cookie", &self.cookie).send().await.unwrap()
    }

    async fn page(&self, path: &str) -> String {
        let response = self.get(path).await;
        let (status, page) = (response.status(), response.text().await.unwrap());
        assert_eq!(status, 200, "{page}");
        page
    }

    /// The form that carries an action out, and so the last step of two.
    fn confirm(&self, verb: &str, id: &str, more: &[(&str, &str)]) -> RequestBuilder {
        let row = json!({ "id": id }).to_string();
        let fields = [
            ("proof", &*self.proof),
            ("verb", verb),
            ("row", &row),
            ("confirmed", "yes"),
            ("note", "why"),
        ];
        form(&format!("{}/act", self.url), &[&fields, more].concat()).header("cookie", &self.cookie)
    }
}

/// A gateway, and these notifications in doubt, oldest first. Only those marked `true` went out.
async fn with_doubts(rig: &mut Rig, doubts: &[(&str, bool)]) -> Gateway {
    let gateway = rig.add_staff().serve().await;
    for &(id, went_out) in doubts {
        rig.mock.script(id, [if went_out { lose_reply() } else { Act::lose_request() }]);
        gateway.accept(note(id)).await;
        gateway.until(id, "UNKNOWN").await;
    }
    gateway
}
