//! Headless Chromium, through the `chromedriver` that `scripts/test` provides.

use std::{
    fs::{self, File},
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::{Child, Command},
};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    elements::Element,
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{client, dead_address, until};

pub struct Browser {
    pub page: Client,
    /// Where this session's commands go.
    session: String,
    _driver: Driver,
}

/// Killed with its browser when dropped.
struct Driver {
    process: Child,
    _folder: TempDir,
}

impl Browser {
    pub async fn signed_in(console: &str, token: &str) -> Self {
        let browser = Self::start().await;
        browser.page.goto(console).await.unwrap();
        browser.fill("token", token).await;
        browser.click("Sign in").await;
        browser
    }

    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let log = folder.path().join("log");
        // Left to choose, it takes a port that is free for IPv6, and fails if it is not for IPv4.
        let (_reserved, address) = dead_address();
        let mut command = Command::new("chromedriver");
        command
            .arg(format!("--port={}", address.port()))
            .env("TMPDIR", folder.path())
            .process_group(0);
        let child = command.stdout(File::create(&log).unwrap()).spawn();
        let driver = Driver {
            process: child.expect("this test needs chromedriver; run `scripts/test`"),
            _folder: folder,
        };
        let is_up = async || fs::read_to_string(&log).unwrap().find("started successfully");
        until("chromedriver listens", is_up).await;
        let url = format!("http://{address}");

        let mut flags = vec![
            "--headless",
            "--window-size=1280,900",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium has no sandbox for root, and will not start until it is told so.
        flags.extend((fs::metadata(&log).unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted = [
            ("goog:chromeOptions".into(), json!({ "args": flags })),
            ("goog:loggingPrefs".into(), json!({ "browser": "ALL" })),
        ];
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let page = builder.capabilities(wanted.into_iter().collect()).connect(&url).await.unwrap();
        let session = format!("{url}/session/{}", page.session_id().await.unwrap().unwrap());
        Self { page, session, _driver: driver }
    }

    pub async fn find(&self, css: &str) -> Element {
        self.page.find(Locator::Css(css)).await.unwrap()
    }

    pub async fn run(&self, script: &str) -> Value {
        self.page.execute(script, Vec::new()).await.unwrap()
    }

    /// What is shown in each element that matches.
    pub async fn texts(&self, css: &str) -> Vec<String> {
        let script = format!(
            "return [...document.querySelectorAll({})].map(it => it.innerText)",
            json!(css)
        );
        serde_json::from_value(self.run(&script).await).unwrap()
    }

    pub async fn text(&self, css: &str) -> String {
        self.texts(css).await.join("\n")
    }

    pub async fn until_text(&self, css: &str, words: &str) {
        until(&format!("{css} shows {words:?}"), async || {
            self.text(css).await.contains(words).then_some(())
        })
        .await;
    }

    pub async fn fill(&self, name: &str, text: &str) {
        let field = self.find(&format!("main [name={name}]")).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    /// Follows the first link or button whose words begin so, in the content or else in the frame.
    pub async fn click(&self, words: &str) {
        let script = format!(
            "const all = [...document.querySelectorAll('main :is(a, button)'), ...document.querySelectorAll('a, button')];
             all.find(it => it.innerText.startsWith({})).click()",
            json!(words)
        );
        self.leave(async || drop(self.run(&script).await)).await;
    }

    /// Does something that loads another page, and waits for that.
    pub async fn leave(&self, deed: impl AsyncFnOnce()) {
        self.run("window.isOld = true").await;
        deed().await;
        let has_come = "return !window.isOld && document.readyState === 'complete'";
        until("the next page has loaded", async || {
            self.page.execute(has_come, Vec::new()).await.ok().filter(|it| it == true)
        })
        .await;
    }

    pub async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        let keyboard = strokes.fold(KeyActions::new("keyboard".into()), KeyActions::then);
        self.page.perform_actions(keyboard).await.unwrap();
    }

    pub async fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (name, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)] {
            self.ask(
                "goog/cdp/execute",
                json!({ "cmd": format!("Emulation.{name}"), "params": params }),
            )
            .await;
        }
    }

    /// Each script error, breach of the page's policy and failed request since the last time.
    pub async fn complaints(&self) -> Vec<Value> {
        let log = self.ask("se/log", json!({ "type": "browser" })).await;
        log.as_array().unwrap().iter().filter(|it| it["level"] == "SEVERE").cloned().collect()
    }

    /// For what only chromedriver offers.
    async fn ask(&self, command: &str, body: Value) -> Value {
        let answer = client().post(format!("{}/{command}", self.session)).json(&body).send().await;
        answer.unwrap().error_for_status().unwrap().json::<Value>().await.unwrap()["value"].take()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        Command::new("kill")
            .args(["-KILL", "--", &format!("-{}", self.process.id())])
            .status()
            .unwrap();
        self.process.wait().unwrap();
    }
}
