//! Model servers: the real Ollama, and a scripted one for what a small model never says.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use wiremock::matchers::{path, path_regex};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::{Bench, data, eventually};

pub const CHEAP: &str = "qwen2.5:3b";
pub const CAPABLE: &str = "qwen2.5:7b";

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

pub struct Ollama {
    process: Child,
    pub address: String,
}

impl Ollama {
    pub fn start() -> Self {
        Self::at(free_address())
    }

    pub fn at(address: String) -> Self {
        let models = data("test-models/ready").parent().unwrap().to_owned();
        let mut serve = Command::new("ollama");
        serve.arg("serve").env("OLLAMA_HOST", &address).env("OLLAMA_MODELS", models).env("OLLAMA_NO_CLOUD", "1");
        let process = serve
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("Ollama is installed; scripts/setup does that");
        let ollama = Self { process, address };
        eventually("Ollama listens", || TcpStream::connect(&ollama.address).ok());
        ollama
    }

    pub fn bench(&self) -> Bench {
        Bench::new().env("OLLAMA_HOST", &self.address)
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        // Asked politely, it also ends the process that holds the model.
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.process),
            rustix::process::Signal::TERM,
        );
        let _ = self.process.wait();
    }
}

pub struct Chat(pub Value);

impl Chat {
    pub fn model(&self) -> &str {
        self.0["model"].as_str().unwrap()
    }

    pub fn user(&self) -> &str {
        self.0["messages"][1]["content"].as_str().unwrap()
    }

    pub fn asks_for(&self, field: &str) -> bool {
        self.schema()["properties"].get(field).is_some()
    }

    pub fn schema(&self) -> &Value {
        self.0.get("format").unwrap_or(&self.0["response_format"]["json_schema"]["schema"])
    }

    /// The right reply, if this is a control of an audition.
    pub fn solution(&self) -> Option<Value> {
        let has = |words: &str| self.user().contains(words);
        if self.asks_for("answer") {
            return (has("sums.py") || has("app/login.py"))
                .then(|| opinion(has("add subtracts b") || has("Line 12 of login.py")));
        }
        let bugs = [("sums.py", 3), ("parity.py", 3), ("area.py", 4)]
            .into_iter()
            .filter(|(file, _)| has(&format!("File: {file}")));
        let bugs: Vec<_> = bugs.map(|(file, line)| bug(file, line, "return", "Wrong.")).collect();
        (!bugs.is_empty() || ["motto.py", "THANKS.txt", "empty.py"].into_iter().any(has)).then(|| review(&bugs))
    }
}

pub fn reply(content: Value) -> ResponseTemplate {
    let content = content.as_str().map_or_else(|| content.to_string(), String::from);
    ResponseTemplate::new(200).set_body_json(
        json!({"message": {"content": content}, "done": true, "prompt_eval_count": 100, "eval_count": 10}),
    )
}

pub fn bug(file: &str, line: u32, quote: &str, problem: &str) -> Value {
    json!({"file": file, "line": line, "quote": quote, "severity": "high", "problem": problem, "example": "", "test": ""})
}

/// The bug in the sample that its tests miss, with some fields replaced.
pub fn late_fee(changes: Value) -> Value {
    let mut bug = bug("billing/terms.py", 25, "return max(percent_of(total_cents,", "The cap is applied as a minimum.");
    bug["example"] = "A day late on $1 costs $50.".into();
    bug.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    bug
}

/// What code finds in the sample.
pub const EVIDENCE: [&str; 2] =
    ["executed regression billing/discounts.py:15", "observed untested-lines billing/terms.py:24-25"];

pub fn review(findings: &[Value]) -> Value {
    json!({"notes": "", "tool": "none", "argument": "", "findings": findings})
}

pub fn opinion(holds: bool) -> Value {
    json!({"reasoning": "I traced it.", "answer": if holds { "supported" } else { "unsupported" }})
}

pub fn findings(findings: &[Value]) -> ResponseTemplate {
    reply(review(findings))
}

pub struct Scripted(pub MockServer);

impl Scripted {
    /// Has both default models, and answers each review with `review`.
    pub fn reviewing(review: impl Fn(&Chat) -> ResponseTemplate + Send + Sync + 'static) -> Self {
        Self::new(move |chat| match chat {
            _ if chat.asks_for("hard") => reply(json!({"hard": []})),
            _ if chat.asks_for("summary") => reply(json!({"summary": "Looks good."})),
            _ if chat.asks_for("answer") => reply(opinion(true)),
            _ => review(chat),
        })
    }

    /// Passes every audition, and leaves the real questions to `answer`.
    pub fn new(answer: impl Fn(&Chat) -> ResponseTemplate + Send + Sync + 'static) -> Self {
        Self::unaided(move |chat| chat.solution().map_or_else(|| answer(chat), reply))
    }

    pub fn unaided(answer: impl Fn(&Chat) -> ResponseTemplate + Send + Sync + 'static) -> Self {
        block_on(async {
            let server = MockServer::builder().start().await;
            let models = [CHEAP, CAPABLE].map(|name| json!({"name": name, "digest": format!("digest-of-{name}")}));
            let ok = |body: Value| ResponseTemplate::new(200).set_body_json(body);
            Mock::given(path("/api/tags")).respond_with(ok(json!({"models": models}))).mount(&server).await;
            Mock::given(path("/api/show"))
                .respond_with(ok(json!({"capabilities": ["completion"]})))
                .mount(&server)
                .await;
            Mock::given(path_regex("^/api/chat$|/chat/completions$"))
                .respond_with(move |request: &Request| answer(&Chat(request.body_json().unwrap())))
                .mount(&server)
                .await;
            Self(server)
        })
    }

    pub fn bench(&self) -> Bench {
        Bench::new().env("OLLAMA_HOST", &self.0.uri())
    }

    /// Without those of auditions.
    pub fn chats(&self) -> Vec<Chat> {
        self.all_chats().into_iter().filter(|chat| chat.solution().is_none()).collect()
    }

    pub fn all_chats(&self) -> Vec<Chat> {
        let requests = block_on(self.0.received_requests()).unwrap();
        requests
            .iter()
            .filter(|request| request.url.path().contains("/chat"))
            .map(|request| Chat(request.body_json().unwrap()))
            .collect()
    }
}
