//! Whether a line shows a fault or a change, and how grave it is.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::pattern;
use super::record::{Level, Record};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    #[default]
    None,
    /// A warning that names no fault, or a fault that its own program calls routine.
    Hint,
    Warning,
    Error,
    Crash,
    /// Something ran out, expired or broke, and that needs no other line to explain it.
    Cause,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Sign {
    pub weight: Weight,
    /// Whether it complains of something else, as a timeout does.
    pub is_a_symptom: bool,
    pub is_a_change: bool,
    /// Whether its words say that a program has died, whatever its level.
    pub is_deadly: bool,
    /// Its place in [`CAUSES`].
    pub cause: Option<u8>,
}

/// Faults that explain themselves, and what to check for each. The first three are never harmless.
const CAUSES: [(&str, &str); 12] = [
    (
        "no space left|enospc|not enough (free )?(disk )?space|(disk|filesystem|volume|device) (is )?full|disk quota exceeded|out of disk|disk ?pressure|flood stage",
        "free space and inodes on that volume, and what filled it",
    ),
    (
        "out ?of ?memory|oom[-_ ]?kill|cannot allocate memory|enomem|memoryerror|bad_alloc|heap space|gc overhead limit|memory limit (exceeded|reached)|oom command",
        "that process's memory limit, and how its use grew",
    ),
    (
        "too many open files|emfile|too many (clients|connections)|connection slots are reserved|table full|max number of clients|unable to create (new )?native thread",
        "that limit, and what holds the files or connections open",
    ),
    (
        "cert(ificate)?[ _](has[ _]|is[ _])?(expired|not yet valid)|expired cert|certificate verify failed|unknown authority",
        "the certificate's dates and chain, and why it was not renewed",
    ),
    (
        "read-only file ?system|remounting filesystem read-only|i/o error|input/output error|medium error|hardware error|machine check|corrupt(ed|ion)?\\b|checksum mismatch",
        "the disk or hardware under it, and the kernel's log",
    ),
    (
        "too many requests|rate.?limit (exceeded|reached)|quota exceeded|throttlingexception|(is|was|being) (rate.?limited|throttled)",
        "that limit, and who has started to send more",
    ),
    (
        "pool (is |was )?(exhausted|full|starvation)|exhausted (the )?[a-z ]*pool|max_children|worker_connections are not enough|queue (is )?full",
        "what holds the pool's workers or connections",
    ),
    ("clock (skew|drift|was stepped|moved backwards)|time jumped", "the time service on that host"),
    ("address already in use|eaddrinuse", "which process holds that port"),
    (
        "deadlock (detected|found)|all goroutines are asleep|still waiting for [a-z]*lock",
        "which transactions or threads hold the locks",
    ),
    (
        "(invalid|malformed|bad|missing|unknown) (config|setting|directive|environment variable)|(parse|parsing|load|loading) config[a-z]*( file)?:|(column|relation|table) [!-~]+ does not exist|no such (column|table)|unknown column",
        "the last change to its settings or schema",
    ),
    (
        "password authentication failed|(key|token|credentials?|licen[sc]e) (has |is |was )?revoked",
        "whether that secret was rotated",
    ),
];

const FULL_POOL: usize = 6;

