//! The seam between running a guest and counting what it does.

use crate::calls::Call;
use crate::kernel::Kernel;

/// What is told of a guest's every block and access. `()` is the bare engine's, which does nothing.
#[allow(unused_variables)]
pub trait Witness {
    /// Whether it wants [`Self::access`], which sends every load and store down Unicorn's slow path.
    const SEES_DATA: bool;

    /// The `size` bytes of code at `address` are about to run.
    fn enter(&mut self, kernel: &Kernel, address: u64, size: u32) {}

    /// The block last entered accesses data.
    fn access(&mut self, kernel: &Kernel, address: u64, size: u32, is_store: bool) {}

    /// The code in `page` may have changed.
    fn forget(&mut self, page: u64) {}

    fn before_call(&mut self, call: Call) {}

    fn after_call(&mut self, result: i64) {}

    /// Whether it has seen enough, so that the process can end.
    fn is_done(&self) -> bool {
        false
    }

    /// The process ends in order.
    fn exit(&mut self) {}
}

impl Witness for () {
    const SEES_DATA: bool = false;
}
