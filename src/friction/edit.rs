//! Writes a fix into the text of a `harness.toml`, and takes it out again. All else stays as the user wrote it.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike, Value};

use super::fix::Fix;
use crate::data::error::Failure;
use crate::data::settings::{FILE, Layer, Settings};
use crate::data::text::{byte_lines, decode};

pub fn settings(text: &str) -> Result<Settings> {
    Ok(Settings::from_layers([&Layer::parse(text, FILE)?])?)
}

fn document(bytes: &[u8]) -> Result<DocumentMut> {
    let text = decode(bytes).replace("\r\n", "\n");
    Layer::parse(&text, FILE)?;
    Ok(text.parse()?)
}

/// A line that has not changed keeps its bytes, and the others take the line ends and the encoding of `like`.
fn saved(document: &DocumentMut, like: &[u8]) -> Result<Vec<u8>> {
    let (text, ending) = (document.to_string(), if decode(like).contains("\r\n") { "\r\n" } else { "\n" });
    let (encoding, mark) = Encoding::for_bom(like).unwrap_or((UTF_8, 0));
    let mut bytes = like[..mark].to_vec();
    if encoding != UTF_8 {
        let unit = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        bytes.extend(text.replace('\n', ending).encode_utf16().flat_map(unit));
        return Ok(bytes);
    }
    let mut old = HashMap::<_, Vec<_>>::new();
    for line in byte_lines(&like[mark..]).into_iter().rev() {
        old.entry(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']).to_owned()).or_default().push(line);
    }
    for line in text.split_inclusive('\n') {
        let words = line.trim_end_matches('\n');
        let kept = old.get_mut(words).and_then(Vec::pop);
        let unreadable =
            Failure::input(format!("the line to change in {FILE} is not UTF-8")).hint("save the file as UTF-8");
        ensure!(kept.is_some() || !words.contains(char::REPLACEMENT_CHARACTER), unreadable);
        bytes.extend(kept.unwrap_or(words.as_bytes()));
        if words != line && !kept.is_some_and(|kept| kept.ends_with(b"\n")) {
            bytes.extend(ending.as_bytes());
        }
    }
    Ok(bytes)
}

fn item<'a>(document: &'a DocumentMut, keys: &[&str]) -> Option<&'a Item> {
    keys.iter().try_fold(document.as_item(), |item, key| item.get(key))
}

fn table<'a>(document: &'a mut DocumentMut, keys: &[&str]) -> Result<&'a mut dyn TableLike> {
    // Comments at the end belong to the last table, and would otherwise end up under a new one.
    let mut ending = String::new();
    if item(document, keys).is_none() && keys.first().and_then(|key| document.get(key)).is_none_or(Item::is_table) {
        let is_empty = document.to_string().trim().is_empty();
        ending = document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
        ending += if is_empty {
            ""
        } else if ending.is_empty() {
            "\n"
        } else {
            "\n\n"
        };
        document.set_trailing("");
    }
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for (depth, key) in (1..).zip(keys) {
        let mut new = Table::new();
        new.set_implicit(depth < keys.len());
        new.set_position(Some(isize::MAX));
        new.decor_mut().set_prefix(&ending);
        if table.get(key).is_none() {
            table.insert(key, new.into());
        }
        table =
            table.get_mut(key).and_then(Item::as_table_like_mut).with_context(|| format!("{key} is not a table"))?;
    }
    Ok(table)
}

/// Keeps the comments around a value that is replaced.
fn set(document: &mut DocumentMut, keys: &[&str], mut value: Value) -> Result<()> {
    let (key, outer) = keys.split_last().context("a setting has a key")?;
    let table = table(document, outer)?;
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
    Ok(())
}

pub fn sets(bytes: &[u8], keys: &[&str]) -> bool {
    document(bytes).is_ok_and(|document| item(&document, keys).is_some())
}

/// A list in this file hides that of `weaker` settings, so a new one starts as a copy.
pub fn apply(bytes: &[u8], fix: &Fix, weaker: &Settings) -> Result<Vec<u8>> {
    let (mut document, (keys, mut value)) = (document(bytes)?, fix.setting());
    if let Some(inherited) = fix.list(weaker) {
        let own = item(&document, &keys).and_then(Item::as_array).cloned();
        let mut list = own.unwrap_or_else(|| Array::from_iter(inherited));
        if list.iter().all(|known| known.as_str() != value.as_str()) {
            push(&mut list, value);
        }
        value = list.into();
    }
    set(&mut document, &keys, value)?;
    let edited = saved(&document, bytes)?;
    settings(&decode(&edited))?;
    Ok(edited)
}