const CRASH: &str = r"\bpanic(ked)?\b|segfault|segmentation fault|sig(segv|abrt|kill|bus)|core dumped|\bfatal error\b|stack ?overflow|crashloop|\bcrashed\b|killed process|(terminated|killed) by signal|code=(killed|dumped)|(unhandled|uncaught) (exception|rejection|error)|exception in thread|link (is )?down|\bpod (is|was) evicted|\bevicting pod";
const FAULT: &str = r"\b(fatal|is down|stalled|stuck|hung|slow f(data)?sync|pause full|err(ors?)?|fail(s|ed|ures?|ing)?|exceptions?|traceback|cannot|can't|could ?n[o']t|unable to|denied|rejected|invalid|illegal|abort(ed|ing)|unexpected(ly)?|not found|no such|exceeded|exhausted|unauthori[sz]ed|forbidden|killed|evicted|lost|not permitted|mismatch)\b|[a-z](error|exception)\b";
const SYMPTOM: &str = r"timed? ?out\b|deadline exceeded|connection (was )?(refused|reset|lost|closed unexpectedly)|econn(refused|reset)|broken pipe|unavailable|unreachable|no route to host|bad gateway|no (live|healthy) upstream|circuit[ _-]?(breaker )?(is )?open|unhealthy|not responding|(probe|health ?check) failed|no servers? available|\bretrying|giving up";
const CHANGE: &str = r"\b(deploy(ed|ing|ment)?|roll(ed|ing)? ?(out|back)|releas(e|ing) v?[0-9]|upgrad(ed?|ing)|migrat(ed|ing|ions?)|reload(ed|ing)?|sighup|feature[ _-]?flag|flag [!-~]+ (enabled|disabled|set)|rotat(ed|ing) (the )?(cert|key|secret|cred|pass)|(key|secret|password|certificate|credentials) rotated|fail(ed|ing)? ?over|scal(ed|ing) (up|down|to)|config[a-z]* (was )?(change|update|appli|push)[a-z]*|(appl(ied|ying)|updated|loaded) (new )?(config|setting|rule|polic)[a-z]*|changed (from|to)|alter (table|system|user|role)|drop (index|table)|(starting|started) [ -~]*(version|v[0-9]+\.[0-9])|pulled image|stopp(ed|ing) [!-~]+\.service|rotated [a-z ]*credentials|shutting down|shutdown request|sigterm)\b";
/// Mentions that report no fault: counts of none, settings, and names of files and addresses.
const HARMLESS: &str = r#"\b(query|q|search|title|subject|description)"? ?[:=] ?"[^"]*"| = "[^"]*"|-xx:[!-~]+|\b(panic|errors|oom[a-z_]*)"?[=:] ?(-?[0-9]+\b|false|remount|continue)|\bexpected error|\b(0|no|zero|without) (test )?(err|fail|exception|timeout|corrupt)[a-z]*|(err|fail|exception|timeout)[a-z_]*"?( ?[:=] ?| )"?(0\b[^x.]|0$|none|null|nil|<nil>|false|\[\])|timeout[a-z_]*"?( ?[:=] ?| is | of | set to )[0-9]+[a-z]*|[/_.-](errors?|fail[a-z]*|exceptions?|timeout|panic|fatal)([/_-]|\.[a-z]{1,4}\b)|[/_-](errors?|fail[a-z]*|exceptions?|timeout)\b|\b(errors?|fail[a-z]*|exceptions?|timeout)([/_-][a-z]|\.[a-z]{1,4}\b)|-w(no-)?error"#;

/// Where the words of a fault are only spoken of: a command that somebody ran, an address, a visitor's browser, an alert
/// that has ended, and a denial.
fn mention() -> String {
    let causes = CAUSES.map(|(words, _)| words).join("|");
    let command = r#"; command=.*|\bcmd \(.*\)$|\b(command|cmd|cmdline|args|proctitle)"?[=:] ?"[^"]*""#;
    let address = r#"\b(get|post|put|patch|delete|head) /[!-~]*|https?://[!-~]+| [0-9]{3} [0-9-]+ "[^"]*" "[^"]*""#;
    let ended = r#"(\[resolved[\]:]|(^| )resolved: ).*|.*\bstatus"?[=:] ?"?resolved\b.*"#;
    format!(r"{command}|{address}|{ended}|\b(no|not|zero|without) (new |recent |more )?({causes}|{CRASH})[a-z]*")
}

/// What strangers and clients cause all day on any public server.
const NUISANCE: &str = r#"invalid user|failed password for|\[preauth\]|pam_unix\(sshd|routingerror|no route matches|open\(\) "[^"]*" failed \(2:|ssl_do_handshake|context canceled|canceling autovacuum|client (prematurely )?closed|was sent sigterm|containerstatus"#;

/// What stands before a request's status, and before an exit code.
const STATUS: &str = r#"http/[0-9.]+\\?"? |(status|status[_ ]?code|response[_ ]?code|"code)\\?"?[ :=]+\\?"?|(get|post|put|patch|delete) /[!-~]* (-> )?|(-?[0-9]+/){4}\+?[0-9]+ "#;
const EXIT: &str = r#"exit(ed)?( with)?( exit)?[ _]?(code|status)?"?[ :=]+"#;

