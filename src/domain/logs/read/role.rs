//! The part that a line plays in the log of a build or another job.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::record::{Level, Record};
use super::sign::{Sign, Weight};
use super::{pattern, stamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Blank,
    /// Progress, or something that went well.
    Routine,
    /// A tool's word that all went well.
    Success,
    Other,
    /// The start of a step.
    Command,
    /// The start of the cleaning up after all steps.
    Epilogue,
    /// The end of a step or of the job.
    Passed,
    Failed,
    /// Says only that something failed.
    Echo,
    Warning,
    /// Has the words of a fault somewhere.
    Mention,
    /// Part of a difference between what is and what should be.
    Difference,
    Error,
    /// A compiler's or linter's message, or the start of a failed test's report.
    Diagnosis,
}

/// Whether the line is a CI system's word that a step has passed or failed.
fn verdict(body: &[u8]) -> Option<Role> {
    static VERDICTS: LazyLock<[(Regex, Role); 2]> = LazyLock::new(|| {
        let passed = r#"^(The command .*|.*"|Done\. Your build) exited with 0\.|^Finished: SUCCESS$|^Job succeeded$|^##\[section\]Finishing: Finalize Job|^CircleCI received exit code 0|^Cleaning up orphan processes"#;
        let failed = r#"^(The command .*|.*"|Done\. Your build) (failed and )?exited with [1-9]|^Finished: (FAILURE|UNSTABLE|ABORTED)|^ERROR: (Job failed(: (exit code|execution took|command terminated)| \(system|$)|script returned exit code)
        |^(##\[error\]|Error: )(.* (completed|exited|failed) with (exit )?code|The (operation was canceled|job .* exceeded))|^Exited with code|The command exited with status [1-9]
        |^Command exited with code [1-9]|^Build step .* marked build as failure|^ERROR: build step .* failed|Command did not exit successfully"#;
        [(pattern(passed), Role::Passed), (pattern(failed), Role::Failed)]
    });
    VERDICTS.iter().find(|(words, _)| words.is_match(body)).map(|(_, role)| *role)
}

impl Role {
    pub fn of(record: &Record) -> Self {
        static ROLES: LazyLock<[(Regex, Role); 10]> = LazyLock::new(|| {
            let command = r"^\$ |^##\[(group\]Run |section\]Starting)|^\[Pipeline\] (sh|bat)";
            let success = r"^(\[INFO\] )?BUILD SUCCESS|^ok +\t|^test result: ok|^Apply complete!|^[= ]*\d+ passed(, \d+ (skipped|warnings?|deselected|xfailed))* in |^Test(s| Suites): +(\d+ skipped, )?\d+ passed|\d examples?, 0 failures|^OK( \(.*)?$|^All checks passed";
            let routine = r"^\s*(ok\b|\xe2\x97\x8f Console|(--- )?(PASS|SKIP|XFAIL)|=== RUN|\xe2\x9c[\x93\x94]|\xe2\x88\x9a|Compiling|Downloading|Downloaded|Installing|Collecting|Fetching|Unpacking|Setting up|Get:\d|Running|Building|Copying|Test [Cc]ase .* (passed|started))
        |(\.\.\. ?| )(ok|OK|PASSED|SKIPPED|[Pp]assed|skipped)( +\[ *\d+%\]| \(?[\d.]+ ?m?s(ec)?\)?)?$|^\[ +(OK|RUN) +\]|^[a-z]+_(time|fold|start|end):";
            let echo = r"(?i)^\s*(npm (ERR!|error) (code|errno|syscall|Exit status|Failed at|This is probably|A complete log|Test failed|Lifecycle|[!-~]+@[!-~]+ |  +/|$)
        |g?make(\[\d+\])?: (\*\*\* (\[|Waiting)|Leaving|Target)|[!-~]+: recipe for target|error Command failed|info Visit|ninja: build stopped|(\[\w+\] |\*\* )?(BUILD|TESTS?) FAIL(ED|URE)|FAILURE: Build|FAIL(ED|URES)?!?$|FAIL\t|exit status \d
        |\[ERROR\]( *$| (-> \[Help|To see the full|Re-run|For more information|After correcting|\[Help \d|Please refer))|error: (could not compile|aborting due|test failed|build failed)|Some tests failed|Your build has been stopped
        |ERROR: (InvocationError|Command errored|failed to (solve|build))|(#\d+ )?ERROR: process .* did not complete|error: (subprocess-exited|metadata-generation)|\xc3\x97 .*(did not run successfully|Encountered error))|returned (a )?non-zero|commands failed|^\W*(Tests?( run| Suites| result)?:|FAILED \(|\d+ (tests?|examples?|runs|failed|failing|problems?|errors?)\b)
        |summary\b|^\W*test suite [!-~]+: fail|\b(found|detected|with) \d+ (\w+ )?(errors?|failures?|problems?)|\b\d+ (errors?|failures?) (found|generated|detected)|\bfailed: +(total )?\d+\b|tests unsuccessful|compilation failed|^npm err! *$";
            let diagnosis = r"^\s*(\[\w+\] +)?([!-~]+\.\w+(:\d+|\(\d+)[!-~]*( |\t)|\d+:\d+\s+)(-? ?(fatal )?(error|Error|ERROR)\b|[A-Z]{1,5}\d{3,4}\b|[CEFRW]: )|^\[(error|ERROR)\] +[!-~]+\.\w+:\[?\d|^error(\[\w+\]| \w+\d):
        |^\s*(--- FAIL|not ok\b|\xe2\x9c[\x95-\x98]|\xe2\x97\x8f [!-~]|.{0,8}\xe2\x9d\x8c|\xc3\x97 |FAIL(ED)?:? +[!-~]|\[ +FAILED +\]|(Failure|Error):$|Failures: *$|Failed tests?:|Tests in error|Failure/Error)
        |^ {0,2}\d{1,3}\) |^_{3,} [ -~]+ _{3,}$|^---- .* stdout ----|^ERROR: \w+ \(|\*\*\* FAILED \*\*\*|<<< (FAILURE|ERROR)|[!-~] +(FAILED|FAIL|ERROR)( +\[ *\d+%\])?$|Assertion(Failed)?Error|[Aa]ssertion .*failed|Failed asserting|^E   |panicked at|^panic: 
        |\d+ Killed  |^Killed$|^E: [A-Z]|^No output has been received|exceeded the maximum (time|log)|^Problem \d";
            let error = r"(?i)^\W*(\[\w+\] +)?([!-~]+: )?(fatal|error|err!|e:|[\w.:\\]*(error|exception)\b|traceback|failed to|could not|cannot|unable to)|command not found|no such file or directory|undefined reference|aborted!|make(\[\d+\])?: \*\*\* |segmentation fault|^\s*[!-~]+\.\w+: ?\d+(:\d+)?:? [!-~]";
            let difference =
                r"^diff |^@@ |^--- [!-~]|^\+\+\+ [!-~]+$|^\s*(?i:expected|actual|received|got|want)\b.{0,12}:";
            [
                (command, Role::Command),
                (
                    r"^\[Pipeline\] \{ \(Declarative: Post Actions|^Stage .* skipped due to earlier failure|^section_end:\d+:(step|build)_script",
                    Role::Epilogue,
                ),
                (success, Role::Success),
                (routine, Role::Routine),
                (echo, Role::Echo),
                (diagnosis, Role::Diagnosis),
                (r"^npm (ERR!|error)", Role::Mention),
                (r"(?i)^\W*(npm )?warn|\b(warning|note|deprecat\w+):", Role::Warning),
                (error, Role::Error),
                (difference, Role::Difference),
            ]
            .map(|(words, role)| (pattern(words), role))
        });
        let body = record.body.as_bytes();
        let by_words = || ROLES.iter().find(|(words, _)| words.is_match(body)).map(|(_, role)| *role);
        verdict(body).or_else(by_words).unwrap_or_else(|| match Sign::of(record).weight {
            _ if body.trim_ascii().is_empty() => Self::Blank,
            // Such as a compiler's command line.
            _ if body.len() > 400 => Self::Other,
            Weight::Cause | Weight::Crash => Self::Error,
            // The code under test logs its own errors, whether the test passes or not.
            _ if record.level >= Some(Level::Error) && stamp::find(body).is_none() => Self::Error,
            Weight::Error => Self::Mention,
            Weight::Warning | Weight::Hint => Self::Warning,
            Weight::None => Self::Other,
        })
    }

    pub fn is_a_fault(self) -> bool {
        self >= Self::Failed
    }
}

/// Of the messages on one line, the one for which this is greatest stands for the line.
pub fn gravity(record: &Record) -> (bool, Role, Weight, bool) {
    let (sign, role) = (Sign::of(record), Role::of(record));
    let is_grave = sign.weight >= Weight::Crash && role != Role::Routine;
    (is_grave, if role == Role::Blank { role } else { role.max(Role::Other) }, sign.weight, sign.is_a_change)
}
