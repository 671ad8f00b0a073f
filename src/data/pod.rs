//! What a worker in a pod and its host agree on, beneath the protocol.

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};

/// The worker's argument in a pod.
pub const IN_A_POD: &str = "--pod";

/// What a pod may take beyond its ceiling. Kubernetes has the kernel kill a whole container at its limit, the worker
/// included, so the worker has to get there first.
pub const SPARE_MEMORY: u64 = 512 << 20;

pub type Key = [u8; 32];

/// A node keeps whatever a pod writes. So the worker enciphers its output, with a key that comes first on its input,
/// which is not kept.
pub struct Veil(ChaCha20);

impl Veil {
    /// A key serves one stream, so the nonce need not vary.
    pub fn new(key: Key) -> Self {
        Self(ChaCha20::new(&key.into(), &[0; 12].into()))
    }

    /// Puts it on, or takes it off.
    pub fn turn(&mut self, bytes: &mut [u8]) {
        self.0.apply_keystream(bytes);
    }
}
