//! The routes of the friction loop.

use anyhow::Result;
use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use serde::Deserialize;

use super::server::Site;
use crate::friction::card::Card;
use crate::friction::decide::Decision;
use crate::friction::status::Status;

fn card_of(site: &Site, id: u32) -> Result<Card> {
    let desk = (site.desk)()?;
    Card::of(&desk, &desk.peek(true)?.0, id)
}

pub async fn status(State(site): State<Site>) -> Response {
    let read = |site: &Site| {
        let desk = (site.desk)()?;
        desk.peek(true).map(|(log, buffer)| Status::of(&desk, &log, buffer))
    };
    site.answer(read).await
}

pub async fn card(State(site): State<Site>, Path(id): Path<u32>) -> Response {
    site.answer(move |site| card_of(site, id)).await
}

pub async fn prove(State(site): State<Site>, Path(id): Path<u32>) -> Response {
    site.answer(move |site| (site.prove)(id).and_then(|()| card_of(site, id))).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decided {
    decision: Decision,
    /// As the card showed it. No other change is written.
    #[serde(default)]
    diff: String,
    #[serde(default)]
    anyway: bool,
}

pub async fn decide(State(site): State<Site>, Path(id): Path<u32>, Json(given): Json<Decided>) -> Response {
    let decide = move |site: &Site| {
        (site.desk)()?.decide(id, given.decision, Some(&given.diff), given.anyway)?;
        card_of(site, id)
    };
    site.answer(decide).await
}