/// In a list of one item a line, the new one gets a line of its own, below the comment on the last.
fn push(list: &mut Array, value: Value) {
    let indent =
        list.iter().last().and_then(|last| Some(last.decor().prefix()?.as_str()?.rsplit_once('\n')?.1.to_owned()));
    let Some(indent) = indent else { return list.push(value) };
    let last = list.len() - 1;
    let after = list.get(last).and_then(|last| last.decor().suffix()?.as_str()).unwrap_or_default();
    let ending = format!("{after}{}", list.trailing().as_str().unwrap_or_default());
    let (comment, closing) =
        ending.rsplit_once('\n').map_or(("", ending.clone()), |(comment, rest)| (comment, format!("\n{rest}")));
    list.get_mut(last).into_iter().for_each(|last| last.decor_mut().set_suffix(""));
    list.push_formatted(value.decorated(format!("{comment}\n{indent}"), ""));
    list.set_trailing(closing);
}

/// Takes an item out, and leaves the comments before and after it.
fn pull(list: &mut Array, at: usize) {
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let decor = list.remove(at).decor().clone();
    let (before, next) = (text(decor.prefix()), list.get(at).map_or(Some(list.trailing()), |it| it.decor().prefix()));
    let after = Some(text(decor.suffix()) + &text(next)).filter(|after| after.contains('#'));
    let both = after.map(|after| before.clone() + after.trim_start());
    match (list.get_mut(at), both) {
        (Some(next), both) => next.decor_mut().set_prefix(both.unwrap_or(before)),
        (None, Some(both)) => list.set_trailing(both),
        (None, None) if before.contains('#') => list.set_trailing(before.trim_end().to_owned() + "\n"),
        (None, None) => {}
    }
}

/// Puts the fix's setting back as `before` has it, in a file that has been changed since.
pub fn undo(bytes: &[u8], fix: &Fix, before: &[u8], weaker: &Settings) -> Result<Vec<u8>> {
    let (mut document, before, (keys, ours)) = (document(bytes)?, document(before)?, fix.setting());
    let plain = |item: Option<&Item>| {
        item.and_then(Item::as_value)
            .map(|value| value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), String::from))
    };
    let (now, was) = (item(&document, &keys), item(&before, &keys));
    let restored = match (fix.list(weaker), now.and_then(Item::as_array).cloned()) {
        (Some(inherited), Some(mut list)) => {
            let position = list.iter().position(|known| known.as_str() == ours.as_str());
            position.into_iter().for_each(|at| pull(&mut list, at));
            let is_a_copy = was.is_none()
                && list.iter().map(Value::as_str).eq(inherited.iter().map(|item| Some(&**item)))
                && !Value::from(list.clone()).decorated("", "").to_string().contains('\n');
            (!is_a_copy).then(|| list.into())
        }
        _ if now.is_none() || plain(now) == plain(was) => return Ok(bytes.into()),
        _ if plain(now) == plain(Some(&ours.into())) => was.and_then(Item::as_value).cloned(),
        _ => bail!(
            Failure::input(format!(
                "{} has been changed since the fix was applied, so nothing was written",
                keys.join(".")
            ))
            .hint("remove that line, and try again")
        ),
    };
    match restored {
        Some(value) => set(&mut document, &keys, value)?,
        None => remove(&mut document, &keys, &before)?,
    }
    saved(&document, bytes)
}

/// Also removes the tables that were made for it, if they are empty. Comments above any of these stay.
fn remove(document: &mut DocumentMut, keys: &[&str], before: &DocumentMut) -> Result<()> {
    let mut comments = String::new();
    let place = item(document, &keys[..keys.len() - 1]).and_then(Item::as_table).and_then(Table::position).unwrap_or(0);
    for depth in (1..=keys.len()).rev() {
        let is_in_use =
            item(document, &keys[..depth]).and_then(Item::as_table_like).is_some_and(|table| !table.is_empty());
        if depth < keys.len() && (is_in_use || item(before, &keys[..depth]).is_some()) {
            break;
        }
        let (outer, key) = (table(document, &keys[..depth - 1])?, keys[depth - 1]);
        let decor =
            outer.get(key).and_then(Item::as_table).map(Table::decor).or(outer.key(key).map(|key| key.leaf_decor()));
        let above = decor.and_then(|decor| decor.prefix()?.as_str()).filter(|above| above.contains('#'));
        comments.insert_str(0, &above.map_or_default(|above| format!("{}\n", above.trim_end())));
        outer.remove(key);
    }
    match table_after(document.as_table_mut(), place) {
        Some(next) => {
            comments += next.decor().prefix().and_then(|above| above.as_str()).unwrap_or("\n");
            next.decor_mut().set_prefix(comments);
        }
        None => {
            comments += document.trailing().as_str().unwrap_or_default();
            document.set_trailing(comments);
        }
    }
    Ok(())
}

/// The one whose heading comes next in the file.
fn table_after(table: &mut Table, place: isize) -> Option<&mut Table> {
    if !table.is_implicit() && !table.is_dotted() && table.position() > Some(place) {
        return Some(table);
    }
    table
        .iter_mut()
        .filter_map(|(_, item)| table_after(item.as_table_mut()?, place))
        .min_by_key(|table| table.position())
}

