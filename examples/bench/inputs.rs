//! Makes the inputs. Each has a known answer, which `suite.toml` holds.

use std::fmt::Write as _;
use std::io::{BufWriter, Write};

use anyhow::Result;

use super::stopwatch::Desk;

/// Five tests for each module. The change tidies three modules and breaks one.
pub fn pull_request(desk: &Desk<'_>, modules: usize) -> Result<()> {
    let mut diff = String::new();
    desk.write("input/base/rates/__init__.py", "")?;
    for number in 0..modules {
        let last = format!("    return min(units * {}, 500)", number % 7 + 2);
        desk.write(&format!("input/base/rates/zone{number}.py"), format!("def fare(units):\n{last}\n"))?;
        let test = |units: usize| {
            format!("def test_{units}():\n    assert fare({units}) == {}\n", (units * (number % 7 + 2)).min(500))
        };
        let tests = [0, 1, 9, 40, 900].map(test).join("\n");
        desk.write(
            &format!("input/base/tests/test_zone{number}.py"),
            format!("from rates.zone{number} import fare\n{tests}"),
        )?;
        let changed = match number {
            2 => last.replace("500", "5000"),
            0..4 => last.replace("units *", "int(units) *"),
            _ => continue,
        };
        let file = format!("rates/zone{number}.py");
        write!(diff, "--- a/{file}\n+++ b/{file}\n@@ -1,2 +1,2 @@\n def fare(units):\n-{last}\n+{changed}\n")?;
    }
    desk.write("input/pr.diff", diff)?;
    desk.write("suite.toml", "[[case]]\ninput = 'input'\nfindings = ['rates/zone2.py:2']\n")
}

/// Ten tests, which every third student half fails, and a criterion that is left to a person.
pub fn class(desk: &Desk<'_>, students: usize) -> Result<()> {
    let test = |n: usize| format!("def test_{n}():\n    assert median(list(range({n}))) == {}\n", (n - 1) as f64 / 2.0);
    desk.write(
        "input/tests/test_median.py",
        format!("from stats import median\n{}", String::from_iter((1..=10).map(test))),
    )?;
    desk.write("input/rubric.md", "- Works (10 points): `tests/*`\n- Style (2 points)\n")?;
    let mut grades = String::from("student,score\n");
    for student in 0..students {
        let (name, is_wrong) = (format!("v{student}"), student % 3 == 0);
        let middle = if is_wrong { "X[len(X) // 2]" } else { "(X[len(X) // 2] + X[~(len(X) // 2)]) / 2" };
        let code = format!("def median(X):\n    X = sorted(X)\n    return {middle}\n").replace('X', &name);
        desk.write(&format!("input/submissions/s{student}/stats.py"), code)?;
        writeln!(grades, "s{student},{}", if is_wrong { 7 } else { 12 })?;
    }
    desk.write("grades.csv", grades)?;
    desk.write("suite.toml", "[[case]]\ninput = 'input'\ngrades = 'grades.csv'\n")
}

/// Six hours of four services in three formats. One runs out of files near the end, and the others fail with it.
pub fn logs(desk: &Desk<'_>, megabytes: usize) -> Result<()> {
    const THINGS: [&str; 8] = ["ticket", "seat", "fare", "route", "pass", "refund", "gate", "platform"];
    const DEEDS: [&str; 6] = ["booked", "released", "priced", "checked", "printed", "cached"];
    let (lines, mut random) = (megabytes * 2400, 1u64);
    std::fs::create_dir(desk.path("input"))?;
    for (service, name) in ["ledger", "booking", "edge", "kiosk"].into_iter().enumerate() {
        let mut log = BufWriter::new(std::fs::File::create(desk.path(&format!("input/{name}.log")))?);
        for line in 0..lines {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let [thing, deed, took] = [20, 30, 40].map(|shift| (random >> shift) as usize);
            let time = jiff::Timestamp::from_millisecond(1_795_000_000_000 + (line * 21_600_000 / lines) as i64)?;
            let (level, message) = match line.checked_sub(lines * 9 / 10) {
                Some(0) if service == 0 => ("ERROR", "accept failed: too many open files".into()),
                Some(5..) if service > 0 && took % 4 == 0 => ("ERROR", "call to ledger timed out".into()),
                _ => (
                    "INFO",
                    format!("{} {} {} in {} ms", THINGS[thing % 8], thing % 90_000, DEEDS[deed % 6], took % 300),
                ),
            };
            match service % 3 {
                0 => writeln!(log, "{time:.3} {level} [pool-{}] trace={random:016x} {message}", took % 9),
                1 => {
                    writeln!(log, r#"{{"ts":"{time:.3}","level":"{level}","trace":"{random:016x}","msg":"{message}"}}"#)
                }
                _ => writeln!(log, "time={time:.3} level={level} trace={random:016x} msg=\"{message}\""),
            }?;
        }
        log.flush()?;
    }
    desk.write("suite.toml", "[[case]]\ninput = 'input'\ncause = 'ledger.log: too many open files'\n")
}

/// No two are alike, which is the slow case for grouping.
pub fn friction(reports: usize) -> String {
    let word = |number: usize| {
        String::from_iter([1, 26, 676, 17_576].map(|place| (b'a' + (number / place % 26) as u8) as char))
    };
    let block = |number: usize| {
        let words = [1, 7, 11, 17].map(|step| word(number * step + step * 1000)).join(" ");
        format!(
            "[FRICTION]\nid: {number:016x}\ntarget: tool\nseverity: low\ndescription: {words} is slow\n[/FRICTION]\n"
        )
    };
    (0..reports).map(block).collect()
}
