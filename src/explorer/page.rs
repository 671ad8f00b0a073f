//! The page, with its style and script inside it. Its policy lets nothing else run or load.

use anyhow::Result;
use base64::Engine;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::record::Record;
use super::{listing, memory};
use crate::store::identity::Identity;
use crate::store::run::Run;
use crate::store::runs::Runs;

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("page/dom.js"),
    include_str!("page/api.js"),
    include_str!("page/runs.js"),
    include_str!("page/flow.js"),
    include_str!("page/graph.js"),
    include_str!("page/panels.js"),
    include_str!("page/slice.js"),
    include_str!("page/inspector.js"),
    include_str!("page/findings.js"),
    include_str!("page/grades.js"),
    include_str!("page/compare.js"),
    include_str!("page/friction.js"),
    include_str!("page/app.js"),
);

/// `answers` stands in for the server, by path.
pub(super) fn render(answers: Option<&Map<String, Value>>) -> Result<String> {
    let [style, script] = [STYLE, SCRIPT].map(|text| base64::prelude::BASE64_STANDARD.encode(Sha256::digest(text)));
    let connect = if answers.is_some() { "'none'" } else { "'self'" };
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src {connect}; img-src data:; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    // Without this character, nothing in the data can end its element.
    let answers = serde_json::to_string(&answers)?.replace('<', "\\u003c");
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<meta name=\"referrer\" content=\"no-referrer\">\n\
         <link rel=\"icon\" href=\"data:,\">\n<title>harness</title>\n<style>{STYLE}</style>\n<body>\n\
         <script type=\"application/json\" id=\"answers\">{answers}</script>\n<script>{SCRIPT}</script>\n"
    ))
}

/// One file that shows a run, and its children, with no server.
pub fn export(runs: &Runs, run: Run, identity: &Identity) -> Result<String> {
    let (mut answers, record) = (Map::new(), Record::open(run, identity));
    let children = record.children();
    answers.insert("/api/home".into(), record.id().into());
    for record in [&record].into_iter().chain(&children) {
        let mut answer = |path: &str, value: Result<Value>| {
            let value = value.unwrap_or_else(|error| serde_json::json!({"error": format!("{error:#}")}));
            answers.insert(format!("/api/runs/{}{path}", record.id()), value);
        };
        answer("", record.overview());
        answer("/content", record.content());
        answer("/children", Ok(listing::children(record)));
        answer("/memory", memory::earlier(runs, record, identity));
        answer("/changes", record.changes());
        record
            .trees()
            .into_iter()
            .for_each(|(tree, files)| answer(&format!("/trees/{tree}"), Ok(serde_json::json!(files))));
        record.slices(|_| true).into_iter().for_each(|(id, slice)| answer(&format!("/slices/{id}"), Ok(slice)));
    }
    render(Some(&answers))
}