/// Settings as a run recorded them, without a fix that they hold.
pub fn without(text: &str, fix: &Fix) -> Result<String> {
    if let Fix::Limit { knob, from, .. } = fix {
        let mut lowered = document(text.as_bytes())?;
        set(&mut lowered, &fix.setting().0, knob.value(*from))?;
        return Ok(lowered.to_string());
    }
    Ok(String::from_utf8(undo(text.as_bytes(), fix, b"", &Settings::default())?)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::name::Name;
    use crate::friction::fix::Knob;

    fn fixes() -> [Fix; 4] {
        [
            Fix::Limit { knob: Knob::TestTime, from: 1000, to: 30_000 },
            Fix::Package { name: "numpy".into() },
            Fix::Lesson { domain: Name::new("pr"), name: Name::new("quote"), text: "Say \"why\".".into() },
            Fix::Route { domain: Name::new("grade") },
        ]
    }

    fn applied(text: &str, fix: &Fix) -> String {
        String::from_utf8(apply(text.as_bytes(), fix, &Settings::default()).unwrap()).unwrap()
    }

    #[test]
    fn comments_and_layout_stay() {
        let [limit, package, lesson, _] = &fixes();
        assert_eq!(
            applied("\u{feff}# a\r\ntests.timeout  =  '1s'  # b\r\n", limit),
            "\u{feff}# a\r\ntests.timeout  =  \"30s\"  # b\r\n"
        );
        assert_eq!(
            applied("[image]\nrequirements = [\n  'six',  # old\n]\n", package),
            "[image]\nrequirements = [\n  'six',  # old\n  \"numpy\",\n]\n"
        );
        assert_eq!(
            applied("[grading]\n# run = 'x'\n", lesson),
            "[grading]\n# run = 'x'\n\n[lessons.pr]\nquote = 'Say \"why\".'\n"
        );
        assert_eq!(applied("", limit), "[tests]\ntimeout = \"30s\"\n");
    }

    #[test]
    fn other_lines_keep_their_bytes_and_their_table() {
        let ([limit, _, lesson, route], none) = (&fixes(), &Settings::default());
        assert_eq!(
            apply(b"# caf\xe9\n[tests]\r\n", limit, none).unwrap(),
            b"# caf\xe9\n[tests]\r\ntimeout = \"30s\"\r\n"
        );
        assert!(apply(b"tests.timeout = '1s' # caf\xe9", limit, none).is_err());
        let file = "[grading]\n# run = 'x'\n";
        let both = applied(&applied(file, lesson), route);
        assert_eq!(undo(both.as_bytes(), lesson, file.as_bytes(), none).unwrap(), applied(file, route).as_bytes());
    }

    #[test]
    fn comments_that_were_added_to_a_list_outlive_its_fix() {
        for (now, then) in [
            ("'a', # 1\n  'numpy', # 2\n  # 3\n  'b',\n", "'a', # 1\n  # 2\n  # 3\n  'b',\n"),
            ("'a', # 1\n  'numpy',\n  # 2\n", "'a', # 1\n  # 2\n"),
            ("'numpy' # 1\n", "# 1\n"),
        ] {
            let [now, then] = [now, then].map(|items| format!("image.requirements = [\n  {items}]\n"));
            assert_eq!(decode(&undo(now.as_bytes(), &fixes()[1], b"", &Settings::default()).unwrap()), then);
        }
    }

    #[test]
    fn a_later_change_to_the_setting_is_never_overwritten() {
        let refusal = undo(b"tests.timeout = '45s'", &fixes()[0], b"", &Settings::default()).unwrap_err();
        assert!(refusal.to_string().contains("tests.timeout has been changed"));
    }

    const FILES: [&str; 6] = [
        "",
        "# only a comment",
        include_str!("../cli/init/project.toml"),
        "tests = { timeout = '1s' } # a\nlessons = { pr = { own = 'Be brief.' } } # b\n# c\n",
        "lessons.grade.own = 'Be brief.' # a\nimage.requirements = ['six'] # b\n# c\n",
        "[image]\nrequirements = [\n  'six', # a\n  'toml' # b\n]\n[lessons.grade] # c\n[tests]\n# d\ntimeout = '1s' # e\n# f\n",
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fixes_come_out_in_any_order(file in prop::sample::select(&FILES[..]), order in Just(vec![0, 1, 2, 3]).prop_shuffle(), back in Just(vec![0, 1, 2, 3]).prop_shuffle()) {
            let (fixes, mut text, mut befores) = (fixes(), file.to_owned(), [""; 4].map(String::from));
            let has_its_comments = |text: &str| file.lines().filter_map(|line| line.split_once('#')).all(|(_, comment)| text.contains(&format!("#{comment}")));
            for at in order {
                befores[at] = text.clone();
                text = applied(&text, &fixes[at]);
                prop_assert!(fixes[at].holds(&settings(&text).unwrap()) && has_its_comments(&text), "{}", text);
            }
            for at in back {
                text = String::from_utf8(undo(text.as_bytes(), &fixes[at], befores[at].as_bytes(), &Settings::default()).unwrap()).unwrap();
                prop_assert!(has_its_comments(&text), "{}", text);
            }
            let meaning = |text| format!("{:?}", Settings { project: String::new(), ..settings(text).unwrap() });
            prop_assert_eq!(meaning(&text), meaning(file));
        }
    }
}
