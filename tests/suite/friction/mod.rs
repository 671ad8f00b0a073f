//! The friction loop.

mod capture;
mod fixes;
mod safety;

use std::fs;

use serde_json::Value;

use crate::support::Bench;
use crate::support::repo::write;

fn local() -> Bench {
    Bench::new().env("HARNESS_SANDBOX", "local").env("PATH", "/usr/bin:/bin")
}

impl Bench {
    fn friction(&self, command: &str) -> String {
        self.succeed(&Vec::from_iter(["friction"].into_iter().chain(command.split(' '))))
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.friction("status --json")).unwrap()
    }

    /// Each as "id state title", by id.
    fn patterns(&self) -> Vec<String> {
        let describe =
            |it: &Value| format!("{} {} {}", it["id"], it["state"].as_str().unwrap(), it["title"].as_str().unwrap());
        let mut all: Vec<_> = self.status()["patterns"].as_array().unwrap().iter().map(describe).collect();
        all.sort();
        all
    }

    fn card(&self, id: u32) -> Value {
        serde_json::from_str(&self.friction(&format!("show {id} --json"))).unwrap()
    }

    pub fn complain(&self, severity: &str, description: &str) {
        self.succeed(&["friction", "report", "--target", "tool", "--severity", severity, "--description", description]);
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap_or_default()
    }

    /// An assignment in `hw`, in which each student's function first does something else.
    fn class(&self, students: &[(&str, &str)]) {
        let test = "from hw import double\ndef test_it():\n    assert double(21) == 42\n";
        write(self.path(), &[("hw/rubric.md", "- Works (4 points): `tests/*`\n"), ("hw/tests/test_hw.py", test)]);
        for (student, first) in students {
            let code = format!("import time\ndef double(n):\n    {first}\n    return 2 * n\n");
            write(self.path(), &[(&format!("hw/submissions/{student}/hw.py"), &code)]);
        }
    }

    fn grade(&self, flags: &[&str]) -> crate::support::Run {
        self.run(&self.path().join("hw"), flags)
    }

    /// A log in `logs` with a harmless error, and later a real one.
    pub fn noisy_log(&self) -> crate::support::Run {
        let line = |second: u32| {
            let message = match second {
                500..505 => format!("FATAL telemetry upload {second} was refused by the collector"),
                600..605 => "ERROR checkout failed for the cart".into(),
                _ => format!("INFO served page {second}"),
            };
            format!("2026-11-17T10:{:02}:{:02}Z {message}\n", second / 60, second % 60)
        };
        write(self.path(), &[("logs/app.log", &(0..700).map(line).collect::<String>())]);
        self.run(&self.path().join("logs"), &[])
    }
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
