//! Takes a line apart into its level and its message, whatever wrote and wrapped it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::{lines, stamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warning,
    Error,
    Fatal,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub level: Option<Level>,
    /// What the program printed, without what Docker, Kubernetes or a CI system put around it.
    pub body: String,
    /// The body without its time, level and source.
    pub message: String,
}

const LEVELS: &str = "trace|debug|dbg|verbose|fine|info|inf|information|notice|log|detail|hint|statement|warn|wrn|warning|\
    error|err|eror|severe|fatal|ftl|crit|critical|alert|emerg|emergency|panic";

fn level(name: &str) -> Option<Level> {
    let name = name.to_ascii_lowercase();
    Some(match &*name {
        "w" | "warn" | "wrn" | "warning" | "4" | "40" => Level::Warning,
        "e" | "fail" | "error" | "err" | "eror" | "severe" | "3" | "50" => Level::Error,
        "f" | "fatal" | "ftl" | "crit" | "critical" | "alert" | "emerg" | "emergency" | "panic" | "0" | "1" | "2"
        | "60" => Level::Fatal,
        "v" | "d" | "i" | "5" | "6" | "7" | "10" | "20" | "30" => Level::Info,
        _ => return LEVELS.split('|').any(|known| known == name).then_some(Level::Info),
    })
}

impl Record {
    pub fn of(line: &[u8]) -> Self {
        Self::unwrapped(&String::from_utf8_lossy(&lines::plain(line)), 2)
    }

    fn unwrapped(line: &str, depth: u8) -> Self {
        static ENVELOPE: LazyLock<Regex> = LazyLock::new(|| {
            let (source, time) = (
                r"\[pod/[!-~]+\] |#\d+ \d+\.\d+ |[\w.-]+[-_]\d+ +\|(?: |$)",
                r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)",
            );
            let journal = r"[A-Z][a-z]{2} [ \d]\d [\d:]{8} [!-~]+ [!-~]+\[\d+\]: ";
            Regex::new(&format!(
                r"(?-u)^(?:{source})?(?:{journal}|[ -~]+\t[ -~]+\t(?u:\x{{feff}})?{time}(?: |$)|\[{time}\] |{time}(?: (?:stdout|stderr) [FP]| \d\d[OE]\+?)?(?: |$))?"
            ))
            .unwrap()
        });
        let body = line[ENVELOPE.find(line).map_or(0, |envelope| envelope.end())..].trim_end();
        let fields = match body.starts_with('{') {
            true => serde_json::from_str(body.trim_end_matches(',')).ok(),
            false => logfmt(body),
        };
        match fields.filter(|_| depth > 0) {
            Some(fields) => Self::structured(&fields, depth).unwrap_or_else(|| Self::plain(body)),
            None => Self::plain(body),
        }
    }

    fn structured(fields: &Map<String, Value>, depth: u8) -> Option<Self> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            Value::Object(inner) => ["message", "msg", "level", "error", "errmsg"]
                .iter()
                .find_map(|key| inner.get(*key)?.as_str())
                .map(String::from),
            _ => None,
        };
        let field = |keys: &str| keys.split(' ').find_map(|key| text(fields.get(key)?));
        let own = field("level lvl severity levelname log.level Level LogLevel @l @level s PRIORITY")
            .and_then(|name| level(&name));
        let cause = field("error err exception exc_info error.message reason stack_trace stacktrace stack attr")
            .filter(|cause| !["", "<nil>", "nil", "null", "None"].contains(&&**cause));
        let said = field("msg message MESSAGE Message @m @mt @message textPayload jsonPayload event body")
            .map(|said| (said, false));
        let (said, is_wrapped) =
            said.or_else(|| Some((fields.get("log")?.as_str()?.into(), true))).or(own.map(|_| Default::default()))?;
        if is_wrapped || fields.contains_key("MESSAGE") {
            let inner = Self::unwrapped(&String::from_utf8_lossy(&lines::plain(said.as_bytes())), depth - 1);
            return Some(Self { level: inner.level.or(own.filter(|level| *level > Level::Info)), ..inner });
        }
        // Python ends a trace with the cause, and others begin with it.
        let gist = |text: &str| {
            if text.starts_with("Traceback") { text.lines().last() } else { text.lines().next() }.map(String::from)
        };
        let status = field("status status_code statusCode http.status_code response_code code")
            .map(|status| format!("status={status}"));
        let parts = [gist(&said), cause.as_deref().and_then(gist)].into_iter().flatten().collect::<Vec<_>>().join(": ");
        let message = [parts].into_iter().chain(status).collect::<Vec<_>>().join(" ").trim().to_owned();
        let message = if message.is_empty() { Value::from(fields.clone()).to_string() } else { message };
        Some(Self { level: own, body: message.clone(), message })
    }

    fn plain(body: &str) -> Self {
        static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
            let upper = LEVELS.to_uppercase();
            let marked = format!(
                r"[\[<(](?:\w+:)?(?i:({LEVELS})) *[\]>)]|^ ?(fail): [\w.]+\[|^[ ,|\]-]*(?i:({LEVELS}))(?::| {{2}}|\t| ?\|)"
            );
            Regex::new(&format!(r"(?-u){marked}|(?:^|[ \t|.:\[-])({upper})(?:$|[ \t|:\]-])|^ +\d+ +\d+ ([VDIWEF]) "))
                .unwrap()
        });
        static PREFIX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)^(?:<(\d{1,3})>|([IWEF])\d{4} \d)").unwrap());
        let stamp_end = stamp_end(body).map(|end| end + second_stamp_end(&body[end..]).unwrap_or(0));
        let (before, after) = body.split_at(stamp_end.unwrap_or(0));
        let header = &after[..after.floor_char_boundary(if stamp_end.is_some() { 90 } else { 30 })];
        let named = |text: &str| {
            let found = LEVEL.captures(text)?;
            // Go's word is the message, not a level.
            let name = found.iter().skip(1).flatten().next().filter(|name| name.as_str() != "panic")?;
            // Words before it make it part of the message, unless they name a source.
            let is_a_word = |word: &&str| word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_lowercase());
            (text[..name.start()].split(' ').filter(is_a_word).count() < 3)
                .then(|| (level(name.as_str()), found.get_match().end()))
        };
        let prefixed = PREFIX.captures(body).and_then(|found| match found.get(1) {
            Some(priority) => level(&(priority.as_str().parse::<u32>().ok()? % 8).to_string()),
            None => level(&found[2]),
        });
        let (level, start) = named(header).or_else(|| Some((named(before)?.0, 0))).unwrap_or((None, 0));
        let message =
            if stamp_end.is_some() || start > 0 { without_source(&after[start..], start == 0) } else { body.trim() };
        Self {
            level: prefixed.max(level),
            body: body.into(),
            message: if message.is_empty() { body.trim() } else { message }.into(),
        }
    }
}

