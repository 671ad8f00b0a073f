//! A log is stored as pieces of a few megabytes, so that nothing has to hold all of it.

use std::io::{Read, Write};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use serde::{Deserialize, Serialize};

use super::LOGS;
use super::read::lines::{messages, plain};
use super::read::record::Record;
use super::read::{role, sign};
use crate::data::finding::Claim;
use crate::data::hash::Sha;
use crate::data::secrets;
use crate::data::text::clip;
use crate::store::inputs::{Inputs, Source};

pub const PART: &str = "part.json";

/// The rules of the findings.
pub const FAULT: &str = "log-fault";
pub const CHANGE: &str = "log-change";
pub const SILENCE: &str = "log-silence";
pub const SUSPECTED: &str = "suspected-cause";

/// An LZ4 frame: that is quicker than writing the text, and takes a fraction of the room. A line that is longer than a piece lies in several.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub sha256: Sha,
    /// As stored, and as text.
    pub size: u64,
    pub length: u64,
    pub first_line: u32,
    pub last_line: u32,
}

impl Piece {
    /// How much is read for each. It also holds what the one before left over.
    pub const BYTES: usize = 4 << 20;

    pub fn pack(text: &[u8]) -> Result<Vec<u8>> {
        let frame = FrameInfo::new().block_size(BlockSize::Max256KB);
        let mut packer = FrameEncoder::with_frame_info(frame, Vec::with_capacity(text.len() / 4));
        packer.write_all(text)?;
        Ok(packer.finish()?)
    }

    pub fn text(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        // A stranger's run may hold anything.
        let length = self.length.min(2 * Self::BYTES as u64);
        let mut text = Vec::with_capacity(length as usize);
        let read = FrameDecoder::new(&stored[..]).take(length).read_to_end(&mut text);
        ensure!(read.is_ok_and(|read| read as u64 == self.length), "a piece of a log is damaged");
        Ok(text)
    }
}

/// What the host tells a worker about its pieces.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    pub pieces: Vec<Piece>,
    /// What stands out here, the most important first.
    pub leads: Vec<Claim>,
    /// What stands out in all files, and what is usual in this one.
    pub overview: String,
}

impl Part {
    pub fn open(inputs: &Inputs) -> Result<(Self, &Source)> {
        let mount = inputs.mount(LOGS)?;
        Ok((mount.json(PART)?.context("the slice has no logs")?, &mount.source))
    }
}

pub struct Text<'a> {
    pub pieces: &'a [Piece],
    pub source: &'a Source,
}

impl Text<'_> {
    pub fn span(&self) -> RangeInclusive<u32> {
        self.pieces.first().map_or(1, |piece| piece.first_line)..=self.pieces.last().map_or(0, |piece| piece.last_line)
    }

    /// Those of the `wanted` lines that exist, without colours or credentials. Of a line that was
    /// written over or is very long, this gives the message with the gravest sign.
    pub fn lines(&self, wanted: RangeInclusive<u32>) -> Result<Vec<(u32, String)>> {
        let mut found = Vec::<(u32, Vec<u8>)>::new();
        let rank = |message: &[u8]| role::gravity(&Record::of(message));
        let mut best = None;
        for piece in
            self.pieces.iter().filter(|piece| piece.first_line <= *wanted.end() && *wanted.start() <= piece.last_line)
        {
            let (bytes, skipped) =
                (piece.text(self.source.read(&piece.sha256)?)?, wanted.start().saturating_sub(piece.first_line));
            let start = skipped
                .checked_sub(1)
                .and_then(|ends| memchr::memchr_iter(b'\n', &bytes).nth(ends as usize))
                .map_or(0, |end| end + 1);
            for (line, message) in
                messages(&bytes[start..], piece.first_line + skipped).take_while(|(line, _)| line <= wanted.end())
            {
                let message = plain(message);
                match found.last_mut().filter(|(last, _)| *last == line) {
                    Some((_, kept)) => {
                        let (own, before) = (rank(&message), *best.get_or_insert_with(|| rank(kept)));
                        if own >= before {
                            (*kept, best) = (message.into_owned(), Some(own));
                        }
                    }
                    None => {
                        found.push((line, message.into_owned()));
                        best = None;
                    }
                }
            }
        }
        // A key takes several lines, so they are masked together.
        let joined = found.iter().map(|(_, text)| String::from_utf8_lossy(text)).collect::<Vec<_>>().join("\n");
        Ok(found.iter().map(|(line, _)| *line).zip(secrets::mask(&joined).split('\n').map(String::from)).collect())
    }
}

/// As much of a long message as fits, from just before its sign.
pub fn shortened(message: &str, chars: usize) -> String {
    let start = sign::position(message.as_bytes())
        .filter(|at| at + 40 > chars && message.len() > chars)
        .map_or(0, |at| at - chars / 3);
    let rest = clip(&message[message.floor_char_boundary(start)..], chars);
    if start > 0 { format!("…{rest}") } else { rest }
}