fn bad_number() -> String {
    format!(r"({STATUS})5[0-9][0-9]\b|{EXIT}[1-9]")
}

/// Lines that differ only in numbers share a signature. For those in which numbers decide, this tells them apart.
pub fn deciding_numbers(line: &[u8]) -> Option<u64> {
    static DECIDING: LazyLock<Regex> = LazyLock::new(|| {
        let level = r#"(level|lvl|severity|priority)\\?" ?: ?\\?"?"#;
        let counted =
            r#"(err|fail|exception)[a-z_]*\\?"?( ?[:=] ?| )[0-9]|\b[0-9]+ (test )?(err|fail|exception|timeout)"#;
        pattern(&format!("(?i:({STATUS}|{EXIT}|{level})[0-9]|{counted})|^<[0-9]+>|[ \"][IWEF][0-9]{{4}} "))
    });
    let decider = |found: regex::bytes::Match<'_>| match found.as_bytes() {
        [b'<', number @ ..] => {
            number.iter().fold(0, |sum: u64, digit| sum.wrapping_mul(31).wrapping_add(u64::from(*digit)))
        }
        [b' ' | b'"', level, _, _, _, _, b' '] => u64::from(*level),
        [first @ b'0'..=b'9', .., last] if !last.is_ascii_digit() => u64::from(*first == b'0'),
        bytes => u64::from(bytes[bytes.len() - 1]),
    };
    DECIDING.find_iter(line).map(decider).reduce(|all, one| all.wrapping_mul(257).wrapping_add(one))
}

/// Where a line may have a sign. This is quick, and finds one in nearly every line that has one.
pub fn position(line: &[u8]) -> Option<usize> {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let (causes, bad_number) = (CAUSES.map(|(words, _)| words).join("|"), bad_number());
        pattern(&format!(
            r#"{causes}|{CRASH}|{FAULT}|{SYMPTOM}|{CHANGE}|{bad_number}|warn|wrn|ftl|eror|crit|severe|alert|emerg|[ "][ewf][ "]|\b[ewf][0-9]{{4}} |^<|level":[456]0|priority":"[0-4]"#
        ))
    });
    ANY.find(&line.to_ascii_lowercase()).map(|found| found.start())
}

impl Sign {
    pub fn of(record: &Record) -> Self {
        static WORDS: LazyLock<[Regex; 8]> = LazyLock::new(|| {
            [CRASH, FAULT, SYMPTOM, CHANGE, HARMLESS, NUISANCE, &bad_number(), &mention()].map(pattern)
        });
        static CAUSE: LazyLock<[Regex; CAUSES.len()]> = LazyLock::new(|| CAUSES.map(|(words, _)| pattern(words)));
        let [crash, fault, symptom, change, harmless, nuisance, bad_number, mention] = &*WORDS;
        let text = if record.level.is_some() { &record.message } else { &record.body }.to_ascii_lowercase();
        let words = harmless.replace_all(text.as_bytes(), &b" "[..]);
        let unmentioned = mention.replace_all(text.as_bytes(), &b" "[..]);
        let asserted = match &unmentioned {
            Cow::Borrowed(_) => Cow::Borrowed(&*words),
            Cow::Owned(rest) => harmless.replace_all(rest, &b" "[..]),
        };
        let cause = CAUSE.iter().position(|cause| cause.is_match(&asserted));
        let (has_crashed, has_a_bad_number) = (crash.is_match(&asserted), bad_number.is_match(&words));
        let is_a_symptom = symptom.is_match(&asserted) || (has_a_bad_number && !text.contains("exit"));
        let is_a_fault = has_crashed || has_a_bad_number || is_a_symptom || fault.is_match(&asserted);
        let weight = match record.level {
            _ if cause.is_none() && nuisance.is_match(&words) => Weight::Hint,
            Some(Level::Info) if cause.is_some() || has_crashed || has_a_bad_number => Weight::Error,
            // A pool also fills up when whatever it waits for is stuck.
            _ if cause == Some(FULL_POOL) => Weight::Error,
            _ if cause.is_some() => Weight::Cause,
            Some(Level::Fatal) => Weight::Crash,
            _ if has_crashed => Weight::Crash,
            Some(Level::Error) => Weight::Error,
            None if is_a_fault => Weight::Error,
            Some(Level::Warning) if is_a_fault => Weight::Warning,
            Some(Level::Warning) => Weight::Hint,
            _ if is_a_fault => Weight::Hint,
            _ => Weight::None,
        };
        let is_a_change = weight <= Weight::Hint && change.is_match(&words);
        Self {
            weight,
            is_a_symptom: is_a_symptom && cause.is_none(),
            is_a_change,
            is_deadly: has_crashed || record.body.contains("PANIC"),
            cause: cause.map(|index| index as u8),
        }
    }

