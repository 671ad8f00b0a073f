//! Reading a line takes microseconds, so what was read is kept for all lines of the same signature.

use foldhash::HashMap;

use super::lines::Signer;
use super::sign::deciding_numbers;

#[derive(Clone, Copy)]
enum Known<T> {
    Line(T),
    /// Its numbers have to be looked at.
    ByNumbers,
}

pub struct Memo<T> {
    signer: Signer,
    known: HashMap<u64, Known<T>>,
    most: usize,
}

impl<T: Copy> Memo<T> {
    pub fn new(most: usize) -> Self {
        Self { signer: Signer::default(), known: HashMap::default(), most }
    }

    /// `read` is told whether its result will be kept.
    #[inline]
    pub fn get(&mut self, line: &[u8], read: impl FnOnce(bool) -> T) -> T {
        let (mut key, has_room) = (self.signer.sign(line), self.known.len() < self.most);
        let known = self.known.get(&key).copied();
        if let Some(Known::Line(found)) = known {
            return found;
        }
        if let Some(numbers) = (has_room || known.is_some()).then(|| deciding_numbers(line)).flatten() {
            self.known.insert(key, Known::ByNumbers);
            key = key.rotate_left(7) ^ numbers.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        } else {
            key ^= u64::from(known.is_some());
        }
        if let Some(Known::Line(found)) = self.known.get(&key) {
            return *found;
        }
        let found = read(has_room);
        if has_room {
            self.known.insert(key, Known::Line(found));
        }
        found
    }
}
