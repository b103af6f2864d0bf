//! What an instruction fetch sees.
//!
//! Loads and fetches see different things. Guest memory holds plain code, because programs read constants from
//! their code: on ppc64le every jump table is there. A fetch takes its byte from the encoded image for as long
//! as the guest has not replaced it, and from guest memory otherwise, and decodes it either way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use crate::code::CodeFile;
use crate::{Key, Protection};

/// No loader moves a file by less than this.
const PAGE: u64 = 4096;

/// A file's code in encoded form, with its key. A plain library has no key.
pub struct Image {
    file: CodeFile,
    key: Option<Key>,
    protection: Protection,
}

impl Image {
    pub(crate) fn new(file: CodeFile, key: Option<Key>, protection: Protection) -> Self {
        Self { file, key, protection }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.file.path
    }

    /// Decodes `length` bytes from `offset` on, which are loaded at `address`.
    fn decode(&self, offset: usize, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = self.file.bytes[offset..offset + length].to_vec();
        if let Some(key) = &self.key {
            key.apply(address, &mut bytes);
        }
        bytes
    }
}

/// A stretch of guest addresses that holds code as it was loaded.
#[derive(Clone)]
struct Region {
    end: u64,
    image: Rc<Image>,
    /// An address plus this is an offset in the image.
    shift: u64,
}

/// The code of one process.
pub struct FetchView {
    /// By first address. They do not overlap.
    regions: BTreeMap<u64, Region>,
    /// Decodes all that is in no region.
    program_key: Key,
}

impl FetchView {
    pub(crate) fn new(program_key: Key) -> Self {
        Self { regions: BTreeMap::new(), program_key }
    }

    /// Notes that `range` now shows `image` from the file offset `offset` on. If the file itself is encoded,
    /// returns the plain bytes that belong in guest memory, with their addresses.
    pub fn map(&mut self, range: Range<u64>, image: &Rc<Image>, offset: u64) -> Vec<(u64, Vec<u8>)> {
        self.forget(range.clone());
        let shift = offset.wrapping_sub(range.start);
        let mut plain = Vec::new();
        for (span, place) in &image.file.code {
            let first = offset.max(place.start as u64);
            let last = offset.saturating_add(range.end - range.start).min(place.end as u64);
            let moved_by = (place.start as u64).wrapping_sub(shift).wrapping_sub(span.address);
            if first >= last || moved_by % PAGE != 0 {
                continue;
            }
            let (start, end) = (first.wrapping_sub(shift), last.wrapping_sub(shift));
            self.regions.insert(start, Region { end, image: image.clone(), shift });
            if image.protection == Protection::Encoded {
                plain.push((start, image.decode(first as usize, start, (last - first) as usize)));
            }
        }
        plain
    }

    /// Notes that `range` was written or unmapped.
    pub fn forget(&mut self, range: Range<u64>) {
        while let Some((start, region)) =
            self.last_overlap(&range).map(|(start, found)| (start, found.clone()))
        {
            self.regions.remove(&start);
            if start < range.start {
                self.regions.insert(start, Region { end: range.start, ..region.clone() });
            }
            if range.end < region.end {
                self.regions.insert(range.end, region);
            }
        }
    }

    /// Whether any of `range` is code as it was loaded.
    pub fn has_code(&self, range: &Range<u64>) -> bool {
        self.last_overlap(range).is_some()
    }

    fn last_overlap(&self, range: &Range<u64>) -> Option<(u64, &Region)> {
        let (&start, region) = self.regions.range(..range.end).next_back()?;
        (region.end > range.start && !range.is_empty()).then_some((start, region))
    }

    /// Decodes `bytes`, a copy of guest memory at `address`, and says of each whether it is code as it was loaded.
    ///
    /// A byte that differs from its image has been replaced even if no write was seen, as when another process
    /// changes a mapped file.
    pub fn fetch(&self, address: u64, bytes: &mut [u8]) -> Vec<bool> {
        let end = address + bytes.len() as u64;
        let mut genuine = vec![false; bytes.len()];
        for (&start, region) in self.regions.range(..end).rev().take_while(|(_, region)| region.end > address)
        {
            let (start, end) = (start.max(address), region.end.min(end));
            let place = (start - address) as usize..(end - address) as usize;
            let decoded = region.image.decode(start.wrapping_add(region.shift) as usize, start, place.len());
            let stored = bytes[place.clone()].iter().zip(decoded);
            genuine[place]
                .iter_mut()
                .zip(stored)
                .for_each(|(same, (&stored, loaded))| *same = stored == loaded);
        }
        for (index, byte) in bytes.iter_mut().enumerate().filter(|(index, _)| !genuine[*index]) {
            *byte ^= self.program_key.at(address + index as u64);
        }
        genuine
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_view_agrees_with_a_flag_for_each_byte() {
        let sample = include_bytes!("../tests/version-1/program");
        let mut file = CodeFile::parse("sample".as_ref(), sample.to_vec()).unwrap();
        let (span, place) = file.code[0].clone();
        let plain = &sample[place.clone()];
        let key: Key = "01020304".parse().unwrap();
        file.apply(&key);
        let image = Rc::new(Image::new(file, Some(key), Protection::Encoded));
        let mut view = FetchView::new("5ac3".parse().unwrap());
        let mut genuine = vec![false; plain.len()];
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..2000 {
            let start = random.random_range(0..plain.len());
            let end = random.random_range(start + 1..=plain.len());
            let range = span.address + start as u64..span.address + end as u64;
            assert_eq!(view.has_code(&range), genuine[start..end].contains(&true));
            genuine[start..end].fill(random.random());
            if genuine[start] {
                let patches = view.map(range.clone(), &image, (place.start + start) as u64);
                assert_eq!(patches, [(range.start, plain[start..end].to_vec())]);
            } else {
                view.forget(range);
            }
            let mut fetched = plain.to_vec();
            assert_eq!(view.fetch(span.address, &mut fetched), genuine);
            for (index, (fetched, plain)) in fetched.iter().zip(plain).enumerate() {
                let mask = [0x5a, 0xc3][(span.address as usize + index) % 2];
                assert_eq!(fetched ^ plain, if genuine[index] { 0 } else { mask });
            }
        }
    }
}
