//! Files that came over the protocol. They have no name in the sandbox, and the kernel keeps them as they are.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use crate::data::hash::Sha;

pub struct Pack {
    file: File,
    length: u64,
    /// Where each file starts, and its size.
    index: HashMap<Sha, (u64, u64)>,
}

impl Pack {
    pub fn new() -> Result<Self> {
        let file = cfg_select! {
            target_os = "linux" => {
                File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC | rustix::fs::MemfdFlags::ALLOW_SEALING)?)
            }
            _ => tempfile::tempfile()?,
        };
        Ok(Self { file, length: 0, index: HashMap::new() })
    }

    pub fn add(&mut self, sha: Sha, size: u64, from: impl Read) -> Result<()> {
        ensure!(io::copy(&mut from.take(size), &mut self.file)? == size, "{sha} was cut short");
        self.index.insert(sha, (self.length, size));
        self.length += size;
        Ok(())
    }

    pub fn sealed(self) -> Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::SealFlags;
            rustix::fs::fcntl_add_seals(
                &self.file,
                SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
            )?;
        }
        Ok(self)
    }

    pub fn read(&self, sha: &Sha) -> Result<Vec<u8>> {
        let &(start, size) = self.index.get(sha).with_context(|| format!("{sha} was not sent"))?;
        let mut bytes = vec![0; usize::try_from(size)?];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn streamed_files_cannot_be_changed() {
        let (mut pack, mut stream) = (Pack::new().unwrap(), &b"onetwo!"[..]);
        for text in ["one", "", "two"] {
            pack.add(Sha::of(text), text.len() as u64, &mut stream).unwrap();
        }
        let pack = pack.sealed().unwrap();
        assert!(pack.file.write_at(b"x", 3).is_err() && pack.file.set_len(0).is_err());
        assert_eq!((pack.read(&Sha::of("two")).unwrap(), stream), (b"two".to_vec(), &b"!"[..]));
    }
}