fn stamp_end(text: &str) -> Option<usize> {
    stamp::find(text.as_bytes()).filter(|(anchor, ..)| matches!(anchor, stamp::Anchor::At(_))).map(|(.., end)| end)
}

/// A collector puts its own time and the host's name before those of the program.
fn second_stamp_end(text: &str) -> Option<usize> {
    let (stamp::Anchor::At(start), _, end) = stamp::find(text.as_bytes())? else { return None };
    (text[..start].split_whitespace().count() <= 2).then_some(end)
}

/// Drops the thread, the logger's name and ids from the start of what follows a header.
fn without_source(text: &str, may_have_a_host: bool) -> &str {
    static SOURCE: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let bracket = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]";
        let filler = format!(r"(?:[ \t\]:,]|-+ |[0-9]+#[0-9]+: (?:\*[0-9]+ )?|[^ |]*\||{bracket}:? )*");
        let name = format!(
            r"[A-Za-z/][^ :\[]*(?:{bracket})?(?: \([^()]*\))?(?:: | +- |:[0-9]+\] )|[a-z][a-z0-9_]*(?:\.[A-Za-z0-9_$]+)+ "
        );
        ["", "(?:[^ :]+ )?"]
            .map(|host| Regex::new(&format!(r"^{filler}(?:[0-9]+ +)?(?<name>{host}(?:{name}))?{filler}")).unwrap())
    });
    let Some(found) = SOURCE[usize::from(may_have_a_host)].captures(text) else { return text };
    let says_what_failed = |name: &regex::Match<'_>| {
        ["Error:", "Exception:", "rror: ", "anic: ", "ailed: "].iter().any(|end| name.as_str().contains(end))
    };
    text[found.name("name").filter(says_what_failed).map_or(found.get_match().end(), |name| name.start())..].trim()
}

fn logfmt(line: &str) -> Option<Map<String, Value>> {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:^| )([A-Za-z_.@]+)=(?:"((?:[^"\\]|\\.)*)"|([^ ]*))"#).unwrap());
    let is_logfmt =
        line.split(' ').next()?.contains('=') && ["msg=", "level=", "lvl="].iter().any(|key| line.contains(key));
    let pair = |found: regex::Captures<'_>| {
        let value = found.get(2).or(found.get(3)).map_or("", |value| value.as_str());
        (found[1].to_owned(), value.replace("\\\"", "\"").replace("\\n", "\n").into())
    };
    is_logfmt.then(|| PAIR.captures_iter(line).map(pair).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_format_gives_the_same_level_and_message() {
        for line in [
            "2027-01-04 14:02:11,123 ERROR [pool-1 [x]] com.shop.Store: write failed: disk full",
            "\x1b[2m2027-01-04T14:02:11Z\x1b[0m \x1b[31mERROR\x1b[0m write failed: disk full",
            "2027/01/04 14:02:11 [error] write failed: disk full",
            "<11>Jan  4 14:02:11 web1 store[81]: write failed: disk full",
            "E0104 14:02:11.000001       1 store.go:12] write failed: disk full",
            "2027-01-04T14:02:11.000000001Z stderr F ERROR: write failed: disk full",
            "store-1  | [ERROR] write failed: disk full",
            r#"time="2027-01-04T14:02:11Z" level=error msg="write failed" err="disk full""#,
            r#"{"level":50,"msg":"write failed","err":{"message":"disk full"}}"#,
            r#"{"PRIORITY":"3","MESSAGE":"write failed: disk full"}"#,
            r#"{"log":"{\"level\":\"error\",\"msg\":\"write failed: disk full\"}\n","stream":"stderr"}"#,
        ] {
            let record = Record::of(line.as_bytes());
            assert_eq!((record.level, &*record.message), (Some(Level::Error), "write failed: disk full"), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_line_has_a_record(line in r#"(2027-01-04T14:02:11Z|Jan  4 14:02:11|ERROR|level=|msg=|\{"log":"|"\}|[ \[\]|:é\x1b"]|x){0,14}"#) {
            let record = Record::of(line.as_bytes());
            prop_assert!(!record.body.contains('\x1b'));
        }
    }
}
