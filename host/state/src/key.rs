//! A key with its hash, which is worked out once however many tables and indexes the key meets.

use std::{
    hash::{BuildHasher, Hasher},
    sync::LazyLock,
};

use hashbrown::DefaultHashBuilder;

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: KeyHash,
}

/// Seeded anew in each process, so that input cannot be made to collide. It is never stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeyHash(u32);

impl KeyHash {
    /// A hash table wants entropy in the top bits as well as the bottom ones.
    #[inline]
    pub fn spread(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

impl Key<'_> {
    /// Whether it has these bytes. Most keys are short enough to be compared without calling `memcmp`.
    #[inline]
    pub fn is(self, other: &[u8]) -> bool {
        #[inline(always)]
        fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
            (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
        }
        match self.bytes.len() {
            length if length != other.len() => false,
            8..=16 => ends::<8>(self.bytes, other),
            17..=32 => ends::<16>(self.bytes, other),
            _ => self.bytes == other,
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Key<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        static SEED: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);
        let (bytes, mut hasher) = (bytes.as_ref(), SEED.build_hasher());
        hasher.write(bytes);
        Self { bytes, hash: KeyHash((hasher.finish() >> 16) as u32) }
    }
}
