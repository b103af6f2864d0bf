//! The tuned model against textbook ones, and against cases worked out by hand.

use gimbal_machine::{
    Access, AliasSpec, BranchSpec, CacheSpec, Code, Core, Counter, Counts, Exit, Isa, Phase, Policy, Site,
    Spec, TlbSpec,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const LINE: u64 = 64;

fn cache(sets: u64, ways: u64, policy: Policy) -> CacheSpec {
    CacheSpec { size: sets * ways * LINE, ways, line: LINE, policy }
}

fn spec() -> Spec {
    let (level_1, tlb) = (cache(4, 2, Policy::Lru), TlbSpec { entries: 8, ways: 4 });
    Spec {
        page: 4096,
        aliasing: Default::default(),
        prefetch: false,
        l1i: level_1,
        l1d: level_1,
        l2: None,
        ll: cache(64, 16, Policy::Lru),
        itlb: tlb,
        dtlb: tlb,
        stlb: TlbSpec { entries: 24, ways: 8 },
        branch: BranchSpec {
            counters: 256,
            history_bits: 4,
            btb_entries: 8,
            btb_ways: 2,
            indirect_entries: 64,
            return_stack: 4,
        },
    }
}

/// Takes the way in that QEMU's plugin does.
fn feed(core: &mut Core, site: Site, access: Access) {
    let Access { address, size, is_store } = access;
    match (size <= 8 && address.is_multiple_of(size.into()), is_store) {
        (true, false) => core.load_word::<false>(site, address, size),
        (true, true) => core.store_word::<false>(site, address, size),
        (false, _) => core.access(site, access),
    }
}

/// Each access comes from an instruction of its own.
fn access_all(spec: &Spec, accesses: impl IntoIterator<Item = (u64, u32)>) -> Counts {
    spec.check().unwrap();
    let mut core = Core::new(spec);
    for ((address, size), site) in accesses.into_iter().zip(0..) {
        feed(&mut core, Site(site), Access { address, size, is_store: site % 3 == 0 });
    }
    core.take(Phase::Program).total(&Code::default())
}

/// Runs blocks of one instruction, each given by its address, size and exit.
fn run_all(spec: &Spec, blocks: impl IntoIterator<Item = (u64, u8, Exit)>) -> Counts {
    let (mut core, mut code) = (Core::new(spec), Code::default());
    for (start, size, exit) in blocks {
        core.enter(code.block(start, &[size], exit, 0));
    }
    core.take(Phase::Program).total(&code)
}

/// A cache as a textbook has it: a list in order of use for LRU, and a tree of bits for pseudo-LRU.
struct Textbook {
    spec: CacheSpec,
    sets: Vec<(Vec<Option<u64>>, Vec<bool>)>,
}

impl Textbook {
    fn new(spec: CacheSpec) -> Self {
        let ways = spec.ways as usize;
        Self {
            spec,
            sets: vec![(vec![None; ways], vec![false; ways]); (spec.size / spec.line) as usize / ways],
        }
    }

    fn tlb(TlbSpec { entries, ways }: TlbSpec) -> Self {
        Self::new(CacheSpec { size: entries * 4096, ways, line: 4096, policy: Policy::Lru })
    }

    fn misses(&mut self, address: u64) -> bool {
        let (line, count) = (address / self.spec.line, self.sets.len());
        let (lines, goes_right) = &mut self.sets[line as usize % count];
        let found = lines.iter().position(|&held| held == Some(line));
        if self.spec.policy == Policy::Lru {
            lines.remove(found.unwrap_or(0));
            lines.push(Some(line));
            return found.is_none();
        }
        let mut node = 1;
        while node < lines.len() {
            node = 2 * node + usize::from(goes_right[node]);
        }
        let way = found.unwrap_or(node - lines.len());
        lines[way] = Some(line);
        node = way + lines.len();
        while node > 1 {
            goes_right[node / 2] = node % 2 == 0;
            node /= 2;
        }
        found.is_none()
    }
}

/// Misses in level 1, level 2, the last level, the TLB and the second-level TLB.
fn textbook(
    spec: &Spec,
    level_1: CacheSpec,
    tlb: TlbSpec,
    accesses: &[(u64, u32)],
    once_per_access: bool,
) -> [u64; 5] {
    let mut caches = [level_1, spec.l2.unwrap(), spec.ll].map(Textbook::new);
    let mut tlbs = [tlb, spec.stlb].map(Textbook::tlb);
    let mut totals = [0; 5];
    for &(address, size) in accesses {
        let mut missed = [0; 3];
        for line in address / LINE..=(address + u64::from(size) - 1) / LINE {
            let depth = |levels: &mut [Textbook]| {
                levels.iter_mut().map(|level| level.misses(line * LINE)).take_while(|&miss| miss).count()
            };
            missed[..depth(&mut caches)]
                .iter_mut()
                .for_each(|count| *count = if once_per_access { 1 } else { *count + 1 });
            totals[3..][..depth(&mut tlbs)].iter_mut().for_each(|count| *count += 1);
        }
        totals.iter_mut().zip(missed).for_each(|(total, count)| *total += count);
    }
    totals
}

fn any_cache() -> impl Strategy<Value = CacheSpec> {
    let shapes = prop_oneof![
        (prop::sample::select(vec![1, 2, 3, 4, 8, 16, 20]), Just(Policy::Lru)),
        (prop::sample::select(vec![1, 2, 4, 8, 16]), Just(Policy::Plru)),
    ];
    (1..6_u64, shapes).prop_map(|(sets, (ways, policy))| cache(sets, ways, policy))
}

/// Few lines, so that they are reused, and far apart by powers of two, so that they share shortcuts.
fn any_accesses() -> impl Strategy<Value = Vec<(u64, u32)>> {
    let address =
        (0..4_u64, 0..4_u64, 0..6 * LINE).prop_map(|(far, page, near)| (far << 24) + page * 4032 + near);
    prop::collection::vec((address, prop::sample::select(vec![1, 4, 8, 16, 32])), 0..600)
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn data_misses_are_a_textbook_hierarchys(l1d in any_cache(), l2 in any_cache(), ll in any_cache(), accesses in any_accesses()) {
        let spec = Spec { l1d, l2: Some(l2), ll, ..spec() };
        let counts = access_all(&spec, accesses.iter().copied());
        let counters = [Counter::L1dMisses, Counter::L2Misses, Counter::LlMisses, Counter::DtlbMisses, Counter::PageWalks];
        prop_assert_eq!(counters.map(|counter| counts[counter]), textbook(&spec, l1d, spec.dtlb, &accesses, true));
        prop_assert_eq!(Spec::from_words(&spec.to_words()), Some(spec));
    }

    #[test]
    fn code_misses_are_a_textbook_hierarchys(l1i in any_cache(), l2 in any_cache(), ll in any_cache(), fetches in any_accesses()) {
        let spec = Spec { l1i, l2: Some(l2), ll, ..spec() };
        let fetches: Vec<_> = fetches.into_iter().map(|(address, size)| (address, size * 7)).collect();
        let counts = run_all(&spec, fetches.iter().map(|&(address, size)| (address, size as u8, Exit::FallThrough)));
        let counters = [Counter::L1iMisses, Counter::L2Misses, Counter::LlMisses, Counter::ItlbMisses, Counter::PageWalks];
        prop_assert_eq!(counters.map(|counter| counts[counter]), textbook(&spec, l1i, spec.itlb, &fetches, false));
    }
}

/// Blocks from a few places, so that they run again between misses, each with one data access.
fn any_program() -> impl Strategy<Value = Vec<((u64, u8), u64)>> {
    let place =
        || (0..3_u64, 0..6_u64, 0..300_u64).prop_map(|(far, page, near)| (far << 24) + page * 4032 + near);
    let blocks = prop::collection::vec((place(), 1..200_u8), 1..24);
    (blocks, prop::collection::vec(place(), 1..40)).prop_flat_map(|(blocks, data)| {
        prop::collection::vec((prop::sample::select(blocks), prop::sample::select(data)), 0..500)
    })
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn code_and_data_together_miss_as_in_the_textbook_at_any_line_and_page_size(
        caches in [any_cache(), any_cache(), any_cache(), any_cache()],
        line in prop::sample::select(vec![16, 64, 128, 512]),
        page in prop::sample::select(vec![4096, 16384, 1 << 21]),
        (sets, ways) in (1..4_u64, 1..6_u64),
        program in any_program(),
    ) {
        let [l1i, l1d, l2, ll] = caches.map(|cache| CacheSpec { size: cache.size / LINE * line * 2, line, ..cache });
        let tlb = TlbSpec { entries: sets * ways, ways };
        let spec = Spec { page, l1i, l1d, l2: Some(l2), ll, itlb: tlb, dtlb: tlb, ..spec() };
        let pages = |TlbSpec { entries, ways }| CacheSpec { size: entries * page, ways, line: page, policy: Policy::Lru };
        // The target buffer's sets go by words, but it tells bytes apart.
        let targets = CacheSpec { size: 8, ways: 2, line: 1, policy: Policy::Lru };
        let mut tables = [l1i, l1d, l2, ll, pages(tlb), pages(tlb), pages(spec.stlb), targets].map(Textbook::new);
        let mut expected = [0; 8];
        let mut walk = |path: &[usize], address| {
            path.iter().take_while(|&&table| tables[table].misses(address)).for_each(|&table| expected[table] += 1);
        };
        let (mut core, mut code, mut branch) = (Core::new(&spec), Code::default(), None);
        for (step, &((start, size), address)) in program.iter().enumerate() {
            if step % 100 == 0 {
                core.set_phase([Phase::Program, Phase::Runtime][step / 100 % 2]);
                branch = None;
            }
            let block = code.block(start, &[size], Exit::Jump, 0);
            core.enter(block);
            core.access(block.site(0), Access { address, size: 1, is_store: false });
            if let Some(end) = branch.replace(block.end) {
                walk(&[7], end * 4 + end / 4 % 4);
            }
            for number in start / line..=(block.end - 1) / line {
                walk(&[4, 6], number * line);
                walk(&[0, 2, 3], number * line);
            }
            walk(&[5, 6], address);
            walk(&[1, 2, 3], address);
        }
        let mut counts = core.take(Phase::Program).total(&code);
        counts += core.take(Phase::Runtime).total(&code);
        use Counter::*;
        let counters = [L1iMisses, L1dMisses, L2Misses, LlMisses, ItlbMisses, DtlbMisses, PageWalks, BtbMisses];
        prop_assert_eq!(counters.map(|counter| counts[counter]), expected);
        prop_assert_eq!(counts[Instructions], program.len() as u64);
    }
}

#[test]
fn the_largest_first_level_keeps_what_fits() {
    let (l1d, dtlb) = (cache(8192, 8, Policy::Lru), TlbSpec { entries: 65536, ways: 4 });
    let twice = |step: u64| (0..2 * 65536).map(move |index| (index % 65536 * step, 8));
    let spec = Spec { l1d, dtlb, ..spec() };
    assert_eq!(access_all(&spec, twice(LINE))[Counter::L1dMisses], 65536);
    assert_eq!(access_all(&spec, twice(4096))[Counter::DtlbMisses], 65536);
}

#[test]
fn a_block_that_runs_very_often_loses_no_count() {
    let spec = Spec { branch: BranchSpec { history_bits: 0, ..spec().branch }, ..spec() };
    // A counter that starts weakly not taken is always wrong about a branch that alternates from taken.
    let counts = run_all(&spec, (0..200_000).flat_map(|step| branch(0x1000, step % 2 == 0)));
    assert_eq!([counts[Counter::Instructions], counts[Counter::BranchMisses]], [400_000, 200_000]);
}

#[test]
fn random_replacement_keeps_what_fits_and_a_share_of_what_does_not() {
    let spec = Spec { l1d: cache(1, 2, Policy::Random), ..spec() };
    let misses = |lines: u64| {
        access_all(&spec, (0..9000_u64).map(|step| (step % lines * LINE, 1)))[Counter::L1dMisses]
    };
    assert_eq!(misses(2), 2);
    // Of three lines in two ways, a miss evicts the next or the one after: a miss each 1.5 accesses.
    assert!((5850..6150).contains(&misses(3)), "{}", misses(3));
}

#[test]
fn the_prefetcher_hides_a_stream_but_not_a_stride() {
    let spec = Spec { prefetch: true, ..spec() };
    let from_memory = |lines: Vec<u64>| {
        access_all(&spec, lines.iter().map(|line| (0x8000 + line * LINE, 8)))[Counter::LlMisses]
    };
    assert_eq!(from_memory((0..60).collect()), 2);
    assert_eq!(from_memory((0..60).rev().collect()), 2);
    assert_eq!(from_memory((0..60).step_by(2).collect()), 30);
}

#[test]
fn a_vector_access_in_pieces_is_one_miss() {
    let (mut core, mut code) = (Core::new(&spec()), Code::default());
    let block = code.block(0x1000, &[4], Exit::FallThrough, 0);
    for pieces in [&[0x8030, 0x8038, 0x8040, 0x8048][..], &[0x9038], &[0x9040]] {
        core.enter(block);
        pieces
            .iter()
            .for_each(|&address| core.access(block.site(0), Access { address, size: 8, is_store: true }));
    }
    assert_eq!(core.take(Phase::Program).total(&code)[Counter::L1dMisses], 3);
}

/// A conditional branch that ends at `end`, and the block that it leads to.
fn branch(end: u64, taken: bool) -> [(u64, u8, Exit); 2] {
    [(end - 4, 4, Exit::Conditional), (if taken { 0x9000 } else { end }, 4, Exit::FallThrough)]
}

#[test]
fn a_pattern_is_learned_if_the_history_spans_it() {
    let late_misses = |period| {
        let misses = |steps: u64| {
            run_all(&spec(), (0..steps).flat_map(|step| branch(0x1000, step % period != 0)))
                [Counter::BranchMisses]
        };
        misses(2000) - misses(1000)
    };
    assert_eq!([late_misses(2), late_misses(5), late_misses(10)], [0, 0, 100]);
}

#[test]
fn placement_decides_whether_two_branches_share_a_counter() {
    let spec = Spec { branch: BranchSpec { history_bits: 0, ..spec().branch }, ..spec() };
    let misses = |second| {
        run_all(&spec, (0..100).flat_map(|_| [branch(0x1000, true), branch(second, false)].concat()))
            [Counter::BranchMisses]
    };
    assert_eq!([misses(0x1010), misses(0x2000)], [1, 200]);
}

#[test]
fn placement_decides_whether_jumps_fit_the_target_buffer() {
    let misses = |gap: u64| {
        run_all(&spec(), (0..=300).map(|step| (0x1000 + step % 3 * gap, 4, Exit::Jump)))[Counter::BtbMisses]
    };
    assert_eq!([misses(20), misses(16)], [3, 300]);
}

#[test]
fn returns_are_predicted_to_the_depth_of_the_stack() {
    let misses = |depth: u64| {
        let calls = (0..depth).map(|level| (0x1000 + level * 0x100, 4, Exit::Call));
        let returns = (0..depth).rev().map(|level| (0x1004 + level * 0x100, 4, Exit::Return));
        run_all(&spec(), calls.chain([(0x9000, 4, Exit::Return)]).chain(returns))[Counter::BranchMisses]
    };
    assert_eq!([misses(4), misses(7)], [0, 3]);
}

#[test]
fn an_indirect_jump_is_predicted_from_the_targets_before_it() {
    let blocks = |steps: u64| {
        (0..steps)
            .flat_map(|step| [(0x1000, 4, Exit::IndirectJump), (0x2004 + step % 3 * 4, 4, Exit::FallThrough)])
    };
    let [early, late] = [30, 300].map(|steps| run_all(&spec(), blocks(steps))[Counter::BranchMisses]);
    assert!(early >= 3 && late == early, "{early} {late}");
}

#[test]
fn code_that_is_translated_again_takes_no_more_memory() {
    let mut code = Code::default();
    for round in 0..1000 {
        code.block(0x1000 + round % 2 * 16, &[1, 5], Exit::Jump, 0);
    }
    assert_eq!(code.blocks().len(), 2);
    assert_eq!(code.locate(Site(3)).map(|(_, address)| address), Some(0x1011));
}

/// The bytes are the GNU assembler's.
#[test]
fn branches_are_told_from_their_bytes() {
    let x86: [(&[u8], Exit); 10] = [
        (&[0x75, 0x02], Exit::Conditional),
        (&[0x0f, 0x84, 0, 0, 0, 0], Exit::Conditional),
        (&[0xf2, 0xe9, 0, 0, 0, 0], Exit::Jump),
        (&[0xe8, 0, 0, 0, 0], Exit::Call),
        (&[0x41, 0xff, 0xd4], Exit::IndirectCall),
        (&[0x3e, 0xff, 0xe0], Exit::IndirectJump),
        (&[0xf3, 0xc3], Exit::Return),
        (&[0xf3, 0x48, 0xab], Exit::Repeat),
        (&[0xff, 0xc0], Exit::FallThrough),
        (&[0x0f, 0x05], Exit::FallThrough),
    ];
    x86.into_iter().for_each(|(bytes, exit)| assert_eq!(Isa::X86_64.exit(bytes), exit, "{bytes:x?}"));
    let power: [(u32, Exit); 10] = [
        (0x4182_0008, Exit::Conditional),
        (0x4200_fff8, Exit::Conditional),
        (0x4800_0010, Exit::Jump),
        (0x4800_0011, Exit::Call),
        (0x4e80_0421, Exit::IndirectCall),
        (0x4e80_0420, Exit::IndirectJump),
        (0x4e80_0020, Exit::Return),
        (0x4d82_0020, Exit::ConditionalReturn),
        (0x429f_0005, Exit::FallThrough),
        (0x4c00_012c, Exit::FallThrough),
    ];
    for (word, exit) in power {
        assert_eq!(
            [Isa::PowerBig.exit(&word.to_be_bytes()), Isa::PowerLittle.exit(&word.to_le_bytes())],
            [exit; 2],
            "{word:x}"
        );
    }
}

/// Alias events by their definition, byte by byte. A wide access is one access for each 8 bytes.
fn alias_events_by_definition(accesses: &[Access], window: usize) -> u64 {
    let mut history: Vec<(Vec<u64>, bool)> = Vec::new();
    let mut aliases = |access: &&Access| {
        let bytes: Vec<_> = (access.address..access.address + u64::from(access.size)).collect();
        let mut found = false;
        for word in bytes.chunks(8) {
            let stores = history.iter().rev().take(window).filter(|(_, is_store)| *is_store);
            let mut pairs =
                stores.flat_map(|(stored, _)| stored).flat_map(|a| word.iter().map(move |b| (a, b)));
            found |=
                !access.is_store && pairs.find(|(a, b)| *a % 4096 == *b % 4096).is_some_and(|(a, b)| a != b);
            history.push((word.to_vec(), access.is_store));
        }
        found
    };
    accesses.iter().filter(|access| aliases(access)).count() as u64
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn alias_events_follow_their_definition(
        window in prop::sample::select(vec![0, 1, 2, 7, 64, 255]),
        draws in prop::collection::vec((1..4_u64, 0..96_u64, 0..6_u32, any::<bool>(), any::<bool>()), 0..600),
    ) {
        let access = |&(page, offset, shift, is_aligned, is_store): &(u64, u64, u32, bool, bool)| {
            let address = page * 4096 - 48 + offset;
            Access { address: if is_aligned { address >> shift << shift } else { address }, size: 1 << shift, is_store }
        };
        let accesses: Vec<_> = draws.iter().map(access).collect();
        let mut core = Core::new(&Spec { aliasing: AliasSpec { window }, ..spec() });
        accesses.iter().zip(0..).for_each(|(&access, site)| feed(&mut core, Site(site), access));
        let counted = core.take(Phase::Program).total(&Code::default())[Counter::AliasEvents];
        prop_assert_eq!(counted, alias_events_by_definition(&accesses, window as usize));
    }
}
