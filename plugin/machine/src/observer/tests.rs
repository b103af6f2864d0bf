use super::*;
use crate::{Code, Exit, Isa};

const ENTRY: u64 = 0x1000;
const MAIN: u64 = 0x2000;
const MALLOC: u64 = 0x3000;
const LIBRARY: u64 = 0x70_0000;

fn map() -> Map {
    Map {
        image: 0..0x2_0000,
        text: 0x1000..0x4000,
        functions: 0x2000..0x3000,
        runtime: 0x3000..0x4000,
        entry: ENTRY,
        allocators: vec![MALLOC],
    }
}

struct Guest(Code, Observer);

impl Guest {
    fn new(budget: u64) -> Self {
        Self(Code::default(), Observer::new(Arc::new(Scene::new(map(), Isa::X86_64, budget))))
    }

    /// Runs one instruction, which stores to each of `addresses`.
    fn run(&mut self, start: u64, exit: Exit, addresses: &[u64]) -> bool {
        let block = self.0.block(start, &[5], exit, 0);
        let is_spent = self.1.enter(block);
        for &address in addresses {
            self.1.access(block.site(0), Access { address, size: 8, is_store: true });
        }
        is_spent
    }

    fn reach_main(&mut self) {
        self.run(ENTRY, Exit::Call, &[0x90_0ff8]);
        self.run(LIBRARY, Exit::IndirectCall, &[0x90_0238]);
        self.run(MAIN, Exit::Call, &[0x90_0208]);
    }
}

#[test]
fn a_map_survives_loading_at_another_address() {
    let loaded = Map::from_words(&map().to_words(0x1000), 0x5000).unwrap();
    assert_eq!((loaded.image, loaded.entry, loaded.allocators), (0x4000..0x2_4000, 0x5000, vec![0x7000]));
    assert_eq!(Map::from_words(&[0; 8], 0), None);
}

#[test]
fn the_stack_is_not_taken_from_a_function_that_the_loader_calls() {
    let mut guest = Guest::new(u64::MAX);
    guest.run(LIBRARY + 16, Exit::IndirectCall, &[0x90_0f08]);
    guest.run(MAIN + 16, Exit::Return, &[]);
    guest.reach_main();
    assert_eq!(guest.1.take().stacks, [Stack { thread: 0, address: 0x90_0238, through_runtime: false }]);
}

#[test]
fn the_heap_is_what_an_allocator_mapped_and_nobody_mapped_again() {
    let mut guest = Guest::new(u64::MAX);
    guest.reach_main();
    guest.run(MALLOC, Exit::Call, &[]);
    guest.run(LIBRARY + 32, Exit::Return, &[]);
    guest.run(MALLOC + 5, Exit::FallThrough, &[]);
    guest.1.mapped(0x10_0000..0x10_3000);
    guest.run(MALLOC + 10, Exit::Return, &[0x10_0008]);
    guest.run(MAIN + 5, Exit::FallThrough, &[]);
    guest.1.mapped(0x10_1000..0x10_2000);
    guest.run(MAIN + 10, Exit::FallThrough, &[0x10_1010, 0x10_3000, 0x10_2010, 0x10_0010]);
    let seen = guest.1.take();
    let touches: Vec<_> = seen.touches.iter().map(|touch| (touch.memory, touch.address)).collect();
    assert_eq!((touches, seen.sets.heap[0]), (vec![(Memory::Heap, 0x10_2010)], 2));
}

#[test]
fn a_frame_is_noted_once_an_epoch_by_its_distance_from_the_last_store() {
    let mut guest = Guest::new(u64::MAX);
    guest.reach_main();
    for pad in [0x100, 0x200, 0x300] {
        guest.run(MAIN + 32, Exit::FallThrough, &[0x90_0000]);
        guest.run(MAIN + 37, Exit::Call, &[0x90_0000 - pad]);
        if pad == 0x200 {
            guest.1.set_phase(Phase::Runtime);
            guest.1.set_phase(Phase::Program);
        }
    }
    let drops: Vec<_> = guest.1.take().openings.iter().map(|opening| opening.bytes).collect();
    assert_eq!(drops, [0x100, 0x300]);
}

#[test]
fn the_budget_ends_an_endless_loop() {
    let mut guest = Guest::new(4 * BUDGET_STEP);
    assert!((0..8 * BUDGET_STEP).all(|_| !guest.run(LIBRARY, Exit::Jump, &[])), "the loader is free");
    guest.run(ENTRY, Exit::Jump, &[]);
    let ran = (2..).find(|_| guest.run(MAIN, Exit::Jump, &[]));
    assert_eq!(ran, Some(4 * BUDGET_STEP));
}
