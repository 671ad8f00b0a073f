//! The running program as files for a sandbox.

use std::path::{Path, PathBuf};

pub const DIR: &str = "/harness/bin";

pub fn path() -> String {
    format!("{DIR}/harness")
}

/// The program and the libraries that it has loaded, each with its name in `DIR`.
pub fn files() -> Vec<(String, PathBuf)> {
    libraries()
        .into_iter()
        .map(|path| (name(&path), path))
        .chain([("harness".into(), "/proc/self/exe".into())])
        .collect()
}

/// Starts the program through its own loader, so that the image's C library does not matter.
pub fn command() -> Vec<String> {
    let loader = libraries().iter().map(|path| name(path)).find(|name| name.starts_with("ld-"));
    let loader = loader.into_iter().flat_map(|loader| [format!("{DIR}/{loader}"), "--library-path".into(), DIR.into()]);
    loader.chain([path()]).collect()
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(not(target_os = "linux"))]
fn libraries() -> Vec<PathBuf> {
    Vec::new()
}

/// Asks the loader, which knows each library by the name that the program will ask for.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn libraries() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _size: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with a terminated name, and `found` is the vector below.
        let (name, found) = unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *found.cast::<Vec<PathBuf>>()) };
        found.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }

    let mut found = Vec::<PathBuf>::new();
    // SAFETY: `visit` runs only during this call, while nothing else uses `found`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    // Name-service modules come and go with look-ups, and would change the image's hash.
    found.retain(|path| path.is_absolute() && !name(path).starts_with("libnss_"));
    found
}
