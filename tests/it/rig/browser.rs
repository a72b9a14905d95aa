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

use super::{
    network::{client, dead_address},
    wait::{wait_for_some, wait_until},
};

pub struct Browser {
    pub page: Client,
    /// The URL of this WebDriver session.
    session_url: String,
    _driver: Driver,
}

/// chromedriver and its browser are killed when this is dropped.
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
        // Choose the port here. chromedriver would choose a port that is free for IPv6, and then
        // fail if that port is taken for IPv4.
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
        wait_for_some("chromedriver listens", is_up).await;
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
        // Chromium has no sandbox for root, and refuses to start as root without this flag.
        if fs::metadata(&log).unwrap().uid() == 0 {
            flags.push("--no-sandbox");
        }
        let capabilities = [
            ("goog:chromeOptions".into(), json!({ "args": flags })),
            ("acceptInsecureCerts".into(), json!(true)),
            ("goog:loggingPrefs".into(), json!({ "browser": "ALL" })),
        ];
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let page =
            builder.capabilities(capabilities.into_iter().collect()).connect(&url).await.unwrap();
        let session_url = format!("{url}/session/{}", page.session_id().await.unwrap().unwrap());
        Self { page, session_url, _driver: driver }
    }

    pub async fn find(&self, css: &str) -> Element {
        self.page.find(Locator::Css(css)).await.unwrap()
    }

    pub async fn run(&self, script: &str) -> Value {
        self.page.execute(script, Vec::new()).await.unwrap()
    }

    /// The visible text of each element that matches.
    pub async fn texts(&self, css: &str) -> Vec<String> {
        let script = format!(
            "return [...document.querySelectorAll({})].map(element => element.innerText)",
            json!(css)
        );
        serde_json::from_value(self.run(&script).await).unwrap()
    }

    pub async fn text(&self, css: &str) -> String {
        self.texts(css).await.join("\n")
    }

    pub async fn wait_for_text(&self, css: &str, text: &str) {
        wait_until(&format!("{css} shows {text:?}"), async || self.text(css).await.contains(text))
            .await;
    }

    pub async fn fill(&self, name: &str, text: &str) {
        let field = self.find(&format!("main [name={name}]")).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    /// What a field holds now.
    pub async fn value_of(&self, name: &str) -> String {
        self.find(&format!("main [name={name}]")).await.prop("value").await.unwrap().unwrap()
    }

    pub async fn choose(&self, name: &str, label: &str) {
        self.find(&format!("main select[name={name}]")).await.select_by_label(label).await.unwrap();
    }

    pub async fn tick(&self, css: &str) {
        self.find(css).await.click().await.unwrap();
    }

    /// Clicks the first link or button whose label starts with `text`, and waits for the next page.
    /// The page's main content is searched before its header.
    pub async fn click(&self, text: &str) {
        let script = format!(
            "const all = [...document.querySelectorAll('main :is(a, button)'), ...document.querySelectorAll('a, button')];
             all.find(element => element.innerText.startsWith({})).click()",
            json!(text)
        );
        self.navigate_by(async || drop(self.run(&script).await)).await;
    }

    /// Runs an action that loads another page, and waits until that page has loaded.
    pub async fn navigate_by(&self, action: impl AsyncFnOnce()) {
        self.run("window.isOld = true").await;
        action().await;
        let has_loaded = "return !window.isOld && document.readyState === 'complete'";
        wait_for_some("the next page has loaded", async || {
            self.page.execute(has_loaded, Vec::new()).await.ok().filter(|result| result == true)
        })
        .await;
    }

    pub async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        let keyboard = strokes.fold(KeyActions::new("keyboard".into()), KeyActions::then);
        self.page.perform_actions(keyboard).await.unwrap();
    }

    /// Sets the screen's width and its colour scheme, which is `light` or `dark`.
    pub async fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (name, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)] {
            self.driver_command(
                "goog/cdp/execute",
                json!({ "cmd": format!("Emulation.{name}"), "params": params }),
            )
            .await;
        }
    }

    /// Every script error, Content Security Policy violation and failed request since the last time
    /// that this was called.
    pub async fn console_errors(&self) -> Vec<Value> {
        let log = self.driver_command("se/log", json!({ "type": "browser" })).await;
        log.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE").cloned().collect()
    }

    /// Sends a command that chromedriver has and the WebDriver standard lacks.
    async fn driver_command(&self, command: &str, body: Value) -> Value {
        let response =
            client().post(format!("{}/{command}", self.session_url)).json(&body).send().await;
        response.unwrap().error_for_status().unwrap().json::<Value>().await.unwrap()["value"].take()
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
