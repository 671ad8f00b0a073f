//! The files that the program carries for its workers.

use include_dir::{Dir, DirEntry, include_dir};

static WORKER_IMAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/worker-image");
static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src");

pub type Files = Vec<(String, Vec<u8>)>;

fn files(dir: &Dir, prefix: &str) -> Files {
    let files = dir.entries().iter().flat_map(|entry| match entry {
        DirEntry::Dir(dir) if dir.path().ends_with("__pycache__") => Vec::new(),
        DirEntry::Dir(dir) => files(dir, prefix),
        DirEntry::File(file) => vec![(format!("{prefix}{}", file.path().display()), file.contents().to_vec())],
    });
    files.collect()
}

/// The files of `worker-image/` whose paths start with `prefix`.
pub fn worker_image(prefix: &str) -> Files {
    files(&WORKER_IMAGE, "").into_iter().filter(|(path, _)| path.starts_with(prefix)).collect()
}

/// The crate, under `source/`.
pub fn sources() -> Files {
    let others = [
        ("Cargo.toml", include_str!("../../Cargo.toml")),
        ("Cargo.lock", include_str!("../../Cargo.lock")),
        ("build.rs", include_str!("../../build.rs")),
    ];
    files(&SOURCES, "source/src/")
        .into_iter()
        .chain(others.map(|(name, text)| (format!("source/{name}"), text.into())))
        .collect()
}
