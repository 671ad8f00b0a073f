//! The text of `buffer.md`: a block of `key: value` lines for each observation.

use serde_json::{Map, Value};

use super::observation::Observation;
use crate::data::escape::terminal_line;
use crate::data::text::{byte_lines, one_line};

const OPEN: &str = "[FRICTION]";
const CLOSE: &str = "[/FRICTION]";

/// Each value is one line, so none can open or close a block.
pub fn render(observation: &Observation) -> String {
    let members = serde_json::to_value(observation).expect("an observation is plain data");
    let line = |(key, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), |text| terminal_line(&one_line(text)));
        format!("{key}: {value}\n")
    };
    let given = members.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != "");
    format!("{OPEN}\n{}{CLOSE}\n\n", given.map(line).collect::<String>())
}

#[derive(Default)]
pub struct Parsed {
    pub observations: Vec<Observation>,
    /// All that is no observation, as it was.
    pub kept: Vec<u8>,
    pub faults: Vec<Fault>,
}

pub struct Fault {
    /// Where it starts: in the buffer, and in what is kept of that.
    pub lines: [usize; 2],
    pub why: String,
}

/// Each program that appends may write a byte order mark first.
fn is(line: &[u8], mark: &str) -> bool {
    str::from_utf8(line).is_ok_and(|line| line.trim_start_matches('\u{feff}').trim_ascii() == mark)
}

pub fn parse(bytes: &[u8]) -> Parsed {
    let lines = byte_lines(bytes);
    let (mut parsed, mut at, mut is_open) = (Parsed::default(), [1, 1], false);
    for block in lines.chunk_by(|before, line| !is(before, CLOSE) && !is(line, OPEN)) {
        let read = match block {
            _ if block.iter().all(|line| is(line, "")) => Ok(None),
            [first, body @ .., last] if is(first, OPEN) && is(last, CLOSE) => observation(&body.concat()).map(Some),
            [first, ..] if is(first, OPEN) => Err(format!("it has no {CLOSE}")),
            _ => Err(format!("it is outside any {OPEN} block")),
        };
        match read {
            Ok(observation) => parsed.observations.extend(observation),
            Err(why) => {
                // With the blocks between them gone, an open end and a stray one must not make a whole.
                if std::mem::replace(&mut is_open, !is(block[block.len() - 1], CLOSE)) && !is(block[0], OPEN) {
                    parsed.kept.extend(b"...\n");
                    at[1] += 1;
                }
                let blank = block.iter().take_while(|line| is(line, "")).count();
                parsed.faults.push(Fault { lines: at.map(|line| line + blank), why });
                parsed.kept.extend(block.concat());
                at[1] += block.len();
            }
        }
        at[0] += block.len();
    }
    parsed
}

fn observation(body: &[u8]) -> Result<Observation, String> {
    let (text, mut members) = (str::from_utf8(body).map_err(|_| "it is not UTF-8")?, Map::new());
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let (key, value) = line.split_once(':').ok_or("a line of it is not `key: value`")?;
        let (key, value) = (key.trim().to_lowercase(), value.trim());
        let value = match &*key {
            "slice" | "withdrawn" => serde_json::from_str(value).unwrap_or_else(|_| value.into()),
            "target" | "severity" | "kind" => value.to_lowercase().into(),
            _ => value.into(),
        };
        if members.insert(key.clone(), value).is_some() {
            return Err(format!("it has `{key}` twice"));
        }
    }
    let observation: Observation = serde_json::from_value(members.into()).map_err(|error| error.to_string())?;
    if observation.description.is_empty() { Err("its description is empty".into()) } else { Ok(observation) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::finding::Severity;
    use crate::friction::observation::{Kind, Target};

    fn block(description: &str) -> String {
        render(&Observation {
            id: "1".into(),
            ..Observation::new(Kind::Report, Target::Tool, Severity::Low, description.into())
        })
    }

    #[test]
    fn two_broken_blocks_never_grow_together() {
        let buffer = format!("{}{}{CLOSE}\n", block("unfinished").replace(CLOSE, ""), block("whole"));
        let parsed = parse(buffer.as_bytes());
        assert_eq!((parsed.observations.len(), parse(&parsed.kept).observations.len()), (1, 0));
    }

    #[test]
    fn a_block_is_read_however_it_was_saved() {
        let by_hand = "\u{feff}[FRICTION] \r\nTarget: Tool\r\n\r\nseverity:low\r\ndescription: a: b\r\n[/FRICTION]";
        let [crlf, plain] =
            [by_hand.to_owned(), by_hand[3..].replace('\r', "")].map(|text| parse(text.as_bytes()).observations);
        assert_eq!([&crlf[0].description, &plain[0].description], ["a: b"; 2]);
    }

    #[test]
    fn a_byte_order_mark_hides_no_block() {
        let parsed = parse(format!("\u{feff}\u{feff}{}\u{feff}{}", block("a"), block("b")).as_bytes());
        assert_eq!((parsed.observations.len(), parsed.kept.len()), (2, 0));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_description_makes_a_second_block(text in r"x(\n|\r|\[/?FRICTION\]|severity: critical|\PC){0,12}") {
            let parsed = parse(block(&text).as_bytes());
            prop_assert!(parsed.faults.is_empty() && parsed.observations.len() == 1);
            prop_assert_eq!(parsed.observations[0].severity, Severity::Low);
        }

        #[test]
        fn damage_is_kept_and_hides_no_whole_block(noise in prop::collection::vec(any::<Vec<u8>>(), 1..4), cut: prop::sample::Index) {
            let whole = block("fine");
            let torn = &whole.as_bytes()[..cut.index(whole.len() - 3)];
            let bytes: Vec<_> = noise.iter().flat_map(|noise| [noise, torn, b"\n", whole.as_bytes()].concat()).collect();
            let parsed = parse(&bytes);
            prop_assert_eq!(parsed.observations.len(), noise.len());
            prop_assert!(noise.iter().all(|noise| memchr::memmem::find(&parsed.kept, noise.trim_ascii()).is_some()));
            let again = parse(&parsed.kept);
            prop_assert!(again.observations.is_empty() && again.kept == parsed.kept);
        }
    }
}
