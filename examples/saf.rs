//! Writes a suite for `harness eval` from the Short Answer Feedback data (Filighera et al., ACL 2022), whose graders
//! scored each answer from 0 to 1. Each question becomes an assignment with one criterion.
//!
//! usage: cargo run --example saf FOLDER_OF_XML_FILES NEW_FOLDER

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use harness::data::text::one_line;
use roxmltree::{Document, Node};

fn text(within: Node<'_, '_>, name: &str) -> Result<String> {
    let found = within.descendants().find(|node| node.has_tag_name(name)).with_context(|| format!("no <{name}>"))?;
    Ok(found.text().unwrap_or_default().trim().into())
}

fn main() -> Result<()> {
    let [from, to] = [1, 2].map(|at| std::env::args_os().nth(at).map(PathBuf::from).context("name two folders"));
    let (to, mut suite) =
        (to?, String::from("labels = \"labelled by the graders of SAF (Filighera et al., ACL 2022)\"\n"));
    let mut files = fs::read_dir(from?)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    for file in files {
        let (xml, name) = (fs::read_to_string(&file)?, file.file_stem().unwrap_or_default().to_string_lossy());
        let (document, folder, mut grades) = (Document::parse(&xml)?, to.join(&*name), String::from("student,score\n"));
        let (question, reference) = (text(document.root(), "questionText")?, text(document.root(), "referenceAnswer")?);
        fs::create_dir_all(folder.join("submissions"))?;
        let rubric = format!(
            "## Correct and complete (1 point)\n\nThe question: {}\n\nA full answer: {}\n",
            one_line(&question),
            one_line(&reference)
        );
        fs::write(folder.join("rubric.md"), rubric)?;
        fs::write(folder.join("solution.md"), reference)?;
        for (number, answer) in document.descendants().filter(|node| node.has_tag_name("studentAnswer")).enumerate() {
            fs::write(folder.join(format!("submissions/s{number}.md")), text(answer, "response")?)?;
            grades += &format!("s{number},{}\n", text(answer, "score")?);
        }
        fs::write(to.join(format!("{name}.csv")), grades)?;
        suite += &format!("\n[[case]]\ninput = {name:?}\ngrades = \"{name}.csv\"\n");
    }
    Ok(fs::write(to.join("suite.toml"), suite)?)
}
