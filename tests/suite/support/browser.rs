//! Headless Chromium, through WebDriver, and the Explorer that it looks at.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64::Engine;
use serde_json::{Value, json};

pub const ENTER: &str = "\u{e007}";
pub const LEFT: &str = "\u{e012}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";

/// The status and body of the answer.
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: Option<Value>) -> (u16, String) {
    let exchange = async {
        let request = reqwest::Client::builder().no_proxy().build()?.request(method.parse().unwrap(), url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = body.iter().fold(request, |request, body| request.json(body)).send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange).unwrap()
}

/// A process, with all that it has started.
pub struct Group(pub Child);

impl Group {
    /// Also gives the first line of its output that holds `words`.
    fn start(command: &mut Command, words: &str) -> (Self, String) {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn();
        let mut group = Self(spawned.unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs it")));
        let line = BufReader::new(group.0.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap)
            .find(|line| line.contains(words));
        (group, line.unwrap_or_else(|| panic!("{command:?} ended")))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::KILL,
        );
        let _ = self.0.wait();
    }
}

pub struct Explorer {
    #[allow(dead_code, reason = "the tests only hold it")]
    pub process: Group,
    pub url: String,
}

impl Explorer {
    pub fn start(mut harness_explore: Command) -> Self {
        let (process, url) = Group::start(&mut harness_explore, "http://");
        Self { process, url }
    }

    pub fn origin(&self) -> &str {
        self.url.split_once("/?").unwrap().0
    }

    pub fn token(&self) -> &str {
        self.url.split(['=', '#']).nth(1).unwrap()
    }

    pub fn address(&self, place: &str) -> String {
        format!("{}/?token={}#/{place}", self.origin(), self.token())
    }

    pub fn call(&self, path: &str, body: Option<Value>) -> (u16, Value) {
        let (url, method) = (format!("{}/api/{path}", self.origin()), if body.is_some() { "POST" } else { "GET" });
        let (status, text) = http(method, &url, &[("authorization", &format!("Bearer {}", self.token()))], body);
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    pub fn get(&self, path: &str) -> Value {
        let (status, answer) = self.call(path, None);
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }
}

pub struct Browser {
    _driver: Group,
    _profile: tempfile::TempDir,
    session: String,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let (_driver, line) =
            Group::start(Command::new("chromedriver").arg("--port=0").env("TMPDIR", profile.path()), "successfully");
        let session = format!("http://127.0.0.1:{}/session", line.trim_end_matches('.').rsplit(' ').next().unwrap());
        let quiet = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --window-size=1440,900";
        let mut args: Vec<_> =
            quiet.split(' ').chain(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]).collect();
        // Chromium does not start as root with its own sandbox.
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wishes = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self { _driver, _profile: profile, session };
        let id = browser.post("", json!({"capabilities": {"alwaysMatch": wishes}}))["sessionId"].clone();
        browser.session += &format!("/{}", id.as_str().unwrap());
        browser
    }

    fn send(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value, String> {
        let (status, text) = http(method, &format!("{}{path}", self.session), &[], body);
        if status == 200 { Ok(serde_json::from_str::<Value>(&text).unwrap()["value"].take()) } else { Err(text) }
    }

    fn post(&self, path: &str, body: Value) -> Value {
        self.send("POST", path, Some(body)).unwrap()
    }

    /// Loads the page anew, even if only the part after `#` differs.
    pub fn open(&self, url: &str) {
        ["about:blank", url].into_iter().for_each(|url| drop(self.post("/url", json!({"url": url}))));
    }

    pub fn script(&self, script: &str, argument: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": [argument]}))
    }

    /// The text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.matches('textarea') ? it.value : it.innerText ?? it.textContent).map(String)";
        serde_json::from_value(self.script(script, selector)).unwrap()
    }

    #[track_caller]
    fn patiently(&self, what: &str, attempt: impl Fn() -> bool) {
        let has_worked = (0..3000).any(|_| attempt() || (std::thread::sleep(Duration::from_millis(10)), false).1);
        assert!(has_worked, "gave up on {what}\n{}\n{:?}", self.texts("body").concat(), self.complaints());
    }

    /// Waits until an element that matches holds `words`.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &str) {
        self.patiently(&format!("{words:?} in {selector}"), || {
            self.texts(selector).iter().any(|text| text.contains(words))
        });
    }

    /// A real click, on the first element that matches and holds `words`.
    #[track_caller]
    pub fn click(&self, selector: &str, words: &str) {
        let script =
            "return [...document.querySelectorAll(arguments[0])].find((it) => it.textContent.includes(arguments[1]))";
        self.patiently(&format!("clicking {words:?} in {selector}"), || {
            let found = self.post("/execute/sync", json!({"script": script, "args": [selector, words]}));
            let id = found.as_object().and_then(|element| element.values().next()?.as_str());
            id.is_some_and(|id| self.send("POST", &format!("/element/{id}/click"), Some(json!({}))).is_ok())
        });
    }

    pub fn press(&self, keys: &str) {
        let strokes: Vec<_> =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}));
    }

    pub fn screenshot(&self) -> Vec<u8> {
        base64::prelude::BASE64_STANDARD
            .decode(self.send("GET", "/screenshot", None).unwrap().as_str().unwrap())
            .unwrap()
    }

    /// Errors of the script, and whatever the page's policy has blocked.
    pub fn complaints(&self) -> Vec<Value> {
        let log: Vec<Value> = serde_json::from_value(self.post("/se/log", json!({"type": "browser"}))).unwrap();
        log.into_iter().filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network").collect()
    }
}