    pub fn is_any(self) -> bool {
        self.weight > Weight::None || self.is_a_change
    }

    /// Whether it is trouble even where it has gone on for long.
    pub fn is_exhaustion(self) -> bool {
        self.cause.is_some_and(|index| index < 3)
    }

    /// Completes "Check …".
    pub fn advice(self) -> Option<&'static str> {
        Some(CAUSES.get(usize::from(self.cause?))?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_weigh_what_a_reader_would_say() {
        for (weight, lines) in [
            (
                Weight::None,
                &[
                    "done: 0 errors, failed=0",
                    "GET /errors/list HTTP/1.1\" 200 512",
                    "open error.log",
                    "read_timeout=30s",
                    "exited with 0",
                    "ro panic=-1 errors=remount-ro",
                    "OOMKilled=false, no corruption",
                    "search query=\"panic room\"",
                    "sudo[7]: ops : USER=root ; COMMAND=/usr/bin/grep -i 'out of memory' /var/log/kern.log",
                    "CRON[9]: (root) CMD (check-disk || alert 'disk full')",
                    "check passed: no out of memory kills, no I/O errors, no new segfaults",
                    r#""GET /docs/OutOfMemoryError HTTP/1.1" 200 9 "https://a.example/enospc" "disk full""#,
                    "[RESOLVED] disk full on backup-2",
                    r#"{"msg":"ok","error":null}"#,
                ][..],
            ),
            (Weight::Hint, &["WARN slow query", "INFO login failed"]),
            (Weight::Warning, &["WARN upload failed"]),
            (
                Weight::Error,
                &[
                    "ERROR nope",
                    "\"GET /a HTTP/1.1\" 502 0",
                    "KeyError: 'id'",
                    "the pool is exhausted",
                    "exited with code 3",
                    "2 errors",
                ],
            ),
            (Weight::Crash, &["panic: nil map", "FATAL bye", "app[1]: segfault at 0"]),
            (
                Weight::Cause,
                &[
                    "WARN write: No space left on device",
                    "Out of memory: Killed process 7",
                    "x509: certificate has expired",
                    "GET /report failed: out of memory",
                    "job command=backup said: no space left on device",
                    "systemd-resolved: too many open files",
                    "worker 0 out of memory",
                    "no recent backup: disk full",
                ],
            ),
        ] {
            for line in lines {
                assert_eq!(Sign::of(&Record::of(line.as_bytes())).weight, weight, "{line}");
                assert!(weight == Weight::None || position(line.as_bytes()).is_some(), "{line}");
            }
        }
    }

    #[test]
    fn numbers_that_decide_are_told_apart() {
        for pair in [
            ["HTTP/1.1\" 200 5", "HTTP/1.1\" 503 5"],
            ["0 errors", "10 errors"],
            ["\"level\":30", "\"level\":50"],
            ["<14>x", "<11>x"],
            ["exit code 0", "exit code 1"],
            ["\"code\":200", "\"code\":503"],
            ["F I0104 x", "F E0104 x"],
            ["0 Errors", "40 Errors"],
        ] {
            assert_ne!(deciding_numbers(pair[0].as_bytes()), deciding_numbers(pair[1].as_bytes()), "{pair:?}");
        }
    }
}
