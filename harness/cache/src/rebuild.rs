//! Makes, from a module alone, the file that a runtime would write for it.

use gimbal_elf::table::NO_PIECE;

use crate::format::{Generation, Header, checksum_generation, encode_words};
use crate::module::Module;
use crate::placement::Placement;
use crate::random::{Random, Stream};
use crate::relocate::Code;

fn distance_of(distances: &[u32], index: u32) -> Option<u32> {
    if index == NO_PIECE { Some(0) } else { distances.get(index as usize).copied() }
}

fn code_in<'a>(module: &Module, bytes: &'a mut [u8]) -> Code<'a> {
    Code { bytes, target: module.target, order: module.order }
}

/// Points the functions at the globals' places for this seed.
fn follow_globals(module: &Module, seed: u64, functions: &mut [Vec<u8>]) -> Option<()> {
    let (constants, variables) = module.globals.split_at(module.constant_count);
    let (mut random, mut distances) = (Random::open(seed, Stream::Globals, 0), Vec::new());
    for (pieces, arena) in
        [(constants, module.arenas.constant_arena), (variables, module.arenas.variable_arena)]
    {
        distances.extend(Placement::draw(module, pieces, arena, &mut random)?.distances(pieces));
    }
    for &[address, holder, target, kind, value] in &module.sites {
        let after = module.functions.partition_point(|function| function.address <= address);
        let Some(index) = after.checked_sub(1).filter(|_| holder == NO_PIECE) else { continue };
        let (offset, bytes) = ((address - module.functions[index].address) as usize, &mut functions[index]);
        if offset < bytes.len() {
            code_in(module, bytes).follow_global(offset, kind, value, distance_of(&distances, target)?)?;
        }
    }
    Some(())
}

fn draw_generation(module: &Module, header: &Header, number: u32) -> Option<Placement> {
    let (arenas, functions) = (&module.arenas, &module.functions);
    let arena = arenas.code_arena.checked_add(number.checked_mul(arenas.generation_size)?)?;
    let salt = if module.has_keys { 0 } else { module.salt };
    let mut random = Random::open(header.key.seed ^ salt, Stream::Code, number);
    let mut placement = Placement::draw(module, functions, arena, &mut random)?;
    if header.functions_apart() == 0 {
        return Some(placement);
    }
    placement.order.sort_by_key(|&function| !header.is_apart(function));
    Placement::in_order(module, functions, placement.order, placement.start, &mut random)
}

/// Fills `pages`, which start at the address `first`.
fn copy_functions(
    module: &Module,
    functions: &[Vec<u8>],
    placement: &Placement,
    first: u32,
    pages: &mut [u8],
) -> Option<()> {
    let place = |index: usize| {
        let start = (placement.addresses.get(index)? - first) as usize;
        Some(start..start + functions[index].len())
    };
    for (index, bytes) in functions.iter().enumerate() {
        pages[place(index)?].copy_from_slice(bytes);
    }
    let distances: Vec<_> = placement.distances(&module.functions).collect();
    for &[offset, function, target] in &module.displacements {
        let distance = distance_of(&distances, target)?.wrapping_sub(distance_of(&distances, function)?);
        code_in(module, &mut pages[place(function as usize)?])
            .adjust_displacement(offset as usize, distance)?;
    }
    Some(())
}

/// The file for `module` that has the choices in `claimed`: the seed, the options, the page size, the number of
/// generations, the functions apart and the module's path. `None` if there is none of the claimed size.
pub fn rebuild(module: &Module, claimed: &Header) -> Option<Vec<u8>> {
    let (count, page) = (claimed.generations.len(), claimed.page_size);
    let functions_in_set = (0..claimed.function_count).filter(|&function| claimed.is_apart(function)).count();
    if (claimed.key.identity, claimed.order) != (module.identity, module.order)
        || claimed.function_count as usize != module.functions.len()
        || functions_in_set != claimed.functions_apart() as usize
        || count > module.arenas.generation_count as usize
    {
        return None;
    }
    let mut functions: Vec<Vec<u8>> = module.code().map(<[u8]>::to_vec).collect();
    if claimed.key.moves_globals() {
        follow_globals(module, claimed.key.seed, &mut functions)?;
    }
    let (mut header, mut file) = (claimed.clone(), vec![0; claimed.file_size as usize]);
    let mut offset = header.index_offset(count).next_multiple_of(page as usize);
    for number in 0..count {
        let placement = draw_generation(module, &header, number as u32)?;
        let Placement { start, end, .. } = placement;
        let first = start - start % page;
        let size = end.checked_next_multiple_of(page)? - first;
        let pages = file.get_mut(offset..offset + size as usize)?;
        copy_functions(module, &functions, &placement, first, pages)?;
        let index = encode_words(module.order, &[placement.addresses, placement.order].concat());
        let checksum = checksum_generation(&index, pages);
        file[header.index_offset(number)..][..index.len()].copy_from_slice(&index);
        header.generations[number] = Generation { checksum, start, end, offset: offset as u32, size };
        offset += size as usize;
    }
    file[..header.index_offset(0)].copy_from_slice(&header.encode());
    (offset == file.len()).then_some(file)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A stripped x86-64 program, and the file that its runtime wrote with `GIMBAL_SEED=7`,
    /// `GIMBAL_CODE_CACHE_HOT=1` and room for five generations.
    const MODULE: &[u8] = include_bytes!("../tests/version-1/program");
    const FILE: &[u8] = include_bytes!("../tests/version-1/program.layouts");

    fn module() -> Module {
        Module::parse(MODULE.to_vec()).unwrap()
    }

    /// The end-to-end tests hold today's runtime to `rebuild`, so this holds it to version 1.
    #[test]
    fn the_sample_of_version_1_is_read_and_rebuilt() {
        let header = Header::parse(FILE).unwrap();
        assert_eq!((header.key.seed, header.generations.len(), header.page_size), (7, 5, 4096));
        assert!(header.key.moves_globals() && header.functions_apart() > 0);
        assert_eq!(header.first_corrupt_generation(FILE), None);
        assert!(rebuild(&module(), &header).unwrap() == FILE);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_changed_byte_of_a_file_passes(at in prop_oneof![0..1000_usize, 4900..5200_usize, 0..FILE.len()], flip in 1..=255_u8) {
            let mut file = FILE.to_vec();
            file[at] ^= flip;
            let rebuilt = Header::parse(&file).ok().and_then(|header| rebuild(&module(), &header));
            prop_assert!(rebuilt != Some(file));
            prop_assert!(Header::parse(&FILE[..at]).is_err());
        }

        /// Whoever makes a module can make the checksums fit it.
        #[test]
        fn no_move_table_causes_a_panic(word in 0..250_usize, value in prop_oneof![0..300_u32, u32::MAX - 9.., any::<u32>()]) {
            let table = MODULE.windows(8).rposition(|bytes| bytes == b"BMIG\x01\0\0\0").unwrap();
            let mut bytes = MODULE.to_vec();
            bytes[table + 4 * word..][..4].copy_from_slice(&value.to_le_bytes());
            if let Some(module) = Module::parse(bytes) {
                let mut header = Header::parse(FILE).unwrap();
                header.key.identity = module.identity;
                let rebuilt = rebuild(&module, &header);
                prop_assert!(rebuilt.is_none_or(|file| Header::parse(&file).is_ok()));
            }
        }
    }
}
