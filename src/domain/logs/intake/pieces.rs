//! Unpacks and decodes one file, and stores its text in pieces that end between records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;
use rayon::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use tokio_util::sync::CancellationToken;

use crate::data::error::{Failure, Interrupted};
use crate::domain::logs::part::Piece;
use crate::domain::logs::read::clock::Moment;
use crate::domain::logs::read::stamp;
use crate::store::snapshot::Snapshot;

/// The trace and the reports need room too, and so does the machine that is in trouble.
const SPARE_BYTES: u64 = 64 << 20;
/// No real log unpacks to more than this many times its size, once it is past a gigabyte.
const MOST_GROWTH: u64 = 500;

pub fn unreadable(kind: Option<ErrorKind>) -> String {
    let why = kind.map_or("an unknown error".into(), |kind| match kind {
        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::Other => {
            "damaged or cut short".into()
        }
        kind => kind.to_string(),
    });
    format!("cannot be read ({why})")
}

/// The one view of a file: unpacked, and as UTF-8 where a byte order mark names another encoding.
pub fn decoded<'a>(mut raw: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut magic = Vec::new();
    (&mut raw).take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(raw);
    let unpacked: Box<dyn Read + Send> = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(zstd::Decoder::new(whole)?),
        _ => Box::new(whole),
    };
    let mut text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked));
    // A file that was emptied under its writer starts with a hole.
    while let hole @ 1.. = text.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
        text.consume(hole);
    }
    Ok(Box::new(text))
}

fn why_no_text(text: &[u8]) -> Option<&'static str> {
    let head = &text[..text.len().min(8000)];
    // A crash leaves a run of zeros in a log, which counts once.
    let odd = head.windows(2).filter(|pair| matches!(pair, [_, 1..=6 | 14..=26 | 28..=31] | [1..=255, 0])).count();
    if [&b"PK\x03\x04"[..], b"\xfd7zXZ", b"BZh91AY", b"\x1f\x8b\x08"].iter().any(|start| head.starts_with(start))
        || head.get(257..262) == Some(b"ustar")
    {
        Some("an archive, or packed in a way that is not read; unpack it first")
    } else if head.trim_ascii_start().strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{")) {
        Some("one JSON array; `jq -c '.[]' FILE | harness run -` reads it")
    } else if head.starts_with(b"LPKSHHRH") {
        Some("a binary journal; `journalctl --file FILE | harness run -` reads it")
    } else {
        (odd > 3 && odd * 50 > head.len()).then_some("binary")
    }
}

/// Where the last record of `text` starts, so that no stack trace is cut.
fn last_record(text: &[u8]) -> Option<usize> {
    let starts = || memchr::memrchr_iter(b'\n', &text[..text.len() - 1]).map(|end| end + 1).take(1000);
    let is_flush = |start: &usize| !text[*start].is_ascii_whitespace();
    let has_a_time = |start: &usize| text[*start..].split(|byte| *byte == b'\n').next().and_then(stamp::find).is_some();
    starts().filter(is_flush).find(has_a_time).or_else(|| starts().find(is_flush)).or_else(|| starts().next())
}

/// Waits for a pipe only until the user gives up.
struct Patient<'a> {
    file: File,
    stop: &'a CancellationToken,
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let moment = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        while !self.stop.is_cancelled() {
            if retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&moment))) != Ok(0) {
                return self.file.read(buffer);
            }
        }
        Ok(0)
    }
}

pub struct Stored {
    pub pieces: Vec<Piece>,
    pub modified: Moment,
    /// Why there is no text, or not all of it.
    pub fault: Option<String>,
}

pub struct Shelf<'a> {
    pub open: &'a (dyn Fn() -> Snapshot + Sync),
    pub stop: &'a CancellationToken,
}

impl Shelf<'_> {
    pub fn check_space(&self, bytes: u64) -> Result<()> {
        let free = (self.open)().free_space()?;
        let [needed, left] = [bytes.saturating_add(SPARE_BYTES), free].map(|bytes| ByteSize(bytes).display().si());
        let refusal = Failure::input(format!(
            "a copy of the logs needs at least {needed} more, and the runs folder has {left} free"
        ));
        ensure!(bytes.saturating_add(SPARE_BYTES) <= free, refusal.hint("choose another disk with --runs-dir"));
        Ok(())
    }

    pub fn store(&self, name: &str, path: &Path) -> Result<Stored> {
        let (mut modified, mut size) = (Timestamp::now(), None);
        let mut open = || {
            let file = if super::is_stdin(path) {
                io::stdin().as_fd().try_clone_to_owned()?.into()
            } else {
                File::open(path)?
            };
            if let Some(known) = Some(file.metadata()?).filter(|known| known.is_file()) {
                (modified, size) = (known.modified()?.try_into().unwrap_or(modified), Some(known.len()));
            }
            // What is added from now on is not read, or a busy log would never end.
            decoded(Patient { file, stop: self.stop }.take(size.unwrap_or(u64::MAX)))
        };
        let (mut text, mut fault) = match open() {
            Ok(text) => (text, None),
            Err(error) => (Box::new(io::empty()) as _, Some(unreadable(Some(error.kind())))),
        };
        let most = size.map_or(u64::MAX, |size| size.saturating_mul(MOST_GROWTH).max(1 << 30));
        let (mut rest, mut line, mut total, mut has_ended) = (Vec::new(), 1u32, 0, false);
        let next = || {
            let mut bytes = std::mem::take(&mut rest);
            if !has_ended {
                bytes.reserve_exact(size.map_or(Piece::BYTES, |size| (size as usize).min(Piece::BYTES)));
                let read = (&mut text).take(Piece::BYTES as u64).read_to_end(&mut bytes);
                has_ended = !matches!(read, Ok(Piece::BYTES));
                fault = fault.take().or(read.err().map(|error| unreadable(Some(error.kind()))));
            }
            if let Some(why) = why_no_text(&bytes).filter(|_| total == 0) {
                (fault, has_ended, bytes) = (Some(why.into()), true, Vec::new());
            }
            if !has_ended {
                let near_the_end = bytes.len() - Piece::BYTES / 2;
                rest = bytes
                    .split_off(last_record(&bytes[near_the_end..]).map_or(bytes.len(), |start| near_the_end + start));
            }
            let (first_line, start, ends_a_line) = (line, total, *bytes.last()? == b'\n');
            line = line.saturating_add(memchr::memchr_iter(b'\n', &bytes).count() as u32);
            total += bytes.len() as u64;
            Some((start, bytes, first_line, line - u32::from(ends_a_line)))
        };
        let keep = |(start, bytes, first_line, last_line): (u64, Vec<u8>, u32, u32)| {
            ensure!(start <= most, Failure::input(format!("{name} unpacks to more than {MOST_GROWTH} times its size")));
            ensure!(last_line < u32::MAX - 1, Failure::input(format!("{name} has more than 4 billion lines")));
            let (packed, length) = (Piece::pack(&bytes)?, bytes.len() as u64);
            self.check_space(packed.len() as u64)?;
            Ok((
                start,
                Piece { sha256: (self.open)().put(&packed)?, size: packed.len() as u64, length, first_line, last_line },
            ))
        };
        let mut pieces = std::iter::from_fn(next).fuse().par_bridge().map(keep).collect::<Result<Vec<_>>>()?;
        ensure!(!self.stop.is_cancelled(), Interrupted);
        pieces.sort_by_key(|(start, _)| *start);
        Ok(Stored {
            pieces: pieces.into_iter().map(|(_, piece)| piece).collect(),
            modified: modified.as_millisecond(),
            fault,
        })
    }
}
